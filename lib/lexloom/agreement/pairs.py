"""All statistics of one pair of distance matrices."""

from dataclasses import dataclass, field, replace

import numpy as np

from lexloom.agreement.cca import compute_held_out_cca
from lexloom.agreement.hausdorff import ScaledDistance, compute_scaled_entry_distance, compute_scaled_row_distance
from lexloom.agreement.length_residuals import compute_length_residuals
from lexloom.agreement.mantel import MantelResult, mantel
from lexloom.agreement.matrix_summary import MatrixSummary, compute_neighbor_count, summarize_matrix
from lexloom.agreement.sums import compute_pair_sums
from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.numerics.tiled_matrix import DEFAULT_TILE_SIZE, TiledMatrix
from lexloom.utils.threads import limit_library_threads

BOOTSTRAP_RESAMPLE_COUNT = 500
MIN_INFERENCE_TEXTS = 10  # for confidence intervals and partial correlations


@dataclass(frozen=True)
class Agreement:
    """The result of `compare`. A statistic is None if it is undefined: for a constant matrix, or too few texts.

    Attributes:
        mantel: Pearson's correlation over the pairs of texts.
        p_value: Its two-sided permutation p-value.
        low, high: The bounds of its 95% bootstrap interval.
        partial: The partial correlation, controlling linearly for the longer length and the length difference.
        partial_p_value: The permutation p-value of `beyond_length`.
        partial_low, partial_high: The bounds of the 95% bootstrap interval of `partial`.
        beyond_length: The partial correlation, controlling for polynomial effects of length too.
        cca, cca_second: The first two held-out canonical correlations of the MDS coordinates.
        cca_p_value: The one-sided permutation p-value of `cca`.
        cka: The unbiased centered kernel alignment.
        neighbor_overlap: The overlap of the k nearest neighbors, adjusted for chance.
        entry_distance, row_distance: The scaled Hausdorff distances.
        per_text_correlations: Shape (n,). `partial` over each text's row, or `mantel` if `partial` is None. NaN for
            a constant row.
        variates: Shape (n, 2). The first held-out canonical variates.
    """

    mantel: float | None = None
    p_value: float | None = None
    low: float | None = None
    high: float | None = None
    partial: float | None = None
    partial_p_value: float | None = None
    partial_low: float | None = None
    partial_high: float | None = None
    beyond_length: float | None = None
    cca: float | None = None
    cca_p_value: float | None = None
    cca_second: float | None = None
    cka: float | None = None
    neighbor_overlap: float | None = None
    entry_distance: ScaledDistance | None = field(default=None, repr=False)
    row_distance: ScaledDistance | None = field(default=None, repr=False)
    per_text_correlations: Array | None = field(default=None, repr=False)
    variates: Array | None = field(default=None, repr=False)


def compare(
    first: Array | TiledMatrix,
    second: Array | TiledMatrix,
    lengths: Array | None = None,
    *,
    permutations: int = 999,
    seed: int = 0,
) -> Agreement:
    """Compute all agreement statistics of two distance matrices.

    Args:
        first: A symmetric matrix of shape (n, n), with n ≥ 2.
        second: A symmetric matrix over the same texts.
        lengths: The length of each text, shape (n,). The partial correlations control for it.
        permutations: The number of permutations for each p-value.
        seed: The random seed of the permutations, the bootstrap and the cross-validation.

    Raises:
        InputError: A shape or tile size does not match, a matrix is not symmetric, a distance is negative, a distance
            or length is not finite, or `permutations` is below 1.
    """
    tile_sizes = [matrix.tile_size for matrix in (first, second) if isinstance(matrix, TiledMatrix)]
    tile_size = tile_sizes[0] if tile_sizes else DEFAULT_TILE_SIZE
    x, y = TiledMatrix.from_matrix(first, tile_size), TiledMatrix.from_matrix(second, tile_size)
    if (x.size, x.tile_size) != (y.size, y.tile_size):
        raise InputError(f"Expected two matrices of equal shape and tile size, got shapes {x.shape} and {y.shape}.")
    x_summary, y_summary = summarize_matrix(x, lengths, seed), summarize_matrix(y, lengths, seed)
    return compute_agreement(x, y, x_summary, y_summary, permutations=permutations, seed=seed)


