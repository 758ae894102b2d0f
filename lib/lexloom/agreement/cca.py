"""Canonical correlation analysis (Hotelling 1936), scored on held-out texts."""

from dataclasses import dataclass

import numpy as np

from lexloom.arrays import Array
from lexloom.utils.threads import map_threads

MIN_CCA_TEXTS = 20
_FOLD_COUNT = 5
_TEXTS_PER_AXIS = 20
_VALUES_PER_BATCH = 1 << 20


@dataclass(frozen=True)
class HeldOutCcaResult:
    correlations: list[float]  # of the first pair of variates, and of the second if it exists
    p_value: float  # of the first correlation, one-sided
    variates: Array  # (n, 2): each text's first variate for both inputs, from the fit that held it out


def compute_canonical_correlations(first: Array, second: Array) -> Array:
    """Return the in-sample canonical correlations of two arrays with one row per text.

    With as many columns as rows, all correlations are 1.
    """
    x = first - first.mean(axis=0)
    y = second - second.mean(axis=0)
    whitened_x = x @ _compute_whitening_matrix(x.T @ x)
    whitened_y = y @ _compute_whitening_matrix(y.T @ y)
    return np.minimum(1, np.linalg.svd(whitened_x.T @ whitened_y, compute_uv=False))


def compute_held_out_cca(first: Array, second: Array, *, permutations: int, seed: int) -> HeldOutCcaResult | None:
    """Cross-validate CCA on two arrays of MDS coordinates. Return None if there are too few texts or no nonzero axes.

    The number of axes that are used grows with the number of texts.
    """
    text_count = len(first)
    axis_count = max(2, text_count // _TEXTS_PER_AXIS)
    x, y = _drop_zero_columns(first[:, :axis_count]), _drop_zero_columns(second[:, :axis_count])
    if text_count < MIN_CCA_TEXTS or not (x.size and y.size):
        return None
    x, y = x / x.std(axis=0), y / y.std(axis=0)
    folds = np.array_split(np.random.default_rng(seed).permutation(text_count), _FOLD_COUNT)
    batch_size = max(1, _VALUES_PER_BATCH // y.size)

    def score_permutations(start: int) -> Array:
        rng = np.random.default_rng([seed, start])
        orders = [rng.permutation(text_count) for _ in range(start, min(permutations, start + batch_size))]
        batch_scores, _ = _cross_validate(x, y[np.array(orders)], folds)
        return batch_scores[:, 0]

    (scores,), (variates,) = _cross_validate(x, y[None], folds)
    null_scores = np.concatenate(list(map_threads(score_permutations, range(0, permutations, batch_size))))
    p_value = (1 + np.count_nonzero(null_scores >= scores[0] - 1e-12)) / (1 + permutations)
    return HeldOutCcaResult(np.clip(scores, -1, 1).tolist(), float(p_value), variates)


def _drop_zero_columns(points: Array) -> Array:
    return points[:, points.any(axis=0)]


def _cross_validate(x: Array, y_batch: Array, folds: list[Array]) -> tuple[Array, Array]:
    """Return the mean held-out correlations and the first variates of `x` (n, p) with each of `y_batch` (b, n, q)."""
    batch_size, x_width = len(y_batch), x.shape[1]
    component_count = min(2, x_width, y_batch.shape[2])
    joined = np.concatenate([np.broadcast_to(x, (batch_size, *x.shape)), y_batch], axis=2)
    test_sets = [joined[:, fold] for fold in folds]
    fold_sums = [test_set.sum(axis=1, keepdims=True) for test_set in test_sets]
    fold_products = [test_set.mT @ test_set for test_set in test_sets]
    scores = np.zeros((batch_size, component_count))
    variates = np.empty((batch_size, len(x), 2))
    for fold, test_set, test_sum, test_product in zip(folds, test_sets, fold_sums, fold_products, strict=True):
        training_count = len(x) - len(fold)
        mean = (sum(fold_sums) - test_sum) / training_count
        covariance = (sum(fold_products) - test_product) / training_count - mean.mT @ mean
        x_whitening = _compute_whitening_matrix(covariance[:, :x_width, :x_width])
        y_whitening = _compute_whitening_matrix(covariance[:, x_width:, x_width:])
        left, _, right = np.linalg.svd(x_whitening.mT @ covariance[:, :x_width, x_width:] @ y_whitening)
        centered = test_set - mean
        u = centered[..., :x_width] @ (x_whitening @ left[..., :component_count])
        v = centered[..., x_width:] @ (y_whitening @ right.mT[..., :component_count])
        variates[:, fold] = np.stack([u[..., 0], v[..., 0]], axis=-1)
        u, v = u - u.mean(axis=1, keepdims=True), v - v.mean(axis=1, keepdims=True)
        scores += (u * v).sum(axis=1) / np.maximum(np.sqrt((u * u).sum(axis=1) * (v * v).sum(axis=1)), 1e-9)
    return scores / len(folds), variates


def _compute_whitening_matrix(covariance: Array) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    is_nonzero = eigenvalues > np.maximum(1e-10 * eigenvalues[..., -1:], 1e-300)
    return eigenvectors * (is_nonzero / np.sqrt(np.where(is_nonzero, eigenvalues, 1)))[..., None, :]
