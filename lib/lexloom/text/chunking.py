"""Splits texts into chunks of bounded token count, with boundaries that an edit moves only nearby."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from lexloom.arrays import Array, compute_offsets
from lexloom.settings import StrictSettings
from lexloom.text.span_merging import merge_spans
from lexloom.text.span_overlap import add_overlap
from lexloom.text.spans import Spans
from lexloom.text.spans import TokenCounter as TokenCounter
from lexloom.text.text_units import Unit, split_spans
from lexloom.utils.batching import batch_by_weight

CHUNKER_VERSION = 1  # for cache keys; raise it when the same texts and settings give other chunks
_BATCH_CHARACTERS = 1 << 22


class ChunkSettings(StrictSettings):
    """Both are in tokens, without special tokens and prompts. `size` includes the overlap."""

    size: int = Field(ge=8, le=1_000_000)
    overlap: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _validate_overlap(self) -> Self:
        if self.overlap >= self.size:
            raise ValueError(f"overlap must be less than size, got overlap={self.overlap} and size={self.size}")
        return self


@dataclass(frozen=True, eq=False)
class ChunkSpans:
    """Chunk i is `texts[text_indices[i]][starts[i]:ends[i]]`. The arrays are int64, ordered by text and position."""

    text_indices: Array
    starts: Array
    ends: Array


def split_into_chunks(texts: Sequence[str], settings: ChunkSettings, count_tokens: TokenCounter) -> ChunkSpans:
    """Return chunks that cover every non-whitespace character, and neither start nor end with whitespace.

    A chunk has at most `settings.size` tokens, as it is and in NFC, unless it is a single code point. A text,
    paragraph, sentence, line, clause, word or grapheme cluster is divided only if it exceeds that size. The chunks of
    a text do not depend on the other texts.

    Example:
        >>> count_words = lambda texts: np.array([len(text.split()) for text in texts])
        >>> text = "One two three four five. Six seven eight nine ten."
        >>> split_into_chunks([text], ChunkSettings(size=8), count_words).starts
        array([ 0, 25])
    """
    results = [np.empty((3, 0), np.int64)]
    first_text_index = 0
    for batch in batch_by_weight(texts, len, _BATCH_CHARACTERS):
        units = _split_until_within_size(batch, settings.size, count_tokens)
        merged = merge_spans(*units, settings.size - settings.overlap, count_tokens)
        chunks = add_overlap(*merged, settings.overlap, settings.size, count_tokens)
        results.append(np.stack((chunks.text_indices + first_text_index, chunks.starts, chunks.ends)))
        first_text_index += len(batch)
    return ChunkSpans(*np.concatenate(results, axis=1))


def _split_until_within_size(texts: list[str], size: int, counter: TokenCounter) -> tuple[Spans, Array, Array]:
    """Return the largest units of at most `size` tokens, their token counts, and the largest unit that each starts."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    spans, _ = split_spans(Spans(texts, np.arange(len(texts)), np.zeros_like(lengths), lengths), Unit.TEXT)
    token_counts = spans.count_tokens(counter)
    boundary_units = np.full(len(spans), Unit.TEXT, np.uint8)
    for unit in sorted(Unit, reverse=True)[1:]:
        is_too_long = token_counts > size
        if not is_too_long.any():
            break
        parts, part_counts = split_spans(spans.select(is_too_long), unit)
        repeat_counts = np.ones(len(spans), np.int64)
        repeat_counts[is_too_long] = part_counts
        spans = spans.select(np.arange(len(spans)).repeat(repeat_counts))
        is_part = is_too_long.repeat(repeat_counts)
        spans.starts[is_part], spans.ends[is_part] = parts.starts, parts.ends
        del parts
        parent_units, boundary_units = boundary_units, np.full(len(spans), unit, np.uint8)
        boundary_units[compute_offsets(repeat_counts)[:-1]] = parent_units
        token_counts = token_counts.repeat(repeat_counts)
        is_new = (repeat_counts > 1).repeat(repeat_counts)
        token_counts[is_new] = spans.select(is_new).count_tokens(counter)
    return spans, token_counts, boundary_units
