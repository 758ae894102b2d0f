"""The directions from which contrastive training starts.

Word vectors place related words close together, but search also has to tell them apart, and to know which passages
a rare word is about. Both take many gradient steps to learn, and a few matrix products to set directly.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array, normalize_rows
from lexloom.spaces.spelling import compute_word_hashes
from lexloom.spaces.token_table import compute_code_offsets, get_codes
from lexloom.spaces.weighting import compute_whitening
from lexloom.text.blocks import TokenBlock

_CODE_NORM = 2  # relative to the word's vector
_PREFIX_LENGTH = 5  # characters: words that share them are mostly forms of one word
_PROPAGATION_ROUNDS = 2


def initialize_directions(words: Sequence[str], directions: Array, weights: Array, passages: TokenBlock) -> Array:
    """Add to each unit row of `directions` a hash code, the words with its prefix, and the passages that contain it."""
    word_count, dim = directions.shape
    codes = get_codes(compute_code_offsets(compute_word_hashes(words)), dim) * np.float32(_CODE_NORM / dim**0.5)
    prefix_indices = np.unique([word[:_PREFIX_LENGTH] for word in words], return_inverse=True)[1]
    words_by_prefix = csr_array((weights**-2, (prefix_indices, np.arange(word_count))))  # frequent forms dominate

    def add_prefix_groups(rows: Array) -> Array:
        return normalize_rows(rows + normalize_rows(words_by_prefix @ rows)[prefix_indices])

    directions = add_prefix_groups(normalize_rows(directions + codes))
    shape = len(passages.offsets) - 1, word_count
    counts = csr_array((np.ones(len(passages.tokens), np.float32), passages.tokens, passages.offsets), shape, copy=True)
    counts.sum_duplicates()
    for _ in range(_PROPAGATION_ROUNDS):
        vectors = normalize_rows(counts @ (directions * weights[:, None]))
        vectors -= vectors.sum(axis=0) / np.float32(len(vectors) + 1)
        vectors = normalize_rows(vectors @ compute_whitening(vectors))
        directions = normalize_rows(directions + add_prefix_groups(normalize_rows(counts.T @ vectors)))
    return directions
