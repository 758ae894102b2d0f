"""The numba kernels of PLSI and LapPLSI. Rows are zero-padded to a multiple of the SIMD width."""

import numpy as np
from numba import njit

from lexloom.arrays import Array
from lexloom.numerics.intrinsics import prefetch
from lexloom.numerics.simd import FLOAT32_LANE_COUNT, broadcast_scalar, load, store, sum_lanes

EPSILON = np.float32(1e-30)


@njit(cache=True, nogil=True, error_model="numpy")
def run_e_step(
    offsets: Array,
    terms: Array,
    weights: Array,
    mixtures: Array,
    topics: Array,
    start: int,
    stop: int,
    probabilities: Array,
    text_counts: Array,
) -> Array:
    """Run the E-step for the texts from `start` to `stop`, and return the expected counts by term.

    Write each cell's P(term | text) to `probabilities`, and the expected counts by text to `text_counts`.
    """
    width = mixtures.shape[1]
    term_counts = np.zeros_like(topics)
    for text in range(start, stop):
        text_counts[text] = 0
        text_offset = text * width
        for cell in range(offsets[text], offsets[text + 1]):
            term_offset = np.int64(terms[cell]) * width
            products = broadcast_scalar(np.float32(0))
            for column in range(0, width, FLOAT32_LANE_COUNT):
                products = products + load(mixtures, text_offset + column) * load(topics, term_offset + column)
            probabilities[cell] = sum_lanes(products) + EPSILON
            ratio = broadcast_scalar(weights[cell] / probabilities[cell])
            for column in range(0, width, FLOAT32_LANE_COUNT):
                counts = ratio * load(mixtures, text_offset + column) * load(topics, term_offset + column)
                store(text_counts, text_offset + column, load(text_counts, text_offset + column) + counts)
                store(term_counts, term_offset + column, load(term_counts, term_offset + column) + counts)
    return term_counts


@njit(cache=True, nogil=True, error_model="numpy")
def smooth_mixtures(
    offsets: Array,
    neighbors: Array,
    weights: Array,
    mixtures: Array,
    step_size: float,
    start: int,
    stop: int,
    smoothed: Array,
) -> float:
    """Move the mixtures from `start` to `stop` toward the mean of their neighbors, writing them to `smoothed`.

    Return the roughness of the input, Σ W·‖θᵢ - θⱼ‖².
    """
    width = mixtures.shape[1]
    roughness = 0.0
    for text in range(start, stop):
        for column in range(0, width, FLOAT32_LANE_COUNT):
            mixture = load(mixtures, text * width + column)
            degree = EPSILON
            difference_sum = square_sum = broadcast_scalar(np.float32(0))
            for cell in range(offsets[text], offsets[text + 1]):
                prefetch(mixtures, np.int64(neighbors[min(cell + 16, len(neighbors) - 1)]) * width + column)
                difference = load(mixtures, np.int64(neighbors[cell]) * width + column) - mixture
                weighted_difference = broadcast_scalar(weights[cell]) * difference
                difference_sum = difference_sum + weighted_difference
                square_sum = square_sum + weighted_difference * difference
                degree = degree + weights[cell]
            step = broadcast_scalar(np.float32(step_size) / degree) * difference_sum
            store(smoothed, text * width + column, mixture + step)
            roughness += sum_lanes(square_sum)
    return roughness
