"""Regresses a smooth function of the two texts' lengths out of a distance matrix."""

import numpy as np

from lexloom.arrays import Array

_MAX_FITTED_PAIRS = 200_000
_TEXTS_PER_TERM = 8
_RESIDUAL_TOLERANCE = 1e-6  # relative to the standard deviation of the distances


def compute_length_residuals(distances: Array, lengths: Array) -> Array:
    """Return the residuals (n, n), or zeros if `lengths` explain all of the variance.

    The partial Mantel correlation removes two linear terms. Real effects of length are nonlinear, and their
    remainder in both matrices would be measured as agreement.
    """
    text_count = len(distances)
    linear_lengths = standardize_values(lengths)
    log_lengths = standardize_values(np.log1p(lengths - min(0, *lengths)))
    basis = np.column_stack(
        [np.ones(text_count), log_lengths, linear_lengths, log_lengths**2, log_lengths**3, log_lengths**4]
    )
    basis = basis[:, : 2 + text_count // _TEXTS_PER_TERM]

    rows, columns = _sample_pairs(text_count)
    row_basis, column_basis = basis[rows], basis[columns]
    left, right = np.triu_indices(basis.shape[1])
    product_terms = row_basis[:, left] * column_basis[:, right] + row_basis[:, right] * column_basis[:, left]
    difference_terms = [np.abs(values[rows] - values[columns]) for values in (linear_lengths, log_lengths)]
    design = np.column_stack([*difference_terms, product_terms])
    observed = distances[rows, columns]
    coefficients = np.linalg.lstsq(design, observed, rcond=1e-10)[0]
    if (observed - design @ coefficients).std() <= _RESIDUAL_TOLERANCE * observed.std():
        return np.zeros_like(distances)

    product_weights = np.zeros((basis.shape[1],) * 2)
    product_weights[left, right] = coefficients[2:]
    residuals = distances - basis @ (product_weights + product_weights.T) @ basis.T
    for coefficient, values in zip(coefficients[:2], (linear_lengths, log_lengths), strict=True):
        residuals -= coefficient * np.abs(np.subtract.outer(values, values))
    return residuals


def standardize_values(values: Array) -> Array:
    """Return the z-scores of `values`, or zeros if they are constant."""
    return (values - values.mean()) / (values.std() or 1)


def _sample_pairs(text_count: int) -> tuple[Array, Array]:
    """Return the rows and columns of all pairs of distinct texts, or of a sample if there are too many."""
    if text_count**2 <= 2 * _MAX_FITTED_PAIRS:
        rows, columns = np.triu_indices(text_count, 1)
    else:
        rows, columns = np.random.default_rng(0).integers(text_count, size=(2, _MAX_FITTED_PAIRS))
    is_off_diagonal = rows != columns
    return rows[is_off_diagonal], columns[is_off_diagonal]
