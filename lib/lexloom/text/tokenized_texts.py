"""Texts with their tokens, for the methods that train on complete documents."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np

from lexloom.arrays import Array, argsort_top_k
from lexloom.text.blocks import TokenBlock
from lexloom.text.packed_texts import count_characters
from lexloom.text.tokenizer import Tokenizer

_SMALL_INPUT_THRESHOLD_CHARACTERS = 20_000
_COMPILED_LOAD_THRESHOLD_CHARACTERS = 4_000_000
_requested_character_count = 0


@dataclass(frozen=True)
class TokenizedTexts:
    texts: Sequence[str]
    words: list[str]
    block: TokenBlock

    @classmethod
    def from_texts(cls, texts: Sequence[str], tokenizer: Tokenizer) -> Self:
        if should_use_compiled_tokenizer(count_characters(texts)):
            from lexloom.text.compiled_tokenizer import tokenize_compiled

            return cls(texts, *tokenize_compiled(texts, tokenizer))
        id_by_word: dict[str, int] = {}
        tokens, offsets = [], [0]
        for text in texts:
            tokens += [id_by_word.setdefault(word, len(id_by_word)) for word in tokenizer.split(text)]
            offsets.append(len(tokens))
        return cls(texts, list(id_by_word), TokenBlock(np.array(tokens, np.uint32), np.array(offsets)))

    @cached_property
    def document_indices(self) -> Array:
        """The index of each token's text."""
        return np.repeat(np.arange(len(self.texts), dtype=np.int32), np.diff(self.block.offsets))

    @cached_property
    def frequencies(self) -> Array:
        return np.bincount(self.block.tokens, minlength=len(self.words))

    def get_most_frequent(self, word_count: int) -> list[str]:
        return [self.words[word_id] for word_id in argsort_top_k(self.frequencies, word_count)]

    def lookup_token_ids(self, id_by_word: Mapping[str, int]) -> Array:
        """Return each token's id in `id_by_word`, or -1 if it has none."""
        return np.fromiter(map(id_by_word.get, self.words, repeat(-1)), np.int32, len(self.words))[self.block.tokens]

    def shift_ids(self, ids: Array, offset: int) -> Array:
        """Return `ids[i + offset]` for each token i, or -1 if that position is outside the token's text."""
        overlap_length = max(0, len(ids) - abs(offset))
        head, tail = slice(overlap_length), slice(len(ids) - overlap_length, None)
        target, source = (head, tail) if offset > 0 else (tail, head)
        is_same_text = self.document_indices[target] == self.document_indices[source]
        shifted_ids = np.full_like(ids, -1)
        shifted_ids[target] = np.where(is_same_text, ids[source], -1)
        return shifted_ids


def should_use_compiled_tokenizer(character_count: int) -> bool:
    """Return whether to use the compiled tokenizer, and add `character_count` to this process's running total.

    It is several times as fast as `Tokenizer.split`, but takes half a second to load, so it is loaded only once the
    total over all calls exceeds a threshold.
    """
    global _requested_character_count
    if character_count <= _SMALL_INPUT_THRESHOLD_CHARACTERS:
        return False
    _requested_character_count += character_count
    is_loaded = "lexloom.text.compiled_tokenizer" in sys.modules
    return is_loaded or _requested_character_count > _COMPILED_LOAD_THRESHOLD_CHARACTERS


def build_word_index(words: Sequence[str]) -> dict[str, int]:
    return dict(zip(words, range(len(words)), strict=True))
