"""The input `tokens`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import hstack

from lexloom.arrays import Array
from lexloom.text.tokenized_texts import TokenizedTexts, build_word_index
from lexloom.tsetlin.clause_bank import Examples
from lexloom.tsetlin.inputs.base import EncodedTexts, InputEncoder, build_indicator_matrix
from lexloom.tsetlin.inputs.feature_selection import select_discriminative_ngrams

_MAX_CONTEXT_WORDS = 500


@dataclass(frozen=True)
class TokenContextEncoder(InputEncoder):
    """One example per occurrence of a discriminative token: the frequent words in its window, by relative position."""

    tokens: list[str]
    context_words: list[str]
    window: int

    @classmethod
    def from_dict(cls, serialized: dict[str, Any]) -> Self:
        return cls(tokens=serialized["tokens"], context_words=serialized["context"], window=serialized["window"])

    def to_dict(self) -> dict[str, Any]:
        return {"tokens": self.tokens, "context": self.context_words, "window": self.window}

    @classmethod
    def fit(
        cls, settings: Any, texts: TokenizedTexts, labels: Array, space: Any, seed: int
    ) -> tuple[InputEncoder, EncodedTexts]:
        unigrams, _ = select_discriminative_ngrams(texts, labels, settings.features)
        encoder = cls([word for (word,) in unigrams], texts.get_most_frequent(_MAX_CONTEXT_WORDS), settings.window)
        return encoder, encoder.encode(texts)

    def encode(self, texts: TokenizedTexts) -> EncodedTexts:
        token_ids = texts.lookup_token_ids(self._token_index)
        context_ids = texts.lookup_token_ids(self._context_index)
        positions = np.flatnonzero(token_ids >= 0)
        shape = len(positions), len(self.context_words)
        slot_matrices = [
            build_indicator_matrix(np.arange(len(positions)), texts.shift_ids(context_ids, offset)[positions], shape)
            for offset in self._context_offsets
        ]
        examples = Examples.from_sparse_matrix(hstack(slot_matrices, format="csr"))
        document_indices = texts.document_indices[positions]
        has_features = np.bincount(document_indices, minlength=len(texts.texts)) > 0
        return EncodedTexts(examples, document_indices, token_ids[positions], has_features)

    @cached_property
    def feature_names(self) -> list[str]:
        return [f"{word}@{offset:+}" for offset in self._context_offsets for word in self.context_words]

    @property
    def machine_tokens(self) -> list[str]:
        return self.tokens

    @property
    def _context_offsets(self) -> list[int]:
        return [offset for distance in range(1, self.window + 1) for offset in (-distance, distance)]

    @cached_property
    def _token_index(self) -> dict[str, int]:
        return build_word_index(self.tokens)

    @cached_property
    def _context_index(self) -> dict[str, int]:
        return build_word_index(self.context_words)
