"""Sparse binary codes for words. A code is represented by the indices of its set bits."""

from typing import Any

import numpy as np

from lexloom.arrays import Array, find_top_k_indices, normalize_rows
from lexloom.errors import InputError
from lexloom.spaces.words import WordSpace

_BATCH_WORDS = 256


def generate_random_codes(word_count: int, bit_count: int, bits_per_word: int, seed: int) -> Array:
    rng = np.random.default_rng(seed)
    return np.array([rng.choice(bit_count, bits_per_word, replace=False) for _ in range(word_count)])


def binarize_word_vectors(
    words: list[str], space: Any, bit_count: int, bits_per_word: int, seed: int
) -> tuple[list[str], Array]:
    """Return the words that are in `space`, and for each the indices of its largest random projections.

    Similar words get overlapping codes. Taking signs would set half of the bits, so a union of codes would saturate.
    """
    if not isinstance(space, WordSpace):
        raise InputError(f"Hypervectors require a space with word vectors, got a {type(space).__name__}.")
    covered_words = [word for word in words if word in space]
    if not covered_words:
        raise InputError("None of the words in the texts is in the vocabulary of the space for the hypervectors.")
    vectors = normalize_rows(space.vectors[[space.row(word) for word in covered_words]])
    vectors -= vectors.mean(axis=0)
    directions = np.random.default_rng(seed).standard_normal((vectors.shape[1], bit_count), np.float32)
    batches = np.array_split(vectors, 1 + len(vectors) // _BATCH_WORDS)
    return covered_words, np.concatenate([find_top_k_indices(batch @ directions, bits_per_word) for batch in batches])
