"""Counts tokens as a stored space does, from its tokenizer's files alone: without torch, transformers or weights."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.pretrained.sentence_transformers_adapter import find_input_directory
from lexloom.pretrained.subword_tokenizer import SubwordTokenizer
from lexloom.spaces import validate_texts
from lexloom.text.spans import TokenCounter
from lexloom.text.tokenized_texts import should_use_compiled_tokenizer
from lexloom.text.tokenizer import Tokenizer

# A space that splits words stores its settings under the key `tokenizer` of one of these.
_METADATA_FILES = "space.json", "classifier.json", "topics.json"
_MODEL_DIRECTORY = PurePosixPath("model")


@dataclass(frozen=True)
class StoredTokenizer:
    """Two spaces count alike if `settings` and the contents of the file `file_name` are equal."""

    settings: dict[str, Any]  # JSON values
    file_name: str | None = None  # a model's tokenizer.json, or None for the word tokenizer
    word_tokenizer: Tokenizer | None = None  # `settings` has only a digest of its terms


def find_tokenizer(method: str, file_names: Collection[str], read_file: Callable[[str], bytes]) -> StoredTokenizer:
    """Return the tokenizer that a space applies to documents. Only small metadata files are read.

    Args:
        method: The space's method, for the error message.
        file_names: The files that the space's `save` wrote, as relative POSIX paths.
        read_file: Returns the contents of one of them.

    Raises:
        InputError: The space is a model without a tokenizer.json.
    """

    def read_metadata(name: str) -> dict[str, Any]:
        return json.loads(read_file(name)) if name in file_names else {}

    for name in _METADATA_FILES:
        if (settings := read_metadata(name).get("tokenizer")) is not None:
            tokenizer = Tokenizer.from_stored(settings)
            return StoredTokenizer(tokenizer.cache_key_fields, word_tokenizer=tokenizer)
    directory = find_input_directory(_MODEL_DIRECTORY, "document", file_names, read_file)
    file_name = str(directory / "tokenizer.json")
    if file_name not in file_names:
        raise InputError(
            f"Cannot count the tokens of this {method} space, since it has no {file_name}. "
            "Chunks need a model whose tokenizer is implemented by the tokenizers library."
        )
    config = read_metadata(str(directory / "tokenizer_config.json"))
    return StoredTokenizer({"split_special_tokens": bool(config.get("split_special_tokens"))}, file_name)


def load_token_counter(tokenizer: StoredTokenizer, read_file: Callable[[str], bytes]) -> TokenCounter:
    """Return a function that gives the token count of each text, without special tokens, prompts or truncation.

    A model's counter caches the tokens of words, so reuse it between batches.
    """
    if tokenizer.file_name is None:
        assert tokenizer.word_tokenizer, "a space without a model has one"
        return partial(_count_words, tokenizer.word_tokenizer)
    return SubwordTokenizer(read_file(tokenizer.file_name), **tokenizer.settings).count_tokens


def _count_words(tokenizer: Tokenizer, texts: Sequence[str]) -> Array:
    texts = validate_texts(texts)
    if should_use_compiled_tokenizer(sum(map(len, texts))):
        from lexloom.text.compiled_tokenizer import count_tokens_compiled

        return count_tokens_compiled(texts, tokenizer)
    return np.array([len(tokenizer.split(text)) for text in texts], np.int64)
