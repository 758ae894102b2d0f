"""Drift between two word spaces. Only words and cosines are compared, so the spaces need not be aligned."""

from typing import TypedDict

import numpy as np

from lexloom.arrays import Array, argsort_top_k, compute_mean_overlap, find_top_k_indices, normalize_rows
from lexloom.spaces.words import WordSpace

NEIGHBOR_COUNT = 10
_REPORTED_NEIGHBOR_COUNT = 5
_BATCH_ROW_COUNT = 512
_MIN_REPORTED_SHIFT = 1e-4


class WordShift(TypedDict):
    word: str
    shift: float  # the mean of the cosine lost to its old neighbours and the cosine gained with its new ones
    before: list[str]  # its nearest neighbours in the old space
    after: list[str]


class DriftReport(TypedDict):
    gained: int
    lost: int
    gained_words: list[str]  # the most frequent
    lost_words: list[str]
    kept: float  # the fraction of the old space's frequent words that are in the new vocabulary
    overlap: float | None  # the mean fraction of their ten nearest neighbours that those words retain
    shifted: list[WordShift]


def compute_drift(old: WordSpace, new: WordSpace, k: int = 20) -> DriftReport:
    """Compare the vocabularies and the nearest neighbours of two spaces. Each list has at most `k` words."""
    old_vocabulary, new_vocabulary = set(old.words), set(new.words)
    gained_words = [word for word in new.words if word not in old_vocabulary]
    lost_words = [word for word in old.words if word not in new_vocabulary]
    retained_words = [word for word in old.words[: old.frequent_word_count] if word in new_vocabulary]
    overlap, shifted = _compare_neighbors(retained_words, old, new, k) if len(retained_words) > 1 else (None, [])
    return DriftReport(
        gained=len(gained_words),
        lost=len(lost_words),
        gained_words=gained_words[:k],
        lost_words=lost_words[:k],
        kept=len(retained_words) / old.frequent_word_count,
        overlap=overlap,
        shifted=shifted,
    )


def _compare_neighbors(words: list[str], old: WordSpace, new: WordSpace, k: int) -> tuple[float, list[WordShift]]:
    """Return the mean overlap of the neighbours among `words`, and the `k` words with the largest shift."""
    old_vectors = normalize_rows(old.vectors[[old.row(word) for word in words]])
    new_vectors = normalize_rows(new.vectors[[new.row(word) for word in words]])
    neighbor_count = min(NEIGHBOR_COUNT, len(words) - 1)
    old_neighbors, new_neighbors = np.empty((2, len(words), neighbor_count), np.intp)
    shifts = np.zeros(len(words))
    rows = np.arange(len(words))
    for start in range(0, len(words), _BATCH_ROW_COUNT):
        batch = slice(start, start + _BATCH_ROW_COUNT)
        old_cosines = old_vectors[batch] @ old_vectors.T
        new_cosines = new_vectors[batch] @ new_vectors.T
        old_neighbors[batch] = _find_sorted_neighbors(old_cosines, rows[batch], neighbor_count)
        new_neighbors[batch] = _find_sorted_neighbors(new_cosines, rows[batch], neighbor_count)
        shifts[batch] += _compute_mean_difference(old_cosines, new_cosines, old_neighbors[batch]) / 2
        shifts[batch] += _compute_mean_difference(new_cosines, old_cosines, new_neighbors[batch]) / 2

    shifted = [
        WordShift(
            word=words[row],
            shift=shifts[row].item(),
            before=[words[neighbor] for neighbor in old_neighbors[row, :_REPORTED_NEIGHBOR_COUNT]],
            after=[words[neighbor] for neighbor in new_neighbors[row, :_REPORTED_NEIGHBOR_COUNT]],
        )
        for row in argsort_top_k(shifts, k).tolist()
        if shifts[row] > _MIN_REPORTED_SHIFT
    ]
    return compute_mean_overlap(old_neighbors, new_neighbors), shifted


def _find_sorted_neighbors(cosines: Array, query_rows: Array, neighbor_count: int) -> Array:
    neighbors = find_top_k_indices(cosines, neighbor_count, query_rows)
    order = np.argsort(-np.take_along_axis(cosines, neighbors, 1), axis=1, kind="stable")
    return np.take_along_axis(neighbors, order, 1)


def _compute_mean_difference(left: Array, right: Array, columns: Array) -> Array:
    """Return the mean of `left - right` over each row's `columns`."""
    return (np.take_along_axis(left, columns, 1) - np.take_along_axis(right, columns, 1)).mean(axis=1)
