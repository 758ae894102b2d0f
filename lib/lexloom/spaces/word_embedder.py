"""Embeds texts from a table with a row for each word."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from lexloom.arrays import Array, load_memory_mapped
from lexloom.spaces.spelling import SpellingIndex
from lexloom.spaces.token_table import (
    MAX_ROW_NORM,
    WEIGHT_BITS,
    Mixtures,
    average_rows,
    compute_code_offsets,
    embed_in_batches,
    sum_and_normalize_rows,
)
from lexloom.text.blocks import MatchedTexts
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from lexloom.text.compiled_tokenizer import VocabularyMatcher

_TABLE_FILE, _SPELLING_FILE = "text_table.npy", "spelling.npy"
_MATCH_WEIGHTS = np.array([2, 1, 0.5])  # of the word within one edit, with the same prefix, and with the same suffix


@dataclass(frozen=True)
class TextTable:
    """Weighted rows, whose L2-normalized sum is a text's vector."""

    rows: Array  # from `quantize_table`
    spelling_index: SpellingIndex

    @classmethod
    def open(cls, directory: Path) -> Self:
        slots = load_memory_mapped(directory / _SPELLING_FILE)
        return cls(load_memory_mapped(directory / _TABLE_FILE), SpellingIndex(slots))

    def save(self, directory: Path) -> None:
        np.save(directory / _TABLE_FILE, self.rows)
        np.save(directory / _SPELLING_FILE, self.spelling_index.slots)

    def mix_unseen_words(self, words: Sequence[str], alphabet: frozenset[str], *, is_compiled: bool) -> Mixtures:
        """Return a row for each word. It is zero if the word has no character of `alphabet`."""
        matches = self.spelling_index.find_matches(words, is_compiled=is_compiled)
        weights = matches.coverages**2 * _MATCH_WEIGHTS
        weights[np.fromiter(map(str.isdigit, words), bool, len(words)), 0] = 0  # 1972 is no typo of 1979
        is_typo, dim = weights[:, 0] > 0, self.rows.shape[1]
        norms = np.sqrt(np.square(weights).sum(axis=1, keepdims=True))
        # A hash code tells apart unseen words that are spelt like the same words. It has the norm of the rarest word,
        # or of the word that a typo stands for.
        code_norms = np.where(np.fromiter(map(alphabet.isdisjoint, words), bool, len(words)), 0.0, MAX_ROW_NORM)
        corrected_rows = self.rows[matches.rows[is_typo, 0]].astype(np.int32)
        code_norms[is_typo] = np.sqrt(np.einsum("ij,ij->i", corrected_rows, corrected_rows))
        return Mixtures(
            matches.rows,
            np.rint((1 << WEIGHT_BITS) * weights / np.where(norms > 0, norms, 1)).astype(np.int32),
            compute_code_offsets(matches.word_hashes),
            np.rint(code_norms / dim**0.5).astype(np.int32),
        )


@dataclass(frozen=True, eq=False)
class WordEmbedder:
    table: TextTable | Array  # float32 word vectors give their plain mean, without the unseen words
    row_by_word: Mapping[str, int]
    tokenizer: Tokenizer

    def embed(self, texts: Sequence[str]) -> Array:
        """See `Space.embed`."""
        dim = (self.table.rows if isinstance(self.table, TextTable) else self.table).shape[1]
        return embed_in_batches(texts, dim, self._embed_batch)

    def look_up_rows(self, text: str) -> list[int]:
        """Return the row index of each in-vocabulary token of `text`."""
        return [row for row in map(self.row_by_word.get, self.tokenizer.split(text)) if row is not None]

    def _embed_batch(self, texts: Sequence[str], output: Array, is_compiled: bool) -> None:
        matched = self._match_vocabulary(texts, is_compiled)
        words, mixtures = matched.other_words, Mixtures.create_empty()
        word_rows = np.fromiter(map(self.row_by_word.get, words, repeat(-1)), np.int32, len(words))
        if isinstance(self.table, TextTable) and len(unseen_indices := (word_rows < 0).nonzero()[0]):
            unseen_words = list(map(words.__getitem__, unseen_indices.tolist()))
            mixtures = self.table.mix_unseen_words(unseen_words, self._alphabet, is_compiled=is_compiled)
            word_rows[unseen_indices] = len(self.table.rows) + np.arange(len(unseen_indices))
        rows, offsets = matched.rows, matched.offsets
        rows[matched.other_indices] = word_rows[matched.other_word_ids]
        if isinstance(self.table, TextTable):
            sum_and_normalize_rows(self.table.rows, mixtures, rows, offsets, output, is_compiled=is_compiled)
        else:
            average_rows(self.table, rows, offsets, output, is_compiled=is_compiled)

    def _match_vocabulary(self, texts: Sequence[str], is_compiled: bool) -> MatchedTexts:
        if is_compiled and not self.tokenizer.terms:
            return self._matcher.match(texts)
        tokenized = TokenizedTexts.from_texts(texts, self.tokenizer)
        block = tokenized.block
        return MatchedTexts(
            np.empty(len(block.tokens), np.int32), block.offsets, slice(None), block.tokens, tokenized.words
        )

    @cached_property
    def _alphabet(self) -> frozenset[str]:
        return frozenset("".join(self.row_by_word))

    @cached_property
    def _matcher(self) -> VocabularyMatcher:
        from lexloom.text.compiled_tokenizer import VocabularyMatcher

        return VocabularyMatcher(self.row_by_word, self.tokenizer)
