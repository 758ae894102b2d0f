"""A space with a sparse profile for each word. `sense` requires only numpy."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from lexloom.arrays import Array, compute_offsets, load_memory_mapped, normalize_rows
from lexloom.errors import InputError
from lexloom.spaces import Encoding, Precision, ReportTable, SpaceDescription, validate_texts
from lexloom.spaces.words import WordSpace
from lexloom.text.blocks import UNKNOWN_TOKEN_ID
from lexloom.text.positions import MAX_SLOT_OFFSET, MAX_TOKEN_DISTANCE, PositionSlots
from lexloom.utils.batching import batch_by_weight

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BATCH_CHARACTERS = 1 << 20
_TABLE_FILE_SUFFIXES = "scores", "columns", "offsets"  # in the field order of `ProfileTable`


class ProfileTable(NamedTuple):
    """A compressed sparse row matrix, with the fields in the order of scipy's constructor."""

    scores: Array
    columns: Array
    offsets: Array

    def get_row(self, row: int) -> tuple[Array, Array]:
        cells = slice(self.offsets[row], self.offsets[row + 1])
        return self.columns[cells], self.scores[cells]


@dataclass(frozen=True, eq=False, kw_only=True)
class BayesSpace(WordSpace):
    """Word profiles. `vectors` holds their leading singular vectors, which `neighbors` and `analogy` use."""

    profile_tables: dict[str, ProfileTable] = field(repr=False)  # "plain" and, optionally, "positional"
    refinement_options: dict[str, Any]

    @classmethod
    def open(cls, directory: Path) -> Self:
        metadata = json.loads((directory / "bayes.json").read_bytes())
        tables = {}
        for name in metadata["tables"]:
            arrays = [load_memory_mapped(directory / f"{name}-{suffix}.npy") for suffix in _TABLE_FILE_SUFFIXES]
            tables[name] = ProfileTable(*arrays)
        return cls(**vars(WordSpace.open(directory)), profile_tables=tables, refinement_options=metadata["refining"])

    def save(self, directory: Path) -> None:
        super().save(directory)
        for name, table in self.profile_tables.items():
            for suffix, array in zip(_TABLE_FILE_SUFFIXES, table, strict=True):
                np.save(directory / f"{name}-{suffix}.npy", array)
        metadata = {"tables": list(self.profile_tables), "refining": self.refinement_options}
        (directory / "bayes.json").write_text(json.dumps(metadata))

    def sense(self, *words: str, k: int = 10, position: int | None = None) -> list[tuple[str, float]]:
        """Return the largest entries in the elementwise product of the profiles of `words`.

        Args:
            words: One or more words. For a single word, the product is its profile.
            k: The maximum number of entries.
            position: Use the positional profiles at this token offset, from -10 to 10 and not 0.
                A negative offset precedes the word.

        Returns:
            (word, score) pairs with positive scores, in descending order.

        Raises:
            InputError: `words` is empty or has an out-of-vocabulary word, `k` or `position` is out of range,
                or `position` is set and the space has no positional profiles.
        """
        if not words:
            raise InputError("words must contain at least one word.")
        rows = list(dict.fromkeys(map(self.row, validate_texts(words))))
        product = reduce(np.multiply, (self._build_dense_profile(row, position) for row in rows))
        return self._select_top_words(product, k, [], score_threshold=0)

    def profiles(self, positions: bool = False) -> csr_array:
        """Return all profiles as a sparse matrix of shape (words, words).

        Args:
            positions: Return the positional profiles, of shape (words, words * 20). Column c * 20 + s is word c in
                slot s. The slots are the offsets from -10 or less to 10 or more, without 0.

        Raises:
            InputError: `positions` is true and the space has no positional profiles.
        """
        from scipy.sparse import csr_array

        slot_count = PositionSlots.from_text_window(positions).slot_count
        return csr_array(tuple(self._get_table(positions)), shape=(len(self.words), len(self.words) * slot_count))

    def represent(self, texts: Sequence[str], positions: bool | None = None) -> csr_array:
        """Return a sparse row per text: the sum of its refined profiles, followed by indicators of its words.

        Args:
            texts: The texts to represent.
            positions: Whether to use positional profiles. By default they are used if the space has them.

        Returns:
            A matrix of shape (texts, words * slots + words), with 20 slots if positions are used, or else 1.

        Raises:
            InputError: `positions` is true and the space has no positional profiles.
        """
        from scipy.sparse import vstack

        from lexloom.bayes.transformer import RefinementOptions, compute_representations

        if positions is None:
            positions = "positional" in self.profile_tables
        profiles = self.profiles(positions)
        slots = PositionSlots.from_text_window(positions)
        options = RefinementOptions.from_dict(self.refinement_options)

        def represent_batch(batch: Sequence[str]) -> csr_array:
            return compute_representations(profiles, slots, options, *self._build_padded_sequence(batch))

        matrices = [represent_batch(batch) for batch in _batch_texts(texts)]
        return vstack(matrices or [represent_batch([])], format="csr")

    def embed(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return the L2-normalized sum of the word vectors, weighted by `represent`, of shape (texts, dim).

        A text with no in-vocabulary word gets a zero vector. `precision` has no effect.
        """
        word_count = len(self.words)
        vectors = [np.empty((0, self.vectors.shape[1]), np.float32)]
        for batch in _batch_texts(texts):
            weights = self.represent(batch)
            columns = weights.indices
            profile_width = weights.shape[1] - word_count
            slot_count = profile_width // word_count
            word_ids = np.where(columns < profile_width, columns // slot_count, columns - profile_width)
            word_weights = type(weights)((weights.data, word_ids, weights.indptr), (len(batch), word_count))
            vectors.append(word_weights @ self.vectors)
        return normalize_rows(np.concatenate(vectors))

    def encode(self, texts: Sequence[str], layer: int | None = None) -> Iterator[Encoding]:
        """Yield, for each text, its vector from `embed` and the point cloud from `WordSpace.encode`."""
        texts = validate_texts(texts)
        encodings = super().encode(texts, layer)
        return (Encoding(vector, encoding.cloud) for vector, encoding in zip(self.embed(texts), encodings, strict=True))

    def describe(self) -> SpaceDescription:
        position_by_column: dict[str, int | None] = {"Near": None}
        if "positional" in self.profile_tables:
            position_by_column |= {"Before": -1, "After": 1}

        def format_profile(word: str, position: int | None) -> str:
            return ", ".join(context for context, _ in self.sense(word, k=6, position=position))

        rows = [
            [word, *(format_profile(word, position) for position in position_by_column.values())]
            for word in self.select_probe_words()
        ]
        title = "Profiles: the words that each makes likelier"
        return SpaceDescription(exhibits=[ReportTable(title=title, columns=["", *position_by_column], rows=rows)])

    def _build_padded_sequence(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """Return the token ids and each text's offset. Padding keeps a window from spanning two texts."""
        unknown_id = int(UNKNOWN_TOKEN_ID)
        padding = [unknown_id] * MAX_TOKEN_DISTANCE
        ids_by_text = [
            padding + [self._row_by_word.get(word, unknown_id) for word in self.tokenizer.split(text)] for text in texts
        ]
        return np.fromiter(chain(*ids_by_text, padding), np.uint32), compute_offsets(list(map(len, ids_by_text)))

    def _build_dense_profile(self, row: int, position: int | None) -> Array:
        columns, scores = self._get_table(position is not None).get_row(row)
        profile = np.zeros(len(self.words))
        if position is None:
            profile[columns] = scores
        elif position and position in range(-MAX_SLOT_OFFSET, MAX_SLOT_OFFSET + 1):
            word_ids, slots = np.divmod(columns, 2 * MAX_SLOT_OFFSET)
            in_slot = slots == position + MAX_SLOT_OFFSET - (position > 0)
            profile[word_ids[in_slot]] = scores[in_slot]
        else:
            raise InputError(
                f"position must be from -{MAX_SLOT_OFFSET} to {MAX_SLOT_OFFSET} and not 0, got {position}."
            )
        return profile

    def _get_table(self, positions: bool) -> ProfileTable:
        if positions and "positional" not in self.profile_tables:
            raise InputError("This space has no positional profiles. Train it with `positions: true`.")
        return self.profile_tables["positional" if positions else "plain"]


def _batch_texts(texts: Sequence[str]) -> Iterable[Sequence[str]]:
    return batch_by_weight(validate_texts(texts), lambda text: len(text) + MAX_TOKEN_DISTANCE, _BATCH_CHARACTERS)