def compute_agreement(
    x: TiledMatrix, y: TiledMatrix, x_summary: MatrixSummary, y_summary: MatrixSummary, *, permutations: int, seed: int
) -> Agreement:
    """Like `compare`, for matrices that were already summarized with the same lengths and seed."""
    if x_summary.is_constant or y_summary.is_constant:
        return Agreement()
    text_count = x.size
    rng = np.random.default_rng(seed)
    resample_counts = rng.multinomial(text_count, np.full(text_count, 1 / text_count), BOOTSTRAP_RESAMPLE_COUNT).T
    with limit_library_threads():
        sums = compute_pair_sums(x, y, x_summary, y_summary, resample_counts)
        cca = compute_held_out_cca(x_summary.points, y_summary.points, permutations=permutations, seed=seed)
    distance_moments, residual_moments = sums.per_text_moments
    resampled_distance_moments, resampled_residual_moments = sums.resampled_moments

    low, high = _compute_bootstrap_interval(resampled_distance_moments, resample_counts)
    test = mantel(x_summary.tested_distances, y_summary.tested_distances, permutations=permutations, seed=seed)
    agreement = Agreement(
        mantel=_compute_overall_correlation(distance_moments), p_value=test.p_value, low=low, high=high
    )

    partial = _compute_overall_correlation(residual_moments)
    if text_count >= MIN_INFERENCE_TEXTS and partial is not None:
        partial_low, partial_high = _compute_bootstrap_interval(resampled_residual_moments, resample_counts)
        residual_test = _test_length_residuals(x_summary, y_summary, permutations, seed)
        agreement = replace(
            agreement,
            partial=partial,
            partial_p_value=residual_test.p_value,
            partial_low=partial_low,
            partial_high=partial_high,
            beyond_length=residual_test.correlation,
        )
    if cca:
        agreement = replace(
            agreement,
            cca=cca.correlations[0],
            cca_p_value=cca.p_value,
            cca_second=cca.correlations[1] if len(cca.correlations) > 1 else None,
            variates=cca.variates,
        )

    chance_overlap = text_count * compute_neighbor_count(text_count) ** 2 / (text_count - 1)
    per_text_moments = distance_moments if agreement.partial is None else residual_moments
    return replace(
        agreement,
        cka=_compute_cosine(sums.kernel_products) if text_count > 3 else None,
        neighbor_overlap=_compute_cosine(sums.neighbor_products - chance_overlap, min_squared_norm=1e-4),
        entry_distance=compute_scaled_entry_distance(x, y, y_summary.distance_range[1] / x_summary.distance_range[1]),
        row_distance=compute_scaled_row_distance(x_summary.tested_distances, y_summary.tested_distances),
        per_text_correlations=_compute_correlations(per_text_moments, text_count - 1),
    )


def _test_length_residuals(
    x_summary: MatrixSummary, y_summary: MatrixSummary, permutations: int, seed: int
) -> MantelResult:
    lengths = x_summary.tested_lengths
    return mantel(
        compute_length_residuals(x_summary.tested_distances, lengths),
        compute_length_residuals(y_summary.tested_distances, lengths),
        permutations=permutations,
        seed=seed,
        stratify_by=lengths if np.ptp(lengths) else None,
    )


def _compute_correlations(moments: Array, pair_counts: Array | int) -> Array:
    """Return NaN where a variable is constant. The variables' variance over all pairs must be at most 1."""
    x, y, xx, yy, xy = moments / np.maximum(pair_counts, 1)
    variances = np.array([xx - x * x, yy - y * y])
    has_variance = (variances > 1e-14 + 1e-6 * np.array([xx, yy])).all(axis=0)
    return np.clip((xy - x * y) / np.sqrt(np.where(has_variance, variances.prod(axis=0), np.nan)), -1, 1)


def _compute_overall_correlation(per_text_moments: Array) -> float | None:
    text_count = per_text_moments.shape[1]
    correlation = _compute_correlations(per_text_moments.sum(axis=1), text_count * (text_count - 1))
    return None if np.isnan(correlation) else float(correlation)


def _compute_bootstrap_interval(resampled_moments: Array, resample_counts: Array) -> tuple[float | None, float | None]:
    text_count = len(resample_counts)
    # Pairs of copies of one text are excluded: their distance is 0 in both matrices, which would inflate agreement.
    pair_counts = text_count**2 - (resample_counts**2).sum(axis=0)
    correlations = _compute_correlations(resampled_moments, pair_counts)
    correlations = correlations[~np.isnan(correlations)]
    if text_count < MIN_INFERENCE_TEXTS or not len(correlations):
        return None, None
    low, high = np.quantile(correlations, [0.025, 0.975]).tolist()
    return low, high


def _compute_cosine(inner_products: Array, min_squared_norm: float = 1e-20) -> float | None:
    (xx, xy), (_, yy) = inner_products
    return float(np.clip(xy / np.sqrt(xx * yy), -1, 1)) if min(xx, yy) > min_squared_norm else None
