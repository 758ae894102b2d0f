"""Extends each span backwards into the one before it."""

from dataclasses import replace

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.text.spans import Spans, TokenCounter
from lexloom.text.text_units import Unit, split_spans
from lexloom.text.tokenizer import has_unsegmented_letter

_MAX_UNDIVIDED_WORD_CHARACTERS = 40


def add_overlap(
    spans: Spans,
    token_counts: Array,
    boundary_units: Array,
    max_shared_tokens: int,
    max_tokens: int,
    counter: TokenCounter,
) -> Spans:
    """Return spans that share up to `max_shared_tokens` with their predecessors, and stay within `max_tokens`.

    A span that its successor then contains is dropped.
    """
    starts = spans.starts.copy()
    indices = np.flatnonzero(np.diff(spans.text_indices) == 0) + 1
    limits = np.minimum(max_shared_tokens, max_tokens - token_counts[indices])
    while len(indices := indices[limits > 0]):
        starts_sentence = boundary_units[indices - 1] >= Unit.SENTENCE
        suffix_starts, shared_counts = _find_suffixes(
            spans.select(indices - 1), starts_sentence, limits[limits > 0], counter
        )
        has_suffix = shared_counts >= 0
        indices, suffix_starts, shared_counts = (
            indices[has_suffix],
            suffix_starts[has_suffix],
            shared_counts[has_suffix],
        )
        # Counts are not additive, and the whitespace between the two parts can have tokens.
        excess_counts = replace(spans.select(indices), starts=suffix_starts).count_tokens(counter) - max_tokens
        fits = excess_counts <= 0
        starts[indices[fits]] = suffix_starts[fits]
        indices, limits = indices[~fits], (shared_counts - excess_counts)[~fits]
    is_contained = (np.diff(starts, append=-1) == 0) & (np.diff(spans.text_indices, append=-1) == 0)
    return replace(spans, starts=starts).select(~is_contained)


def _find_suffixes(spans: Spans, starts_sentence: Array, limits: Array, counter: TokenCounter) -> tuple[Array, Array]:
    """Return the start and the token count of a suffix of each span within its limit, or -1 if it has none.

    The suffix is the longest run of sentences, else of the last sentence's words, else of the last word's clusters.
    """
    starts, counts = np.full((2, len(spans)), -1)
    indices = np.arange(len(spans))
    for unit in Unit.SENTENCE, Unit.WORD, Unit.GRAPHEME_CLUSTER:
        if unit == Unit.GRAPHEME_CLUSTER:
            is_divisible = np.array([_is_divisible(word) for batch in spans.iter_batches() for word in batch], bool)
            spans, indices = spans.select(is_divisible), indices[is_divisible]
        units, unit_counts = split_spans(spans, unit)
        offsets = compute_offsets(unit_counts)
        last_indices = offsets[1:] - 1
        # A binary search in all spans at once, for the first unit from which the suffix fits.
        lower, upper = offsets[:-1] + 1, offsets[1:].copy()
        if unit == Unit.SENTENCE:
            lower -= starts_sentence
        while len(rows := np.flatnonzero(lower < upper)):
            middle = (lower[rows] + upper[rows]) // 2
            suffix_counts = units.join(middle, last_indices[rows]).count_tokens(counter)
            fits = suffix_counts <= limits[indices[rows]]
            starts[indices[rows[fits]]], counts[indices[rows[fits]]] = units.starts[middle[fits]], suffix_counts[fits]
            upper[rows[fits]], lower[rows[~fits]] = middle[fits], middle[~fits] + 1
        is_unresolved = counts[indices] < 0
        spans, indices = units.select(last_indices[is_unresolved]), indices[is_unresolved]
    return starts, counts


def _is_divisible(word: str) -> bool:
    """The ending of an ordinary word is no useful context. In a script without spaces, a `word` is a whole phrase."""
    return len(word) > _MAX_UNDIVIDED_WORD_CHARACTERS or has_unsegmented_letter(word)
