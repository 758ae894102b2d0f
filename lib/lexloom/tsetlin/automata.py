"""The numba kernels of the Tsetlin machines. One SIMD operation updates 512 automata.

An automaton's state is eight bits, each in a separate bit plane. The top plane, `included`, says whether the clause
includes the literal. A clause's literals are the features that must be present, followed by those that must be absent.
`literal_offsets` gives the first 64-bit word of each kind, or -1 if the layout does not have that kind.
"""

import numpy as np
from numba import njit, uint64

from lexloom.arrays import Array
from lexloom.numerics.intrinsics import count_bits
from lexloom.numerics.numba_adapter import njit_without_refcounts
from lexloom.numerics.simd import UINT64_LANE_COUNT, has_any_bit, load, store

LOWER_PLANE_COUNT = 7


@njit(cache=True, nogil=True)
def train_clauses(
    included: Array,
    lower_planes: Array,
    weights: Array,
    valid_mask: Array,
    literal_offsets: tuple[int, int],
    examples: tuple[Array, Array, Array],
    steps: Array,
    rates: Array,
    noise: Array,
    margin: int,
    max_literals: int,
    seed: int,
) -> None:
    """Update the automata and `weights` in place.

    A row of `steps` is an example index, an output index and a label of +1 or -1. Its element of `rates` scales the
    probability of feedback. A bit of `noise` is 1 with probability 1/specificity. `max_literals=0` means no limit.
    """
    features, row_offsets, example_offsets = examples
    clause_count, word_count = included.shape
    false_mask = _create_false_mask(valid_mask, literal_offsets)
    zeros = np.zeros(word_count, np.uint64)
    matched_rows = np.empty(clause_count, np.int64)
    rng_state = uint64(seed)
    for step, (example, output, label) in enumerate(steps):
        start_row, stop_row = example_offsets[example], example_offsets[example + 1]
        output_weights = weights[output]
        rng_state, random_bits = _generate_random_bits(rng_state)
        _match_clauses(
            included, false_mask, literal_offsets, features, row_offsets, start_row, stop_row, random_bits, matched_rows
        )
        vote = 0
        for clause in range(clause_count):
            vote += output_weights[clause] * (matched_rows[clause] >= 0)
        # The probability of feedback, scaled to 2**32.
        feedback_threshold = int(rates[step] * (margin - label * min(max(vote, -margin), margin)) * 2**31 / margin)
        current_row = -1  # the row that `false_mask` describes
        for clause in range(clause_count if feedback_threshold else 0):
            rng_state, random_bits = _generate_random_bits(rng_state)
            if random_bits >= feedback_threshold:
                continue
            if matched_rows[clause] >= 0 and matched_rows[clause] != current_row:
                _toggle_row(false_mask, literal_offsets, features, row_offsets, current_row)
                current_row = matched_rows[clause]
                _toggle_row(false_mask, literal_offsets, features, row_offsets, current_row)
            if (output_weights[clause] >= 0) == (label > 0):  # type I feedback
                rng_state, random_bits = _generate_random_bits(rng_state)
                noise_offset = random_bits * (len(noise) - word_count) >> 32
                if matched_rows[clause] >= 0 and (
                    not max_literals or _count_literals(included, clause, word_count) <= max_literals
                ):
                    _update_states(
                        included, lower_planes, clause, valid_mask, false_mask, false_mask, noise, noise_offset
                    )
                else:
                    _update_states(included, lower_planes, clause, zeros, zeros, valid_mask, noise, noise_offset)
            elif matched_rows[clause] >= 0:  # type II feedback
                _update_states(included, lower_planes, clause, false_mask, zeros, zeros, noise, 0)
            output_weights[clause] += label * (matched_rows[clause] >= 0)
        _toggle_row(false_mask, literal_offsets, features, row_offsets, current_row)


@njit(cache=True, nogil=True)
def evaluate_clauses(
    included: Array,
    valid_mask: Array,
    literal_offsets: tuple[int, int],
    examples: tuple[Array, Array, Array],
    example_indices: Array,
) -> Array:
    """Return whether each clause fires on each example, of shape (len(example_indices), clauses)."""
    features, row_offsets, example_offsets = examples
    false_mask = _create_false_mask(valid_mask, literal_offsets)
    matched_rows = np.empty(len(included), np.int64)
    fired = np.empty((len(example_indices), len(included)), np.bool_)
    for index, example in enumerate(example_indices):
        start_row, stop_row = example_offsets[example], example_offsets[example + 1]
        _match_clauses(
            included, false_mask, literal_offsets, features, row_offsets, start_row, stop_row, 0, matched_rows
        )
        for clause in range(len(included)):
            fired[index, clause] = matched_rows[clause] >= 0
    return fired


