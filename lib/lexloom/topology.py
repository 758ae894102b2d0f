"""The shape of a point cloud: its principal components, and its Vietoris–Rips persistence diagrams."""

from dataclasses import dataclass

import numpy as np

from lexloom.arrays import Array, fix_signs
from lexloom.errors import InputError

MAX_LANDMARKS = 2000
_BATCH_ROW_COUNT = 4096


@dataclass(frozen=True)
class Diagrams:
    """The persistence diagrams of a point cloud. The infinite H0 bar is omitted, since every cloud has it."""

    h0: Array  # (bars, 2): the births and deaths of connected components
    h1: Array  # (bars, 2): those of loops
    point_count: int  # distinct points in the cloud
    covering_radius: float  # 0 if every point was used; the diagrams are within twice this of the exact ones


def principal_components(cloud: Array, count: int) -> tuple[Array, Array]:
    """Project a point cloud onto its leading principal components.

    Args:
        cloud: Finite numbers of shape (points, width).
        count: The number of components.

    Returns:
        The coordinates (points, count), and the cumulative fraction of explained variance (count,). Coordinates past
        the cloud's rank are zero. The fractions are NaN if the cloud has no variance.

    Raises:
        InputError: `cloud` is not 2-D and finite.
    """
    from scipy.linalg import eigh

    cloud = _validate_cloud(cloud)
    coordinates = np.zeros((len(cloud), count))
    if not len(cloud) or (cloud == cloud[0]).all():
        return coordinates, np.full(count, np.nan)

    centered = cloud - cloud.mean(axis=0, dtype=np.float64)
    is_wide = len(cloud) <= cloud.shape[1]  # then the points' Gram matrix is smaller than the covariance matrix
    gram = centered @ centered.T if is_wide else centered.T @ centered
    eigenvalues, eigenvectors = eigh(gram, subset_by_index=(max(0, len(gram) - count), len(gram) - 1))
    eigenvalues = np.where(eigenvalues > 1e-12 * eigenvalues[-1], eigenvalues, 0)[::-1]
    eigenvectors = eigenvectors[:, ::-1]
    projected = eigenvectors * np.sqrt(eigenvalues) if is_wide else centered @ eigenvectors * (eigenvalues > 0)
    coordinates[:, : len(eigenvalues)] = fix_signs(projected)
    cumulative_variances = np.cumsum(np.pad(eigenvalues, (0, count - len(eigenvalues))))
    return coordinates, np.minimum(1, cumulative_variances / np.trace(gram))


def rips_diagrams(cloud: Array, landmarks: int = 512) -> Diagrams:
    """Return the Vietoris–Rips persistence diagrams of a point cloud, under the Euclidean distance.

    Args:
        cloud: Finite numbers of shape (points, width). Duplicate points count once.
        landmarks: The maximum number of points to use, from 3 to 2,000. A larger cloud is reduced to this many by
            farthest-point sampling.

    Raises:
        InputError: `cloud` is not 2-D and finite, or `landmarks` is out of range.
    """
    from ripser import ripser  # slow to import

    cloud = _validate_cloud(cloud)
    if not 3 <= landmarks <= MAX_LANDMARKS:
        raise InputError(f"landmarks must be from 3 to {MAX_LANDMARKS:,}, got {landmarks}.")
    row_by_point = {point.tobytes(): row for row, point in enumerate(cloud)}
    points = cloud[list(row_by_point.values())]
    if len(points) < 2:
        return Diagrams(np.empty((0, 2)), np.empty((0, 2)), len(points), 0.0)
    landmark_rows, covering_radius = select_landmarks(points, landmarks)
    distances = _compute_distances(points[landmark_rows], points[landmark_rows])
    np.fill_diagonal(distances, 0)
    h0, h1 = ripser(distances, maxdim=1, distance_matrix=True)["dgms"]
    return Diagrams(h0[np.isfinite(h0[:, 1])], h1, len(points), covering_radius)


def select_landmarks(points: Array, landmark_count: int) -> tuple[Array, float]:
    """Select landmarks by farthest-point sampling. Return their row indices and their covering radius."""
    if len(points) <= landmark_count:
        return np.arange(len(points)), 0.0
    centered = (points - points.mean(axis=0)).astype(np.float32)
    squared_norms = np.einsum("ij,ij->i", centered, centered)
    min_squared_distances = np.full(len(points), np.inf, np.float32)
    landmark_rows = [int(squared_norms.argmax())]
    while len(landmark_rows) < landmark_count:
        last_row = landmark_rows[-1]
        squared_distances = squared_norms + squared_norms[last_row] - 2 * (centered @ centered[last_row])
        np.minimum(min_squared_distances, squared_distances, out=min_squared_distances)
        min_squared_distances[last_row] = -np.inf
        landmark_rows.append(int(min_squared_distances.argmax()))
    batches = np.array_split(points, -(-len(points) // _BATCH_ROW_COUNT))
    covering_radius = max(_compute_distances(batch, points[landmark_rows]).min(axis=1).max() for batch in batches)
    return np.array(landmark_rows), float(covering_radius)


def _validate_cloud(cloud: Array) -> Array:
    cloud = np.asarray(cloud)
    if cloud.ndim != 2 or not np.isfinite(cloud).all():
        raise InputError(f"cloud must be finite and have shape (points, width), got shape {cloud.shape}.")
    return cloud


def _compute_distances(left: Array, right: Array) -> Array:
    # Expanding the square needs only one matrix product. Centering and float64 make its cancellation negligible.
    center = right.mean(axis=0, dtype=np.float64)
    left, right = left - center, right - center
    squared_distances = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
    return np.sqrt(np.maximum(squared_distances, 0))
