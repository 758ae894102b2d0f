"""Two scaled Hausdorff distances between matrices X and Y: the minimum, over α ≥ 0, of a distance from αX to Y."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numba import njit
from scipy.optimize import minimize_scalar

from lexloom.arrays import Array
from lexloom.numerics.tiled_matrix import TiledMatrix
from lexloom.utils.threads import map_threads

_ALPHA_GRID = np.concatenate([[0], np.geomspace(1 / 16, 16, 41)])  # multiples of the ratio of the matrices' scales
_REFINED_MINIMUM_COUNT = 2


@dataclass(frozen=True)
class ScaledDistance:
    distance: float  # in the units of Y
    alpha: float
    relative: float  # as a fraction of the distance at α = 0, so in [0, 1]
    curve: list[tuple[float, float]]  # (α, distance), sorted by α


def compute_scaled_entry_distance(
    x: Array | TiledMatrix, y: Array | TiledMatrix, ratio: float | None = None
) -> ScaledDistance | None:
    """Return the exact minimum over α of max |αX - Y|, or None for a zero matrix. `ratio` is max Y / max X, if known.

    This is a cutting-plane method. Each entry bounds the convex objective from below by two lines. The next α
    minimizes the upper envelope of the lines that are tight at the previous αs, until the objective meets that bound.
    """
    x, y = TiledMatrix.from_matrix(x), TiledMatrix.from_matrix(y)
    if ratio is None:
        x_max, y_max = _find_max_entry(x), _find_max_entry(y)
        ratio = y_max / x_max if x_max else 0
    if not ratio:
        return None
    curve: dict[float, float] = {}
    active_entries = np.empty((0, 2, 2))
    alphas = ratio * _ALPHA_GRID
    while True:
        candidates = _find_extreme_entries_per_tile(x, y, alphas)
        deviations = (alphas[:, None] * candidates[..., 0] - candidates[..., 1]) * [1, -1]
        extreme_tile_indices = deviations.argmax(axis=0)[None, ..., None]
        extreme_entries = np.take_along_axis(candidates, extreme_tile_indices, 0)[0]
        active_entries = np.concatenate([active_entries, extreme_entries])
        curve |= dict(zip(alphas.tolist(), deviations.max(axis=(0, 2)).tolist(), strict=True))
        alpha, lower_bound = _minimize_envelope(active_entries.reshape(-1, 2))
        if min(curve.values()) <= lower_bound + 1e-12 * curve[0] or alpha in curve:
            return _summarize_curve(curve)
        alphas = np.array([alpha])


def compute_scaled_row_distance(x: Array, y: Array) -> ScaledDistance | None:
    """Return the minimum over α of the Hausdorff distance between the rows of αX and of Y, or None for a zero matrix.

    The objective is not convex. The lowest local minima on a grid are refined, so a narrow minimum can be missed.
    """
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    if not (x.any() and y.any()):
        return None
    x_squared_norms, y_squared_norms = np.einsum("ij,ij->i", x, x), np.einsum("ij,ij->i", y, y)
    compute_distance = partial(_compute_hausdorff_distance, x_squared_norms, y_squared_norms, x @ y.T)
    alphas = np.sqrt(y_squared_norms.sum() / x_squared_norms.sum()) * _ALPHA_GRID
    distances = np.array(list(map_threads(compute_distance, alphas)))
    curve = dict(zip(alphas.tolist(), distances.tolist(), strict=True))
    local_minima = 1 + np.flatnonzero((distances[1:-1] <= distances[:-2]) & (distances[1:-1] <= distances[2:]))
    for index in local_minima[np.argsort(distances[local_minima])][:_REFINED_MINIMUM_COUNT]:
        minimum = minimize_scalar(
            compute_distance, bounds=(alphas[index - 1], alphas[index + 1]), options={"xatol": 1e-6 * alphas[index]}
        )
        curve[float(minimum.x)] = float(minimum.fun)
    return _summarize_curve(curve)


def _find_max_entry(matrix: TiledMatrix) -> float:
    return max(tile_max for _, _, tile_max in matrix.map_tiles(lambda rows, columns, tile: tile.max()))


def _find_extreme_entries_per_tile(x: TiledMatrix, y: TiledMatrix, alphas: Array) -> Array:
    results = x.map_tiles(lambda rows, columns, x_tile, y_tile: _find_extreme_entries(x_tile, y_tile, alphas), y)
    return np.stack([entries for _, _, entries in results])


def _summarize_curve(curve: dict[float, float]) -> ScaledDistance:
    alpha = min(curve, key=curve.__getitem__)
    return ScaledDistance(curve[alpha], alpha, curve[alpha] / curve[0], sorted(curve.items()))


def _minimize_envelope(entries: Array) -> tuple[float, float]:
    """Return the α that minimizes max |αx - y| over a small set of entries (x, y), and that minimum.

    The minimum is at the intersection of an increasing line with a decreasing one.
    """
    x, y = np.unique(entries, axis=0).T
    slope_sums = np.add.outer(x, x)
    alphas = np.add.outer(y, y)[slope_sums > 0] / slope_sums[slope_sums > 0]
    envelope = np.abs(np.outer(alphas, x) - y).max(axis=1)
    return float(alphas[envelope.argmin()]), float(envelope.min())


@njit(cache=True, nogil=True, fastmath=True)
def _find_extreme_entries(x: Array, y: Array, alphas: Array) -> Array:
    """Return, for each α, the entry (x, y) with the largest αx - y and the one with the smallest: (alphas, 2, 2)."""
    entries = np.zeros((len(alphas), 2, 2))
    max_deviations = np.full((len(alphas), 2), -1e300)
    for row in range(len(x)):
        x_row, y_row = x[row].copy(), y[row].copy()
        for alpha_index, alpha in enumerate(alphas):
            upper, lower = max_deviations[alpha_index, 0], -max_deviations[alpha_index, 1]
            exceeding_count = 0
            for column in range(len(x_row)):  # counting vectorizes, and few rows contain a new extreme
                difference = alpha * x_row[column] - y_row[column]
                exceeding_count += (difference > upper) | (difference < lower)
            for column in range(len(x_row) if exceeding_count else 0):
                difference = alpha * x_row[column] - y_row[column]
                for sign_index, deviation in enumerate((difference, -difference)):
                    if deviation > max_deviations[alpha_index, sign_index]:
                        max_deviations[alpha_index, sign_index] = deviation
                        entries[alpha_index, sign_index, 0] = x_row[column]
                        entries[alpha_index, sign_index, 1] = y_row[column]
    return entries


@njit(cache=True, nogil=True, fastmath=True)
def _compute_hausdorff_distance(
    x_squared_norms: Array, y_squared_norms: Array, inner_products: Array, alpha: float
) -> float:
    # Every distance is squared until the return.
    y_to_x_distances = np.full(len(y_squared_norms), 1e300)
    max_x_to_y_distance = 0.0
    for row in range(len(x_squared_norms)):
        scaled_norm = alpha * alpha * x_squared_norms[row]
        closer_count = 0
        for column in range(len(y_squared_norms)):
            distance = scaled_norm + y_squared_norms[column] - 2 * alpha * inner_products[row, column]
            y_to_x_distances[column] = min(y_to_x_distances[column], distance)
            closer_count += distance <= max_x_to_y_distance
        if not closer_count:
            max_x_to_y_distance = (scaled_norm + y_squared_norms - 2 * alpha * inner_products[row]).min()
    return np.sqrt(max(max_x_to_y_distance, y_to_x_distances.max()))
