"""Refines word vectors from an SVD with the objective of skip-gram with negative sampling.

Skip-gram depends on a corpus only through its co-occurrences, so pairs are sampled from the counts and the text is
not read again. With the SVD as initialization, a small fraction of skip-gram's updates is enough.

Words are assigned to partitions by id. A block is the set of pairs between one partition of the words and one of the
contexts, and updates no other vectors. Disjoint blocks therefore run in parallel with the same result on any number
of threads, and their vectors stay in the CPU cache.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from numba import float32, njit, uint64
from threadpoolctl import threadpool_limits

from lexloom.arrays import Array, compute_offsets, normalize_rows
from lexloom.counts.matrix import Band, Counts
from lexloom.counts.weighted import compute_row_sums, convert_units_to_counts
from lexloom.numerics.intrinsics import prefetch
from lexloom.numerics.numba_adapter import njit_without_refcounts
from lexloom.utils.progress import report_progress
from lexloom.utils.threads import map_threads

_PARTITION_COUNT = 16
_BATCH_SIZE = 4  # pairs; each word uses the contexts of the other pairs as its negative samples
_LANE_COUNT = 64  # rows are padded to a multiple of this, so that the vectorized loops have no remainder
_MIN_EPOCHS = 8
_MAX_EPOCHS = 25  # each epoch reads the full matrix
_PAIRS_PER_EPOCH = 40_000_000  # 8 bytes each
_MAX_PAIRS_PER_WORD = 10_000  # bounds the run time on a very large corpus

_SUBSAMPLING_THRESHOLD = 1e-5  # words above this fraction of the corpus are sampled less often
_INITIAL_NORM = 2.5
_LEARNING_RATE = 0.012
_RATE_EXPONENT = -0.4  # of a word's relative sample count: rare words take larger steps
_NEGATIVE_EXPONENT = -0.5  # likewise: rare contexts have a larger weight as negative samples
_WHITENING_EXPONENT = 0.15
_MAX_WHITENING_WORDS = 30_000  # the most frequent words, from which the mean and the covariance are estimated


def refine_vectors(word_vectors: Array, context_vectors: Array, counts: Counts, row_sums: Array, passes: int) -> Array:
    """Return refined word vectors, from the word and context vectors (words, dim) of an SVD of `counts`."""
    word_count, dim = word_vectors.shape
    subsampling_count = _SUBSAMPLING_THRESHOLD * row_sums.sum()
    keep_probabilities = np.sqrt(subsampling_count / np.maximum(row_sums, subsampling_count)).astype(np.float32)
    map_subsampled_bands = counts.map_bands(partial(_subsample_band, keep_probabilities, counts.window))
    sample_counts = compute_row_sums(map_subsampled_bands, word_count)  # expected, per pass
    pair_count = min(passes * sample_counts.sum(), _MAX_PAIRS_PER_WORD * word_count)
    epoch_count = int(np.clip(np.ceil(pair_count / _PAIRS_PER_EPOCH), _MIN_EPOCHS, _MAX_EPOCHS))
    passes_per_epoch = pair_count / epoch_count / sample_counts.sum()
    rate_factors, negative_weights = _compute_word_weights(sample_counts)

    word_vectors = _pad_and_align(normalize_rows(word_vectors) * _INITIAL_NORM)
    context_vectors = _pad_and_align(normalize_rows(context_vectors) * _INITIAL_NORM)
    context_vectors[:, 0] *= -1  # the first component is common to all words, and most pairs should score below zero
    rng = np.random.default_rng(0)
    band_starts = [start for group in counts.groups for start in group]
    band_samples: list[tuple[Array, Array]] = []

    def train_block(shift: int, learning_rate: float, seed: int, partition: int) -> None:
        block = partition * _PARTITION_COUNT + (partition + shift) % _PARTITION_COUNT
        pairs = np.concatenate([sample[offsets[block] : offsets[block + 1]] for offsets, sample in band_samples])
        _shuffle_items(pairs.view(np.uint64).ravel(), uint64(seed + partition))
        _train_pairs(pairs, word_vectors, context_vectors, rate_factors, negative_weights, np.float32(learning_rate))

    for epoch in range(epoch_count):
        band_seeds = dict(zip(band_starts, rng.integers(2**62, size=len(band_starts), dtype=np.uint64), strict=True))
        band_samples.clear()
        band_samples += chain.from_iterable(map_subsampled_bands(partial(_sample_group, passes_per_epoch, band_seeds)))
        for step, shift in enumerate(rng.permutation(_PARTITION_COUNT)):
            progress = (epoch + step / _PARTITION_COUNT) / epoch_count
            learning_rate = _LEARNING_RATE * (1 - progress)
            seed = int(rng.integers(2**62))
            list(map_threads(partial(train_block, shift, learning_rate, seed), range(_PARTITION_COUNT)))
            report_progress(progress)
    return _center_and_whiten(word_vectors[:, :dim], row_sums > 0)


def _compute_word_weights(sample_counts: Array) -> tuple[Array, Array]:
    """Return each word's learning rate factor, and its weight as a negative sample."""
    relative_counts = np.maximum(sample_counts, 1e-9) / _compute_weighted_median(sample_counts)
    rate_factors = np.clip(relative_counts**_RATE_EXPONENT, 0.1, 5)
    negative_weights = np.minimum(relative_counts**_NEGATIVE_EXPONENT, 4)
    negative_weights = negative_weights * (4 / 3) / np.average(negative_weights, weights=sample_counts)
    return rate_factors.astype(np.float32), negative_weights.astype(np.float32)


