"""The inputs `hypervectors` and `windows`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, hstack

from lexloom.arrays import Array, compute_offsets
from lexloom.text.tokenized_texts import TokenizedTexts, build_word_index
from lexloom.tsetlin.inputs.base import EncodedTexts, InputEncoder, build_indicator_matrix
from lexloom.tsetlin.inputs.feature_selection import select_discriminative_ngrams
from lexloom.tsetlin.inputs.hypervectors import binarize_word_vectors, generate_random_codes


@dataclass(frozen=True)
class HypervectorEncoder(InputEncoder):
    """Each word has a sparse binary code. A text is the union of its codes, or a row for each window of words."""

    words: list[str]
    codes: list[list[int]]
    bit_count: int
    window: int

    @classmethod
    def from_dict(cls, serialized: dict[str, Any]) -> Self:
        return cls(
            words=serialized["words"],
            codes=serialized["codes"],
            bit_count=serialized["bits"],
            window=serialized["window"],
        )

    def to_dict(self) -> dict[str, Any]:
        return {"words": self.words, "codes": self.codes, "bits": self.bit_count, "window": self.window}

    @classmethod
    def fit(
        cls, settings: Any, texts: TokenizedTexts, labels: Array, space: Any, seed: int
    ) -> tuple[InputEncoder, EncodedTexts]:
        unigrams, _ = select_discriminative_ngrams(texts, labels, settings.features)
        words = [word for (word,) in unigrams]
        if space is not None:
            words, codes = binarize_word_vectors(words, space, settings.bits, settings.ones, seed)
        elif settings.bits:
            codes = generate_random_codes(len(words), settings.bits, settings.ones, seed)
        else:
            codes = np.arange(len(words))[:, None]
        # Drop the unused bits, and renumber the rest in order of first use.
        index_by_bit = build_word_index(list(dict.fromkeys(codes.ravel().tolist())))
        renumbered_codes = [[index_by_bit[bit] for bit in code] for code in codes.tolist()]
        encoder = cls(words, renumbered_codes, len(index_by_bit), settings.window)
        return encoder, encoder.encode(texts)

    def encode(self, texts: TokenizedTexts) -> EncodedTexts:
        text_count = len(texts.texts)
        word_ids = texts.lookup_token_ids(self._word_index)
        if not self.window:
            word_counts = build_indicator_matrix(texts.document_indices, word_ids, (text_count, len(self.words)))
            return EncodedTexts.from_sparse_matrix(word_counts @ self._code_matrix)
        # Windows extend past both ends of a text, so that every word occurs in every slot.
        window_offsets = texts.block.offsets + (self.window - 1) * np.arange(text_count + 1)
        first_slot_rows = np.arange(len(word_ids)) + (self.window - 1) * (texts.document_indices + 1)
        shape = window_offsets[-1], len(self.words)
        slot_matrices = [
            build_indicator_matrix(first_slot_rows - slot, word_ids, shape) @ self._code_matrix
            for slot in range(self.window)
        ]
        windows = hstack(slot_matrices, format="csr")
        # Empty windows are equivalent, so drop them. The first window always stays, so that every text has a row.
        is_retained = np.diff(windows.indptr) > 0
        is_retained[window_offsets[:-1][np.diff(window_offsets) > 0]] = True
        return EncodedTexts.from_sparse_matrix(windows[is_retained], compute_offsets(is_retained)[window_offsets])

    @cached_property
    def feature_names(self) -> list[str]:
        words_by_bit: list[list[str]] = [[] for _ in range(self.bit_count)]
        for word, code in zip(self.words, self.codes, strict=True):
            for bit in code:
                words_by_bit[bit].append(word)
        names = ["|".join(words[:3]) + ("|…" if len(words) > 3 else "") for words in words_by_bit]
        if not self.window:
            return names
        return [f"{name}@{slot + 1}" for slot in range(self.window) for name in names]

    @cached_property
    def _word_index(self) -> dict[str, int]:
        return build_word_index(self.words)

    @cached_property
    def _code_matrix(self) -> csr_array:
        codes = np.array(self.codes)
        word_ids = np.arange(len(codes)).repeat(codes.shape[1])
        return build_indicator_matrix(word_ids, codes.ravel(), (len(codes), self.bit_count))
