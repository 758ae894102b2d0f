"""Merges adjacent spans bottom-up, in an order that their content defines.

Greedy packing shifts every boundary after an edit. Here a boundary depends on another only through a chain of merges
in ascending order of hash, and such a chain is short.
"""

import numpy as np
from xxhash import xxh3_64_intdigest

from lexloom.arrays import Array, compute_offsets
from lexloom.text.spans import Spans, TokenCounter
from lexloom.text.text_units import Unit

# The counts of short spans can add up to many times that of their concatenation. Each round starts from exact counts.
_MAX_ROUNDS = 5
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def merge_spans(
    spans: Spans, token_counts: Array, boundary_units: Array, max_tokens: int, counter: TokenCounter
) -> tuple[Spans, Array, Array]:
    """Return the merged spans, their exact token counts and their units. No merge gives more than `max_tokens`.

    `boundary_units` has the largest `Unit` that starts with each span. Boundaries of smaller units are removed first.
    """
    if (boundary_units == Unit.TEXT).all():
        return spans, token_counts, boundary_units
    gap_counts = _count_gap_tokens(spans, boundary_units, counter)
    hashes = _hash_boundaries(spans, token_counts + gap_counts, boundary_units, max_tokens)
    priorities = (boundary_units.astype(np.uint64) << 61) | (hashes >> 3)
    del hashes
    for _ in range(_MAX_ROUNDS):
        boundaries = np.flatnonzero(boundary_units != Unit.TEXT)
        boundaries = boundaries[np.argsort(priorities[boundaries], kind="stable")]
        first_indices, token_counts = _merge_and_verify(
            spans, token_counts, gap_counts, boundaries, max_tokens, counter
        )
        if len(first_indices) == len(spans):
            break
        spans = spans.join(first_indices, np.append(first_indices[1:], len(spans)) - 1)
        gap_counts, boundary_units = gap_counts[first_indices], boundary_units[first_indices]
        priorities = priorities[first_indices]
    return spans, token_counts, boundary_units


def _count_gap_tokens(spans: Spans, boundary_units: Array, counter: TokenCounter) -> Array:
    """Estimate the tokens of the whitespace before each span. One character usually joins the next token."""
    gaps = Spans(spans.texts, spans.text_indices, np.roll(spans.ends, 1), spans.starts)
    min_lengths = np.where(boundary_units == Unit.LINE, 1, 2).astype(np.int8)
    indices = np.flatnonzero((boundary_units != Unit.TEXT) & (gaps.ends - gaps.starts >= min_lengths))
    gap_counts = np.zeros(len(spans), np.int64)
    gap_counts[indices] = gaps.select(indices).count_tokens(counter)
    return gap_counts


def _hash_boundaries(spans: Spans, token_counts: Array, boundary_units: Array, max_tokens: int) -> Array:
    """Return a hash of the two spans around the boundary before each span.

    Equal hashes are merged from left to right, which is greedy packing. So a hash that recurs within one chunk's
    length also covers that much of the preceding text, and ties remain only where the text is periodic.
    """
    strings = (string for batch in spans.iter_batches() for string in batch)
    span_hashes = np.fromiter(
        (xxh3_64_intdigest(string.encode(errors="surrogatepass")) for string in strings), np.uint64, len(spans)
    )
    is_text_start = boundary_units == Unit.TEXT
    hashes = _mix_hashes(span_hashes, np.where(is_text_start, 0, np.roll(span_hashes, 1)))
    del span_hashes
    # Positions are in tokens. Each span takes at least one, and texts are more than a window apart.
    lengths = token_counts.clip(min=1)
    positions = np.cumsum(lengths + is_text_start * (max_tokens + 1)) - lengths
    order = np.argsort(hashes, kind="stable")
    is_repeat = (np.diff(hashes[order]) == 0) & (np.diff(positions[order]) <= max_tokens)
    repeats = np.sort(order[1:][is_repeat])
    del order
    hash_sums = np.cumulative_sum(hashes, include_initial=True)
    window_starts = positions.searchsorted(positions[repeats] - max_tokens)
    hashes[repeats] = _mix_hashes(hashes[repeats], hash_sums[repeats] - hash_sums[window_starts])
    return hashes


def _mix_hashes(left: Array, right: Array) -> Array:
    mixed = left * _HASH_MULTIPLIER + right
    return (mixed ^ (mixed >> 32)) * _HASH_MULTIPLIER


def _merge_and_verify(
    spans: Spans, token_counts: Array, gap_counts: Array, boundaries: Array, max_tokens: int, counter: TokenCounter
) -> tuple[Array, Array]:
    """Return the index of the first span of each merged group, and the group's exact token count.

    Merging adds up counts, which is only an estimate. A group that exceeds `max_tokens` is merged again from its
    spans, with a proportionally smaller limit.
    """
    end_positions = compute_offsets(token_counts + gap_counts)[1:]
    start_positions = end_positions - token_counts
    limits = np.full(len(spans), max_tokens)
    is_first = np.ones(len(spans), bool)
    is_pending = np.ones(len(spans), bool)
    exact_counts = token_counts.copy()  # of the group that starts with each span
    while True:
        _remove_boundaries(boundaries, start_positions, end_positions, limits, is_first)
        first_indices = np.flatnonzero(is_first)
        group_sizes = np.diff(first_indices, append=len(spans))
        last_indices = first_indices + group_sizes - 1
        is_new = is_pending[first_indices] & (group_sizes > 1)
        exact_counts[first_indices[is_new]] = spans.join(first_indices[is_new], last_indices[is_new]).count_tokens(
            counter
        )
        group_counts = exact_counts[first_indices]
        is_too_long = is_new & (group_counts > max_tokens)
        if not is_too_long.any():
            return first_indices, group_counts
        estimates = end_positions[last_indices] - start_positions[first_indices]
        limits = np.minimum(estimates - 1, estimates * max_tokens // group_counts.clip(min=1)).repeat(group_sizes)
        is_pending = is_too_long.repeat(group_sizes)
        boundaries = boundaries[(is_pending & ~is_first)[boundaries]]
        is_first |= is_pending
        exact_counts[is_pending] = token_counts[is_pending]


def _remove_boundaries(
    boundaries: Array, start_positions: Array, end_positions: Array, limits: Array, is_first: Array
) -> None:
    """Clear `is_first` at each of `boundaries`, in order, if the groups on its two sides fit its limit together."""
    # For the first or last span of a group, this has the span at the other end. Memory views index faster than arrays.
    opposite_indices = np.arange(len(is_first)).data
    starts, ends, limit_view, is_first_view = start_positions.data, end_positions.data, limits.data, is_first.data
    for index in boundaries.data:
        first_index, last_index = opposite_indices[index - 1], opposite_indices[index]
        if ends[last_index] - starts[first_index] <= limit_view[index]:
            opposite_indices[first_index], opposite_indices[last_index] = last_index, first_index
            is_first_view[index] = False
