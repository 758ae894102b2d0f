"""The input `bayes`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from lexloom.arrays import Array
from lexloom.bayes.space import BayesSpace
from lexloom.errors import InputError
from lexloom.text.positions import MAX_SLOT_OFFSET
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.tsetlin.inputs.base import EncodedTexts, InputEncoder
from lexloom.tsetlin.inputs.feature_selection import select_discriminative_columns


@dataclass(frozen=True)
class BayesEncoder(InputEncoder):
    """A feature is a selected column of `BayesSpace.represent`, and is present if that column is nonzero."""

    columns: list[int]
    use_positions: bool
    space: BayesSpace = field(repr=False)

    @classmethod
    def from_dict(cls, serialized: dict[str, Any]) -> Self:
        return cls(columns=serialized["columns"], use_positions=serialized["positions"], space=serialized["space"])

    def to_dict(self) -> dict[str, Any]:
        return {"columns": self.columns, "positions": self.use_positions, "space": self.space}

    @classmethod
    def fit(
        cls, settings: Any, texts: TokenizedTexts, labels: Array, space: Any, seed: int
    ) -> tuple[InputEncoder, EncodedTexts]:
        if not isinstance(space, BayesSpace):
            raise InputError(
                f"The input bayes requires a bayes space, but {settings.space} is a {type(space).__name__}."
            )
        use_positions = "positional" in space.profile_tables if settings.positions is None else settings.positions
        indicators = space.represent(texts.texts, use_positions).sign()
        columns = select_discriminative_columns(indicators, labels, settings.features)
        return cls(columns.tolist(), use_positions, space), EncodedTexts.from_sparse_matrix(indicators[:, columns])

    def encode(self, texts: TokenizedTexts) -> EncodedTexts:
        return EncodedTexts.from_sparse_matrix(self.space.represent(texts.texts, self.use_positions)[:, self.columns])

    @cached_property
    def feature_names(self) -> list[str]:
        words = self.space.words
        offsets = [*range(-MAX_SLOT_OFFSET, 0), *range(1, MAX_SLOT_OFFSET + 1)]
        suffixes = [f"@{offset:+}" for offset in offsets] if self.use_positions else [""]
        profile_width = len(words) * len(suffixes)
        return [
            f"~{words[column // len(suffixes)]}{suffixes[column % len(suffixes)]}"
            if column < profile_width
            else words[column - profile_width]
            for column in self.columns
        ]
