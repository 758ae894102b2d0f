"""Word vectors imported from another tool's file."""

import logging
from collections.abc import Sequence
from typing import Literal

import numpy as np
import regex
from pydantic import Field

from lexloom.errors import InputError
from lexloom.methods import Method
from lexloom.settings import EncodingName, WordSpaceSettings
from lexloom.spaces.words import MAX_WORDS, WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import WordVectorsInput

log = logging.getLogger(__name__)

# Punctuation and special tokens such as <unk> are not words, and would dilute the mean vector of every text.
_TERM = regex.compile(r"(?!<.*>$|\[.*\]$).*?[\p{L}\p{N}\p{So}]")


class Settings(WordSpaceSettings):
    method: Literal["imported"] = "imported"
    path: str = Field(min_length=1)
    words: int | None = Field(None, ge=1, le=MAX_WORDS)
    encoding: EncodingName = "utf-8"


def train(settings: Settings, data: WordVectorsInput) -> WordSpace:
    """Return a space whose lookups try the exact word, then its lowercase form. The first of duplicates is retained."""
    tokenizer = _create_tokenizer(data.words, data.tokenizer)
    first_rows: dict[str, int] = {}
    for row, word in enumerate(data.words):
        first_rows.setdefault(tokenizer.normalize(word), row)
    first_rows.pop("", None)  # the word consisted of ignorable characters
    if not first_rows:
        raise InputError(f"{settings.path} has no word with a visible character.")
    vectors = data.vectors
    if skipped_count := len(data.words) - len(first_rows):
        log.warning("Skipped %d duplicate or invisible words. The first vector of each is retained.", skipped_count)
        vectors = vectors[list(first_rows.values())]
    # The fallback requires format 2, so it is set only where it can change a lookup.
    lowercase_fallback = not tokenizer.lowercase and any(word.islower() for word in first_rows)
    frequencies = np.zeros(len(first_rows), np.int64)
    space = WordSpace(list(first_rows), vectors, frequencies, tokenizer, lowercase_fallback=lowercase_fallback)
    return space.with_pooling(settings.pooling)


def _create_tokenizer(words: Sequence[str], settings: Tokenizer) -> Tokenizer:
    """Return a tokenizer whose terms are the entries that would be split, such as `u.s.` and `new_york`."""
    lowercase = all(word == word.lower() for word in words)
    if settings.rules == 1:
        return Tokenizer(lowercase=lowercase, rules=1)
    tokenizer = Tokenizer(lowercase=lowercase, characters=settings.characters, language=settings.language)
    candidates = (word for word in words if not (word.isascii() and word.isalnum()) and _TERM.match(word))
    terms = tuple(word for word in candidates if tokenizer.split(word) != [tokenizer.fold(word)])
    return tokenizer.model_copy(update={"terms": terms, "lowercase_fallback": bool(terms) and not lowercase})


# No aligner, because users expect exactly the vectors in their file.
METHOD = Method(Settings, WordVectorsInput, train, WordSpace.open, aligner=None, version=2)
