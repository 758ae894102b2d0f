"""The logarithm of u·f(a₁)…f(aₙ)·v for chunks of text, and its gradient.

With f(a) = g(a)·h(a), the product is a chain of the small matrices h(a)·g(b), which depend on the bigram alone. So each
distinct bigram's matrix is computed once. Dense matrices form the chain themselves.

A forward pass gives the row vector l before each position, and a backward pass the column vector r after it. Both are
normalized at every step. The position adds lᵀrᵀ / (l·M·r) to the derivative of its matrix M.

That has a pole where the product is zero. With `smoothing` s, the position's term is instead the derivative of
½·ln(|l·M·r|² + s·‖l·M‖²), at constant l and r.
"""

from typing import Protocol

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.mpo.tables import FactorTables
from lexloom.text.blocks import TokenBlock
from lexloom.utils.devices import get_namespace

EPSILON = 1e-30  # prevents NaN where a product is zero
MAX_WORKSPACE_ELEMENTS = 1 << 29  # so that offsets fit in int32
_VECTOR_ELEMENTS_PER_RANK = 8  # four times the size of a position's two vectors, which limits those to 1 GB


class Kernel[Index](Protocol):
    def build_index(self, chunks: TokenBlock) -> Index:
        """Prepare non-empty chunks for any number of calls of `evaluate`."""

    def evaluate(self, index: Index, gradient: FactorTables | None) -> float:
        """Return the sum of the chunks' logarithms at the current weights, and add its gradient to `gradient`."""


def split_by_workspace(chunks: TokenBlock, weights: FactorTables) -> list[TokenBlock]:
    """Split a batch into parts whose bigram matrices and vectors have a bounded size."""
    if not len(chunks.tokens):
        return []
    is_padded = get_namespace(weights.array) is not np  # the torch kernel pads to the highest rank
    ranks = np.full_like(weights.ranks, weights.ranks.max()) if is_padded else weights.ranks
    word_elements = ranks * (_VECTOR_ELEMENTS_PER_RANK + (0 if weights.is_dense else ranks))
    chunk_ends = np.add.reduceat(word_elements[chunks.tokens], chunks.offsets[:-1]).cumsum()
    max_elements = MAX_WORKSPACE_ELEMENTS * (2 if is_padded else 1)  # so that a default batch is one part
    if chunk_ends[-1] < max_elements:
        return [chunks]
    part_indices = chunk_ends // max_elements
    return [chunks.select_documents(np.flatnonzero(part_indices == index)) for index in np.unique(part_indices)]


def insert_boundaries(chunks: TokenBlock, weights: FactorTables) -> tuple[Array, Array]:
    """Return the tokens with the boundary's id around each chunk, and the offset of each chunk's first bigram."""
    sequence = np.insert(chunks.tokens.astype(np.int32), chunks.offsets, len(weights.ranks) - 1)
    return sequence, compute_offsets(np.diff(chunks.offsets) + 1)
