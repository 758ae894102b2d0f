"""Converts texts to complete model inputs: through the cache where that is exact, and otherwise with the library."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lexloom.arrays import Array
from lexloom.pretrained.token_sequences import Template, concatenate_ranges, pack_sequences
from lexloom.pretrained.transformers_adapter import get_backend_tokenizer
from lexloom.text.blocks import TokenBlock
from lexloom.text.packed_texts import PackedTexts, count_characters

if TYPE_CHECKING:
    from lexloom.pretrained.cached_tokenizer import CachedTokenizer

# Loading the cache's kernels and running the probes takes as long as the library takes for this many characters.
MIN_TOTAL_CHARACTERS = 500_000
MIN_CALL_CHARACTERS = 2000  # a query never waits for the cache
_LIBRARY_LOCK = threading.Lock()  # a tokenizer stores the truncation setting of its current call
_PROBES = (
    "",
    " ",
    "a",
    "It's a text model, isn't it? Yes (mostly): 3.50*x_1 = $1,000... We'LL see.'s",
    "  Leading space,   UPPER CASE\tand \t tabs.\n\nNext line \n \r\nlast  ",
    "a \u0301b e\u0301, <\u0338 \u0600 c\u00a0 d \u200b e\u3000 \x00 f\x01g \x1f \ufffd \u2581 h\u2581 ¨ ΟΔΟΣ İ ﬁ",
    "Größe, café, Привет, 你好世界。 مرحبا नमस्ते สวัสดี 🙂 " + "long" * 40,
)
_MAX_PROBED_ADDED_TOKENS = 300


def get_special_tokens(tokenizer: Any) -> Template:
    """Return the special tokens that a transformers tokenizer adds to a text."""
    encoding = tokenizer("a the 7 的", return_special_tokens_mask=True)
    ids, mask = encoding["input_ids"], encoding["special_tokens_mask"]
    return Template(ids[: mask.index(0)], ids[len(ids) - mask[::-1].index(0) :])


class InputTokenizer:
    """`call_library(texts, max_length)` returns complete model inputs, truncated unless `max_length` is None.

    `tokenizer` is the transformers tokenizer to which that function passes `prompt + text`. It is None if the function
    does more, such as rendering a chat template, which disables the cache.
    """

    def __init__(
        self,
        call_library: Callable[[Sequence[str], int | None], list[list[int]]],
        tokenizer: Any,
        prompt: str,
        truncation_side: str,
    ) -> None:
        self._call_library, self._tokenizer, self._prompt = call_library, tokenizer, prompt
        self._truncation_side = truncation_side
        self._total_character_count = 0

    def tokenize(self, texts: Sequence[str], max_length: int | None) -> tuple[TokenBlock, Array]:
        """Return the ids of each text, and whether it was truncated to `max_length`."""
        character_count = count_characters(texts)
        self._total_character_count += character_count
        is_large = character_count >= MIN_CALL_CHARACTERS and self._total_character_count >= MIN_TOTAL_CHARACTERS
        if is_large and self.cache:
            return self._tokenize_with_cache(self.cache, texts, max_length)
        return self._tokenize_with_library(list(texts), max_length)

    @cached_property
    def cache(self) -> CachedTokenizer | None:
        """The cached tokenizer, if it is exact for the tokenizer's pipeline and agrees with the library on probes."""
        from lexloom.pretrained.cached_tokenizer import CachedTokenizer  # imports numba

        with _LIBRARY_LOCK:
            backend = get_backend_tokenizer(self._tokenizer)
            cache = backend and CachedTokenizer.from_backend(backend, self._tokenizer.split_special_tokens)
            if cache is None:
                return None
            added_tokens = list(self._tokenizer.get_added_vocab())[-_MAX_PROBED_ADDED_TOKENS:]
            self._special_tokens = get_special_tokens(self._tokenizer)
        probes = [*_PROBES, *(f"{token} a{token}b, {token}  c.{token}\n{token.upper()} " for token in added_tokens)]
        for max_length in None, self._special_tokens.token_count + 5:
            actual, _ = self._tokenize_with_cache(cache, probes, max_length)
            expected, _ = self._tokenize_with_library(probes, max_length)
            if not (
                np.array_equal(actual.tokens, expected.tokens) and np.array_equal(actual.offsets, expected.offsets)
            ):
                return None
        return cache

    def _tokenize_with_library(self, texts: list[str], max_length: int | None) -> tuple[TokenBlock, Array]:
        with _LIBRARY_LOCK:
            sequences = self._call_library(texts, None)
            is_truncated = np.fromiter(map(len, sequences), np.int64) > (max_length or np.inf)
            if long_indices := np.flatnonzero(is_truncated).tolist():
                truncated_sequences = self._call_library([texts[index] for index in long_indices], max_length)
                for index, ids in zip(long_indices, truncated_sequences, strict=True):
                    sequences[index] = ids
        return pack_sequences(sequences), is_truncated

    def _tokenize_with_cache(
        self, cache: CachedTokenizer, texts: Sequence[str], max_length: int | None
    ) -> tuple[TokenBlock, Array]:
        block = cache.tokenize(PackedTexts.from_texts(texts), self._prompt)
        prefix, suffix = self._special_tokens.prefix, self._special_tokens.suffix
        full_lengths = np.diff(block.offsets)
        lengths = full_lengths if max_length is None else full_lengths.clip(max=max_length - len(prefix) - len(suffix))
        source = np.concatenate((np.array(prefix + suffix, np.uint32), block.tokens))
        range_starts = np.tile([0, len(prefix) + len(suffix), len(prefix)], (len(texts), 1))
        range_lengths = np.tile([len(prefix), 0, len(suffix)], (len(texts), 1))
        range_starts[:, 1] += block.offsets[1:] - lengths if self._truncation_side == "left" else block.offsets[:-1]
        range_lengths[:, 1] = lengths
        return concatenate_ranges(source, range_starts, range_lengths), lengths < full_lengths
