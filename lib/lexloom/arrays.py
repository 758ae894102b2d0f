"""Array helpers that depend only on numpy."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def normalize_rows(matrix: Array) -> Array:
    """L2-normalize each row. All-zero rows stay zero."""
    norms = np.sqrt(np.einsum("...i,...i->...", matrix, matrix))[..., None]
    return matrix / np.where(norms > 0, norms, 1)


def truncate_vectors(vectors: Array, dim: int) -> Array:
    """Keep the first `dim` components of each row, and L2-normalize them."""
    return normalize_rows(vectors[:, :dim])


def fix_signs(columns: Array) -> Array:
    """Make each column's entry of largest magnitude positive, which resolves an eigenvector's sign ambiguity."""
    dominant_entries = columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])]
    return np.where(dominant_entries < 0, -columns, columns)


def compute_offsets(lengths: Any) -> Array:
    """Return the start offset of each consecutive segment, followed by the total length."""
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


def expand_ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of `range(start, start + length)` for each pair."""
    offsets = compute_offsets(lengths)
    indices = (starts - offsets[:-1]).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def iter_indices_by_position(offsets: Array) -> Iterator[Array]:
    """Yield the indices of all segments' first items, then of their second, and so on. The longest segment is first."""
    lengths = np.diff(offsets)
    starts = offsets[np.argsort(-lengths, kind="stable")]
    active_counts = len(lengths) - np.cumsum(np.bincount(lengths))
    return (starts[:count] + position for position, count in enumerate(active_counts[:-1].tolist()))


def load_memory_mapped(path: Path) -> Array:
    """Memory-map an .npy file as a read-only array."""
    return np.asarray(np.load(path, mmap_mode="r"))


def find_top_k_indices(scores: Array, k: int, excluded_columns: Array | None = None) -> Array:
    """Return the column indices (rows, k) of each row's `k` largest scores, unsorted and with arbitrary tie-breaking.

    `excluded_columns` has one column index for each row, typically the query itself. That entry of `scores` is set
    to -inf in place. An index past the last column excludes nothing.
    """
    if excluded_columns is not None:
        rows = np.flatnonzero(excluded_columns < scores.shape[1])
        scores[rows, excluded_columns[rows]] = -np.inf
    return np.array([np.argpartition(row, -k)[-k:].copy() for row in scores])


def argsort_top_k(scores: Array, k: int) -> Array:
    """Return the indices of the `k` largest of the 1-D `scores`, in descending order. Ties go to the lower index.

    Without NaN, this equals `np.argsort(-scores, kind="stable")[:k]`, but avoids the full sort.
    """
    if not 0 < k < len(scores):
        return np.argsort(-scores, kind="stable")[:k]
    # A sample's k-th largest score is a lower bound on the true one, and leaves few candidates to sort.
    sample = scores[::16] if len(scores) > 64 * k else scores
    candidates = np.flatnonzero(scores >= np.partition(sample, -k)[-k])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:k]]


def compute_mean_overlap(left: Array, right: Array) -> float:
    """Return the fraction of the entries of `left` that also occur in the same row of `right`."""
    return float((left[:, :, None] == right[:, None]).any(axis=2).mean())


def compute_pearson(left: Array, right: Array) -> float | None:
    """Return the Pearson correlation, or None if an input is constant or has fewer than two values."""
    if len(left) < 2 or np.ptp(left) == 0 or np.ptp(right) == 0:
        return None
    return float(np.corrcoef(left, right)[0, 1])
