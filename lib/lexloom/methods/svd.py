"""Word vectors from a truncated SVD of the weighted co-occurrence counts."""

from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from lexloom.alignment import PROCRUSTES_ALIGNER
from lexloom.arrays import Array, normalize_rows
from lexloom.directions import find_extreme_rows
from lexloom.errors import InputError
from lexloom.methods import Method
from lexloom.settings import Footprint, WordSpaceSettings
from lexloom.spaces.words import MAX_DIM, WordSpace
from lexloom.training_inputs import CountsInput
from lexloom.utils.progress import progress_range

if TYPE_CHECKING:
    from lexloom.counts.weighted import WeightFunction


class Settings(WordSpaceSettings):
    method: Literal["svd"] = "svd"
    dim: int = Field(300, ge=1, le=MAX_DIM)
    weighting: Literal["sqrt", "ppmi", "log"] = "sqrt"
    power: float = Field(0.5, ge=0, le=1)
    passes: int = Field(8, ge=0, le=1000)

    def check_vocabulary(self, word_count: int) -> None:
        if self.dim > word_count:
            raise InputError(f"dim is {self.dim}, but the vocabulary has only {word_count} words. Lower dim.")

    def estimate_footprint(self, word_count: int) -> Footprint:
        # Lanczos reaches its maximum basis size only at the tight tolerance. Refinement holds a sample of the pairs.
        floats_per_word = 9 * self.dim + 1000 if self.passes else 7 * max(self.dim, 160) + 300
        storage_bytes = 4 * self.dim * word_count + self.estimate_text_table_bytes(word_count, self.dim)
        return Footprint(4 * floats_per_word * word_count, storage_bytes)


def train(settings: Settings, data: CountsInput) -> WordSpace:
    """Return the rows of U·S^power, refined unless `passes` is 0, and L2-normalized."""
    from lexloom.counts.sgns_refinement import refine_vectors
    from lexloom.counts.weighted import WeightedMatrix, compute_row_sums, convert_units_to_counts
    from lexloom.numerics.lanczos import compute_truncated_svd

    vocabulary = data.counts.vocabulary
    word_count = len(vocabulary.words)
    settings.check_vocabulary(word_count)
    row_sums = compute_row_sums(data.counts.map_bands(partial(convert_units_to_counts, data.counts.window)), word_count)
    if not row_sums.any():
        raise InputError("No two vocabulary words co-occur within a window, so there is nothing to learn.")

    weight_function = _WEIGHTING_FACTORIES[settings.weighting](np.where(row_sums > 0, row_sums, 1))
    matrix = WeightedMatrix(data.counts, weight_function, symmetric=settings.weighting != "ppmi")
    # An SVD that only initializes the refinement need not be precise.
    svd_progress_fraction, tolerance = (0.3, 0.1) if settings.passes else (1, 0.01)
    with progress_range(0, svd_progress_fraction):
        left_vectors, singular_values = compute_truncated_svd(
            matrix.multiply_gram, word_count, settings.dim, tolerance=tolerance
        )
    # Components beyond the matrix's rank would be rounding noise.
    is_within_rank = singular_values > 1e-3 * singular_values[0]
    vectors = left_vectors * (is_within_rank * singular_values**settings.power).astype(np.float32)
    if settings.passes:
        divisors = np.where(is_within_rank, singular_values, 1).astype(np.float32)
        context_vectors = matrix.multiply_transposed(vectors / divisors)
        del matrix
        with progress_range(svd_progress_fraction, 1):
            vectors = refine_vectors(vectors, context_vectors, data.counts, row_sums, settings.passes)
    vectors[row_sums == 0] = 0  # words without any co-occurrence
    return WordSpace(
        vocabulary.words,
        normalize_rows(vectors),
        vocabulary.frequencies,
        data.tokenizer,
        singular_values.tolist(),
        find_extreme_rows(left_vectors),
    ).with_pooling(settings.pooling)


def _create_sqrt_weighting(row_sums: Array) -> WeightFunction:
    """Stratos, Collins and Hsu 2015: the square root stabilizes a count's variance, and the marginals whiten it."""
    scale = (row_sums**-0.25).astype(np.float32)
    return lambda counts, rows, columns: np.sqrt(counts) * scale[rows] * scale[columns]


def _create_ppmi_weighting(row_sums: Array) -> WeightFunction:
    """Levy, Goldberg and Dagan 2015: raising the context counts to 0.75 prevents rare contexts from dominating."""
    log_word_counts = np.log(row_sums).astype(np.float32)
    log_context_probabilities = np.log(row_sums**0.75 / (row_sums**0.75).sum()).astype(np.float32)

    def compute_ppmi(counts: Array, rows: Array, columns: Array) -> Array:
        return np.maximum(np.log(counts) - log_word_counts[rows] - log_context_probabilities[columns], 0)

    return compute_ppmi


def _create_log_weighting(row_sums: Array) -> WeightFunction:
    return lambda counts, rows, columns: np.log1p(counts)


_WEIGHTING_FACTORIES = {"sqrt": _create_sqrt_weighting, "ppmi": _create_ppmi_weighting, "log": _create_log_weighting}


METHOD = Method(Settings, CountsInput, train, WordSpace.open, aligner=PROCRUSTES_ALIGNER)
