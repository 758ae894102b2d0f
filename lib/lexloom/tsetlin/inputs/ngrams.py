"""The inputs `words` and `joint`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array
from lexloom.text.tokenized_texts import TokenizedTexts, build_word_index
from lexloom.tsetlin.inputs.base import EncodedTexts, InputEncoder
from lexloom.tsetlin.inputs.feature_selection import compute_ngram_key, extract_ngrams, select_discriminative_ngrams


@dataclass(frozen=True)
class NgramEncoder(InputEncoder):
    """Words, and pairs of words up to `window` apart."""

    ngrams: list[list[str]]
    window: int

    @classmethod
    def from_dict(cls, serialized: dict[str, Any]) -> Self:
        return cls(ngrams=serialized["grams"], window=serialized["window"])

    def to_dict(self) -> dict[str, Any]:
        return {"grams": self.ngrams, "window": self.window}

    @classmethod
    def fit(
        cls, settings: Any, texts: TokenizedTexts, labels: Array, space: Any, seed: int
    ) -> tuple[InputEncoder, EncodedTexts]:
        ngrams, indicators = select_discriminative_ngrams(
            texts, labels, settings.features, settings.window, joint=settings.input == "joint"
        )
        return cls(ngrams, settings.window), EncodedTexts.from_sparse_matrix(indicators)

    def encode(self, texts: TokenizedTexts) -> EncodedTexts:
        keys, indicators = extract_ngrams(texts, texts.lookup_token_ids(self._word_index), self.window)
        _, columns, features = np.intersect1d(keys, self._feature_keys, assume_unique=True, return_indices=True)
        matches = indicators[:, columns].tocsr()
        shape = matches.shape[0], len(self.ngrams)
        matrix = csr_array((matches.data, features[matches.indices], matches.indptr), shape)
        return EncodedTexts.from_sparse_matrix(matrix)

    @cached_property
    def feature_names(self) -> list[str]:
        separator = " " if self.window == 1 else "…"
        return [separator.join(ngram) for ngram in self.ngrams]

    @cached_property
    def _word_index(self) -> dict[str, int]:
        return build_word_index(list(dict.fromkeys(word for ngram in self.ngrams for word in ngram)))

    @cached_property
    def _feature_keys(self) -> Array:
        get_word_id = self._word_index.__getitem__
        return np.array([compute_ngram_key(*map(get_word_id, ngram)) for ngram in self.ngrams], np.int64)
