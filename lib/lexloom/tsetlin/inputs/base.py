"""The interface of the input encoders, and the type of their output."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.tsetlin.clause_bank import Examples


class EncodedTexts(NamedTuple):
    examples: Examples
    document_indices: Array  # per example, the index of its text
    machine_indices: Array  # per example, the index of the machine that evaluates it within a class
    has_features: Array  # per text, whether it contains any of the encoder's features

    @classmethod
    def from_sparse_matrix(cls, matrix: csr_array, example_offsets: Array | None = None) -> Self:
        """Create one example per text."""
        examples = Examples.from_sparse_matrix(matrix, example_offsets)
        has_features = np.diff(examples.row_offsets[examples.example_offsets]) > 0
        text_count = len(has_features)
        return cls(examples, np.arange(text_count), np.zeros(text_count, np.int32), has_features)


@dataclass(frozen=True)
class InputEncoder(ABC):
    """Converts texts to sets of binary features. The most discriminative features have the lowest indices."""

    @classmethod
    @abstractmethod
    def from_dict(cls, serialized: dict[str, Any]) -> Self: ...

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return `input` of member-N.json. The caller replaces the value of `space` with an index."""

    @classmethod
    @abstractmethod
    def fit(
        cls, settings: Any, texts: TokenizedTexts, labels: Array, space: Any, seed: int
    ) -> tuple[InputEncoder, EncodedTexts]: ...

    @abstractmethod
    def encode(self, texts: TokenizedTexts) -> EncodedTexts: ...

    @property
    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @property
    def machine_tokens(self) -> list[str]:
        """The token of each machine of a class, or an empty list if a class has a single machine."""
        return []


def build_indicator_matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> csr_array:
    """Return a matrix with a 1 for each (row, column) pair. Pairs with column -1 are skipped."""
    is_valid = columns >= 0
    return csr_array((np.ones(is_valid.sum(), np.float32), (rows[is_valid], columns[is_valid])), shape=shape)