@njit_without_refcounts
def _update_states(
    included: Array,
    lower_planes: Array,
    clause: int,
    increment_mask: Array,
    exclusion_mask: Array,
    decrement_mask: Array,
    noise: Array,
    noise_offset: int,
) -> None:
    """Increment where `increment_mask ^ exclusion_mask`, and decrement where `decrement_mask & noise`.

    States saturate at 0 and 255.
    """
    word_count = included.shape[1]
    for word in range(0, word_count, UINT64_LANE_COUNT):
        decrement = load(decrement_mask, word) & load(noise, noise_offset + word)
        carry = (load(increment_mask, word) ^ load(exclusion_mask, word)) | decrement
        top_offset = clause * word_count + word
        lower_offset = top_offset * LOWER_PLANE_COUNT
        saturated = carry & (load(included, top_offset) ^ decrement)
        for plane in range(LOWER_PLANE_COUNT):
            saturated = saturated & (load(lower_planes, lower_offset + plane * UINT64_LANE_COUNT) ^ decrement)
        carry = carry ^ saturated
        for plane in range(LOWER_PLANE_COUNT):
            bits = load(lower_planes, lower_offset + plane * UINT64_LANE_COUNT)
            store(lower_planes, lower_offset + plane * UINT64_LANE_COUNT, bits ^ carry)
            carry = carry & (bits ^ decrement)
        store(included, top_offset, load(included, top_offset) ^ carry)


@njit_without_refcounts
def _match_clauses(
    included: Array,
    false_mask: Array,
    literal_offsets: tuple[int, int],
    features: Array,
    row_offsets: Array,
    start_row: int,
    stop_row: int,
    random_bits: int,
    matched_rows: Array,
) -> None:
    """Write a row that satisfies each clause, or -1, to `matched_rows`. `random_bits` selects the first row tried."""
    word_count = included.shape[1]
    present_offset, absent_offset = literal_offsets
    if stop_row - start_row == 1:
        _toggle_row(false_mask, literal_offsets, features, row_offsets, start_row)
        for clause in range(len(included)):
            matched_rows[clause] = -1 if _has_false_literal(included, clause, false_mask, word_count) else start_row
        _toggle_row(false_mask, literal_offsets, features, row_offsets, start_row)
        return

    # Most clauses require a feature that no row has, so the union of the rows is tested first.
    present_word_count = absent_offset if absent_offset >= 0 else word_count
    for cell in range(row_offsets[start_row], row_offsets[stop_row] if present_offset >= 0 else 0):
        false_mask[features[cell] >> 6] &= ~_get_bit_mask(features[cell])
    for clause in range(len(included)):
        matched_rows[clause] = -1
        if _has_false_literal(included, clause, false_mask, present_word_count):
            continue
        required_count = _count_literals(included, clause, present_word_count)
        row = start_row + (random_bits * (stop_row - start_row) >> 32)
        for _ in range(stop_row - start_row):
            false_count = required_count
            for cell in range(row_offsets[row], row_offsets[row + 1]):
                word, bit = uint64(features[uint64(cell)] >> 6), _get_bit_mask(features[uint64(cell)])
                false_count -= present_offset >= 0 and included[clause, word] & bit != 0
                false_count += absent_offset >= 0 and included[clause, uint64(absent_offset) + word] & bit != 0
            if not false_count:
                matched_rows[clause] = row
                break
            row = row + 1 if row + 1 < stop_row else start_row
    for cell in range(row_offsets[start_row], row_offsets[stop_row] if present_offset >= 0 else 0):
        false_mask[features[cell] >> 6] |= _get_bit_mask(features[cell])


@njit_without_refcounts(inline="always")
def _has_false_literal(included: Array, clause: int, false_mask: Array, word_count: int) -> bool:
    word = 0
    while word < word_count and not has_any_bit(
        load(included, clause * included.shape[1] + word) & load(false_mask, word)
    ):
        word += UINT64_LANE_COUNT
    return word < word_count


@njit_without_refcounts
def _count_literals(included: Array, clause: int, word_count: int) -> int:
    literal_count = 0
    for word in range(word_count):
        literal_count += count_bits(included[clause, uint64(word)])
    return literal_count


@njit_without_refcounts
def _toggle_row(
    false_mask: Array, literal_offsets: tuple[int, int], features: Array, row_offsets: Array, row: int
) -> None:
    """Apply the features of `row` to `false_mask`. A second call reverts the first, and row -1 does nothing."""
    for offset in literal_offsets:
        if row >= 0 and offset >= 0:
            for cell in range(row_offsets[row], row_offsets[row + 1]):
                false_mask[uint64(offset + (features[uint64(cell)] >> 6))] ^= _get_bit_mask(features[uint64(cell)])


@njit
def _create_false_mask(valid_mask: Array, literal_offsets: tuple[int, int]) -> Array:
    """Return the mask of the literals that are false for a row with no features."""
    false_mask = valid_mask.copy()
    if literal_offsets[1] >= 0:
        false_mask[literal_offsets[1] :] = 0
    return false_mask


@njit_without_refcounts
def _get_bit_mask(feature: int) -> int:
    return uint64(1) << uint64(feature & 63)


@njit_without_refcounts
def _generate_random_bits(state: int) -> tuple[int, int]:
    """Advance Knuth's 64-bit linear congruential generator. Return the new state and its top 32 bits."""
    state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
    return state, int(np.int64(state >> uint64(32)))
