"""Directions in a word space: its principal axes, and differences such as woman - man."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from lexloom.arrays import Array, compute_pearson, find_top_k_indices, fix_signs, normalize_rows
from lexloom.errors import InputError
from lexloom.spaces.words import WordSpace

_MAX_VOCABULARY = 30_000  # the most frequent words
_DEFAULT_BIAS_WORD_COUNT = 2000
_NEIGHBOR_COUNT = 20
_BATCH_ROW_COUNT = 512
_MAX_EXTREME_WORDS = 25  # at each end of an axis


class Axis(TypedDict):
    singular_value: float
    positive: list[str]  # the most extreme word first
    negative: list[str]


class Bias(TypedDict):
    direct: float  # the mean absolute cosine with the direction
    indirect: float | None  # the correlation of a word's original cosine with the mean of its neighbours'


def axes(space: WordSpace, count: int = 10, k: int = 10) -> list[Axis]:
    """Return the words at both ends of the leading singular vectors.

    A space trained by SVD stores the axes of its weighted counts. For any other space, they are computed from the
    L2-normalized vectors of the 30,000 most frequent words.

    Args:
        space: A space with word vectors.
        count: The maximum number of axes.
        k: The number of words at each end, capped at 25 and at half of the vocabulary.

    Returns:
        For each axis, its `singular_value` and its `positive` and `negative` words, the most extreme first.
    """
    singular_values = space.singular_values
    extreme_rows = space.singular_extreme_rows
    if not extreme_rows:
        unit_vectors = normalize_rows(space.vectors[:_MAX_VOCABULARY])
        eigenvalues, eigenvectors = np.linalg.eigh((unit_vectors.T @ unit_vectors).astype(np.float64))
        singular_values = np.sqrt(eigenvalues.clip(0))[::-1].tolist()
        leading_eigenvectors = eigenvectors[:, ::-1][:, :count].astype(np.float32)
        extreme_rows = find_extreme_rows(fix_signs(unit_vectors @ leading_eigenvectors))
    results = []
    for singular_value, rows in zip(singular_values[:count], extreme_rows, strict=False):
        words = [space.words[row] for row in rows]
        word_count = min(k, len(rows) // 2)
        results.append(
            Axis(singular_value=singular_value, positive=words[::-1][:word_count], negative=words[:word_count])
        )
    return results


def find_extreme_rows(columns: Array) -> list[list[int]]:
    """Return the row indices of each column's lowest and highest entries, equally many, by ascending value."""
    row_count = len(columns)
    extreme_count = min(_MAX_EXTREME_WORDS, row_count // 2)
    ranks = [*range(extreme_count), *range(row_count - extreme_count, row_count)]
    return [np.argsort(column)[ranks].tolist() for column in columns.T]


def direction(space: WordSpace, positive: str, negative: str) -> Array:
    """Return the unit vector (dim,) from the word `negative` to the word `positive`, both L2-normalized first.

    Raises:
        InputError: A word is not in the vocabulary, or both have the same normalized vector.
    """
    positive_vector, negative_vector = normalize_rows(space.vectors[[space.row(positive), space.row(negative)]])
    if np.allclose(positive_vector, negative_vector, atol=1e-6):
        raise InputError(f"{positive!r} and {negative!r} have the same vector, so they define no direction.")
    return normalize_rows(positive_vector - negative_vector)


def project(space: WordSpace, unit_direction: Array, words: Sequence[str]) -> list[tuple[str, float]]:
    """Return each of `words` with its cosine to `unit_direction` (dim,), by ascending cosine.

    Raises:
        InputError: A word is not in the vocabulary.
    """
    cosines = normalize_rows(space.vectors[[space.row(word) for word in words]]) @ unit_direction
    return sorted(zip(words, cosines.tolist(), strict=True), key=lambda pair: pair[1])


def without_direction(space: WordSpace, unit_direction: Array) -> WordSpace:
    """Return a copy of `space` with `unit_direction` (dim,) projected out of every vector (Bolukbasi et al. 2016).

    Raises:
        InputError: `space` is a subclass of WordSpace, whose vectors are derived from other parameters.
    """
    if type(space) is not WordSpace:
        raise InputError(
            "This space's vectors are derived from its matrices or profiles, so no direction can be removed from it."
        )
    vectors = space.vectors - np.outer(space.vectors @ unit_direction, unit_direction)
    return space.with_vectors(vectors, singular_values=[], singular_extreme_rows=[])


def bias(space: WordSpace, original: WordSpace, unit_direction: Array, words: Sequence[str] = ()) -> Bias:
    """Measure the bias of `space` along a direction of `original`.

    Removing a direction sets the direct bias to zero by construction. Words with a similar original bias remain
    neighbours, though (Gonen and Goldberg 2019), which the indirect bias measures.

    Args:
        space: The space to measure, such as the result of `without_direction`.
        original: The space before debiasing, with the same vocabulary. It may be `space` itself.
        unit_direction: A unit vector (dim,), such as the result of `direction`.
        words: The words to measure. The default is the 2,000 most frequent.

    Returns:
        `direct`, the mean absolute cosine with the direction, and `indirect`, the Pearson correlation between a word's
        cosine in `original` and the mean of that cosine over its 20 nearest neighbours in `space` (None if undefined).

    Raises:
        InputError: A word is not in the vocabulary.
    """
    rows = np.array([space.row(word) for word in words] or range(min(_DEFAULT_BIAS_WORD_COUNT, len(space.words))))
    queries = normalize_rows(space.vectors[rows])
    candidates = normalize_rows(space.vectors[:_MAX_VOCABULARY])
    neighbor_count = min(_NEIGHBOR_COUNT, len(candidates) - 1)
    neighbors = np.empty((len(rows), neighbor_count), np.intp)
    for batch in np.array_split(np.arange(len(rows)), 1 + len(rows) // _BATCH_ROW_COUNT):
        neighbors[batch] = find_top_k_indices(queries[batch] @ candidates.T, neighbor_count, rows[batch])
    original_cosines = normalize_rows(original.vectors) @ unit_direction
    return Bias(
        direct=float(np.abs(queries @ unit_direction).mean()),
        indirect=compute_pearson(original_cosines[rows], original_cosines[neighbors].mean(axis=1)),
    )
