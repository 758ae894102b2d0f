"""Turns word vectors into rows whose sum is a good text vector, from the vocabulary's frequencies alone.

Frequent words are down-weighted, and what all texts share is removed by centering and whitening under the word
distribution, as in Arora et al. 2017 and Yokoi et al. 2024.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lexloom.arrays import Array, normalize_rows

_WEIGHT_PROBABILITY = 0.01  # a word's weight is ln(1 + this / its probability)
_MIN_SHRINKAGE = 0.1  # added to every eigenvalue, relative to their mean
_MIN_WORDS_PER_DIM = 4  # a smaller vocabulary cannot show which directions texts share
_ZIPF_OFFSET = 2.7
_MAX_STATISTICS_WORDS = 100_000  # the most frequent
_BATCH_ROW_COUNT = 8192


def estimate_probabilities(words: Sequence[str], frequencies: Array) -> Array:
    """Without frequencies, assume Zipf's law over the order of `words`, unless that order is alphabetical."""
    if not frequencies.any():
        is_alphabetical = np.mean([left.lower() <= right.lower() for left, right in pairwise(["", *words])]) > 0.9
        frequencies = np.ones(len(words)) if is_alphabetical else 1 / (np.arange(len(words)) + _ZIPF_OFFSET)
    frequencies = np.maximum(frequencies, frequencies[frequencies > 0].min())
    return (frequencies / frequencies.sum()).astype(np.float32)


def compute_word_weights(probabilities: Array) -> Array:
    return np.log1p(_WEIGHT_PROBABILITY / probabilities)


def whiten_words(vectors: Array, probabilities: Array) -> Array:
    """Return L2-normalized directions in the basis of `vectors`. An all-zero vector stays zero.

    Rotating `vectors` rotates the result alike.
    """
    frequent_rows = normalize_rows(vectors[:_MAX_STATISTICS_WORDS])
    row_probabilities = probabilities[: len(frequent_rows)] * frequent_rows.any(axis=1)
    if not row_probabilities.any():
        return normalize_rows(vectors)
    weights = compute_word_weights(probabilities[: len(frequent_rows)])
    shrinkage = (_MIN_WORDS_PER_DIM * vectors.shape[1] / len(frequent_rows)) ** 2
    mean = np.average(frequent_rows, axis=0, weights=row_probabilities * weights) / np.float32(1 + shrinkage)
    frequent_rows -= mean
    frequent_rows *= (weights * np.sqrt(row_probabilities))[:, None]
    whitening = compute_whitening(frequent_rows, _MIN_SHRINKAGE + shrinkage)
    directions = np.empty(vectors.shape, np.float32)
    for start in range(0, len(vectors), _BATCH_ROW_COUNT):
        batch = normalize_rows(vectors[start : start + _BATCH_ROW_COUNT])
        centered = (batch - mean) * batch.any(axis=1, keepdims=True)
        directions[start : start + len(batch)] = normalize_rows(centered @ whitening)
    return directions


def compute_whitening(rows: Array, shrinkage: float = _MIN_SHRINKAGE) -> Array:
    """Return the symmetric (ZCA) matrix that equalizes the second moments of `rows`, up to a common factor."""
    eigenvalues, eigenvectors = np.linalg.eigh((rows.T @ rows).astype(np.float64))
    scales = (eigenvalues.clip(0) / (eigenvalues.mean() or 1) + shrinkage) ** -0.5
    return ((eigenvectors * scales) @ eigenvectors.T).astype(np.float32)