def _compute_weighted_median(sample_counts: Array) -> float:
    """Return the sample count of the median pair's word."""
    sorted_counts = np.sort(sample_counts)
    return float(sorted_counts[np.searchsorted(np.cumsum(sorted_counts), sorted_counts.sum() / 2)])


def _center_and_whiten(vectors: Array, has_counts: Array) -> Array:
    """Subtract the mean vector, and partially whiten the result."""
    vectors = normalize_rows(vectors)
    frequent_rows = np.flatnonzero(has_counts)[:_MAX_WHITENING_WORDS]
    vectors = normalize_rows(vectors - vectors[frequent_rows].mean(axis=0))
    with threadpool_limits(1):  # BLAS rounding depends on the thread count
        eigenvalues, eigenvectors = np.linalg.eigh(vectors[frequent_rows].T.astype(np.float64) @ vectors[frequent_rows])
        scales = np.maximum(eigenvalues, 1e-3 * eigenvalues.mean() + 1e-12) ** -_WHITENING_EXPONENT
        whitening_matrix = (eigenvectors * scales) @ eigenvectors.T
        return vectors @ whitening_matrix.astype(np.float32)


def _pad_and_align(vectors: Array) -> Array:
    row_count, dim = vectors.shape
    width = -(-dim // _LANE_COUNT) * _LANE_COUNT
    buffer = np.zeros(row_count * width + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4  # rows that are not aligned to cache lines are much slower
    padded = buffer[start : start + row_count * width].reshape(row_count, width)
    padded[:, :dim] = vectors
    return padded


def _subsample_band(keep_probabilities: Array, window: int, band: Band) -> Band:
    """Return the expected counts after subsampling frequent words."""
    values = convert_units_to_counts(window, band).values * keep_probabilities[band.rows]
    values *= keep_probabilities[band.columns]
    return replace(band, values=values)


def _sample_group(scale: float, band_seeds: Mapping[int, int], bands: Iterable[Band]) -> list[tuple[Array, Array]]:
    """Sample each cell and its transpose, in expectation `scale` times its value.

    Return, for each band, the offsets of the blocks and the pairs sorted by block.
    """

    def sample_band(band: Band) -> tuple[Array, Array]:
        seed = band_seeds[band.start]
        run_pass = partial(_sample_pairs, band.start, band.offsets, band.columns, band.values, np.float32(scale), seed)
        # Two passes with the same seed: the first counts each block's pairs, and the second writes them.
        block_sizes = np.zeros(_PARTITION_COUNT**2, np.int64)
        run_pass(block_sizes, np.empty((0, 2), np.uint32))
        block_offsets = compute_offsets(block_sizes)
        pairs = np.empty((block_offsets[-1], 2), np.uint32)
        run_pass(block_offsets.copy(), pairs)
        return block_offsets, pairs

    return list(map_threads(sample_band, bands))


@njit(inline="always")
def _advance_rng(rng_state: int) -> int:
    return rng_state * uint64(6364136223846793005) + uint64(1442695040888963407)  # Knuth's MMIX generator


@njit(cache=True, nogil=True)
def _sample_pairs(
    first_row: int,
    offsets: Array,
    columns: Array,
    values: Array,
    scale: float,
    rng_state: int,
    block_cursors: Array,
    pairs: Array,
) -> None:
    """Write the sampled pairs at `block_cursors`, and advance those. If `pairs` is empty, only advance them."""
    partition_count = np.uint32(_PARTITION_COUNT)
    for index in range(len(offsets) - 1):
        row = np.uint32(first_row + index)
        for cell in range(uint64(offsets[index]), uint64(offsets[index + 1])):
            rng_state, column = _advance_rng(rng_state), columns[cell]
            expected_count = values[cell] * scale * float32(0.5 if column == row else 1)
            sample_count = int(expected_count + float32(rng_state >> uint64(40)) * float32(2**-24))
            block = row % partition_count * partition_count + column % partition_count
            transposed_block = column % partition_count * partition_count + row % partition_count
            if len(pairs) == 0:
                block_cursors[block] += sample_count
                block_cursors[transposed_block] += sample_count
                continue
            for _ in range(sample_count):
                pairs[uint64(block_cursors[block])] = row, column
                block_cursors[block] += 1
                pairs[uint64(block_cursors[transposed_block])] = column, row
                block_cursors[transposed_block] += 1


@njit(cache=True, nogil=True)
def _shuffle_items(items: Array, rng_state: int) -> None:
    for index in range(len(items) - 1, 0, -1):
        rng_state = _advance_rng(rng_state)
        swap_index = ((rng_state >> uint64(32)) * uint64(index + 1)) >> uint64(32)
        items[index], items[swap_index] = items[swap_index], items[index]


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _train_pairs(
    pairs: Array,
    word_vectors: Array,
    context_vectors: Array,
    rate_factors: Array,
    negative_weights: Array,
    learning_rate: float,
) -> None:
    width = uint64(word_vectors.shape[1] // _LANE_COUNT * _LANE_COUNT)
    word_batch = np.empty((_BATCH_SIZE, width), np.float32)
    context_batch = np.empty((_BATCH_SIZE, width), np.float32)
    errors = np.empty((_BATCH_SIZE, _BATCH_SIZE), np.float32)  # holds the scores first
    for start in range(0, len(pairs) - _BATCH_SIZE + 1, _BATCH_SIZE):
        for i in range(_BATCH_SIZE):
            word, context = pairs[start + i, 0], pairs[start + i, 1]
            for lane in range(width):
                word_batch[i, lane] = word_vectors[word, lane]
            for lane in range(width):
                context_batch[i, lane] = context_vectors[context, lane]
        for i in range(_BATCH_SIZE):
            prefetch_index = min(start + _BATCH_SIZE + i, len(pairs) - 1)
            for line_offset in range(0, np.int64(width), 16):
                prefetch(word_vectors, np.int64(pairs[prefetch_index, 0]) * np.int64(width) + line_offset)
            score0 = score1 = score2 = score3 = float32(0)
            for lane in range(width):
                score0 += word_batch[i, lane] * context_batch[0, lane]
                score1 += word_batch[i, lane] * context_batch[1, lane]
                score2 += word_batch[i, lane] * context_batch[2, lane]
                score3 += word_batch[i, lane] * context_batch[3, lane]
            errors[i, 0], errors[i, 1], errors[i, 2], errors[i, 3] = score0, score1, score2, score3
        for i in range(_BATCH_SIZE):
            for j in range(_BATCH_SIZE):
                score = min(max(errors[i, j], float32(-20)), float32(20))
                probability = float32(1) / (float32(1) + np.exp(-score))
                if i == j:
                    errors[i, j] = float32(1) - probability
                else:
                    errors[i, j] = -probability * negative_weights[pairs[start + j, 1]]
        for i in range(_BATCH_SIZE):
            prefetch_index = min(start + _BATCH_SIZE + i, len(pairs) - 1)
            for line_offset in range(0, np.int64(width), 16):
                prefetch(context_vectors, np.int64(pairs[prefetch_index, 1]) * np.int64(width) + line_offset)
            word, context = pairs[start + i, 0], pairs[start + i, 1]
            rate = learning_rate * rate_factors[word]
            _update_row(word_vectors, word, rate, context_batch, errors[i, 0], errors[i, 1], errors[i, 2], errors[i, 3])
            rate = learning_rate * rate_factors[context]
            _update_row(
                context_vectors, context, rate, word_batch, errors[0, i], errors[1, i], errors[2, i], errors[3, i]
            )


@njit_without_refcounts(fastmath=True, forceinline=True)
def _update_row(
    vectors: Array, row: int, rate: float, batch: Array, error0: float, error1: float, error2: float, error3: float
) -> None:
    step0, step1, step2, step3 = rate * error0, rate * error1, rate * error2, rate * error3
    for lane in range(uint64(batch.shape[1] // _LANE_COUNT * _LANE_COUNT)):
        vectors[row, lane] += (
            step0 * batch[0, lane] + step1 * batch[1, lane] + step2 * batch[2, lane] + step3 * batch[3, lane]
        )
