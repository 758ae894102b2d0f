"""Applies a tokenizer.json with the `tokenizers` library alone."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lexloom.arrays import Array
from lexloom.pretrained.input_tokenizer import MIN_CALL_CHARACTERS, MIN_TOTAL_CHARACTERS
from lexloom.pretrained.token_sequences import pack_sequences
from lexloom.spaces import validate_texts
from lexloom.text.blocks import TokenBlock
from lexloom.text.packed_texts import PackedTexts, count_characters

if TYPE_CHECKING:
    from lexloom.pretrained.cached_tokenizer import CachedTokenizer



class SubwordTokenizer:
    """Once it has seen enough text to repay loading it, it uses the cache where that is exact."""

    def __init__(self, tokenizer_json: bytes, split_special_tokens: bool = False) -> None:
        from tokenizers import Tokenizer

        self.tokenizer_json = tokenizer_json
        self.backend = Tokenizer.from_buffer(tokenizer_json)
        self.backend.no_truncation()
        self.backend.no_padding()
        self.backend.encode_special_tokens = split_special_tokens
        self._total_character_count = 0

    def tokenize(self, texts: Sequence[str], prompt: str = "") -> TokenBlock:
        """Return the ids of `prompt + text` for each validated text, without special tokens or truncation."""
        character_count = count_characters(texts)
        self._total_character_count += character_count
        is_large = character_count >= MIN_CALL_CHARACTERS and self._total_character_count >= MIN_TOTAL_CHARACTERS
        if is_large and self._cache:
            return self._cache.tokenize(PackedTexts.from_texts(texts), prompt)
        encodings = self.backend.encode_batch_fast([prompt + text for text in texts], add_special_tokens=False)
        return pack_sequences([encoding.ids for encoding in encodings])

    def count_tokens(self, texts: Sequence[str]) -> Array:
        return np.diff(self.tokenize(validate_texts(texts)).offsets)

    @cached_property
    def unknown_token_id(self) -> int | None:
        model = json.loads(self.tokenizer_json)["model"]
        return self.backend.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")

    @cached_property
    def _cache(self) -> CachedTokenizer | None:
        from lexloom.pretrained.cached_tokenizer import CachedTokenizer  # imports numba

        return CachedTokenizer.from_backend(self.backend, self.backend.encode_special_tokens)
