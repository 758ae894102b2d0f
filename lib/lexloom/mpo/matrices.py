"""A stack of square matrices, each stored dense or as the product of two low-rank factors."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from lexloom.arrays import Array
from lexloom.utils.devices import convert_like, get_namespace

_MAX_BLOCK_ELEMENTS = 1 << 17  # so that a block's temporaries fit in the CPU cache
_MAX_GPU_BLOCK_ELEMENTS = 1 << 26


def adjoint(stack: Array) -> Array:
    return stack.conj().mT


def compute_frobenius_products(first: Array, second: Array) -> Array:
    """Return the Frobenius product of each pair, with `first` conjugated."""
    return get_namespace(first).linalg.vecdot(first, second).sum(axis=-1)


@dataclass(frozen=True)
class Matrices:
    """A stack of n matrices f of size `dim`. Indexing selects matrices as it would rows of an array.

    `factors` is one array of shape (n, dim, dim), or g of shape (n, dim, rank) and h of shape (n, rank, dim), where
    f = g·h. The methods that training uses also accept torch tensors.
    """

    factors: tuple[Array, ...]

    def __len__(self) -> int:
        return len(self.factors[0])

    def __getitem__(self, rows: Any) -> Matrices:
        return Matrices(tuple(factor[rows] for factor in self.factors))

    @property
    def dim(self) -> int:
        return self.factors[0].shape[-2]

    @property
    def rank(self) -> int:
        return self.factors[0].shape[-1]

    def to_dense(self) -> Array:
        return reduce(operator.matmul, self.factors)

    def adjoint(self) -> Matrices:
        return Matrices(tuple(map(adjoint, reversed(self.factors))))

    def transpose(self) -> Matrices:
        return Matrices(tuple(factor.mT for factor in reversed(self.factors)))

    def scale_by(self, scalars: Array) -> Matrices:
        first, *rest = self.factors
        return Matrices((first * scalars[:, None, None].astype(first.dtype), *rest))

    def multiply_left(self, left: Array) -> Array:
        """Return left·f, where `left` is one matrix or a stack."""
        return reduce(operator.matmul, self.factors, left)

    def multiply_right(self, right: Array) -> Array:
        return reduce(lambda product, factor: factor @ product, reversed(self.factors), right)

    def multiply_left_right(self, left: Array | None = None, right: Array | None = None) -> Matrices:
        """Return left·f·right, with the same `left` and `right` for every f."""
        factors = list(self.factors)
        if right is not None:
            factors[-1] = multiply_stack(factors[-1], right)
        if left is not None:
            factors[0] = multiply_stack(factors[0].mT, left.T).mT
        return Matrices(tuple(factors))

    def backpropagate_to_factors(self, matrices: Matrices) -> tuple[Array, ...]:
        """Convert this gradient with respect to `matrices` into the gradient with respect to their factors."""
        if len(matrices.factors) == 1:
            return (self.to_dense(),)
        first, second = matrices.factors
        return self.multiply_right(adjoint(second)), self.multiply_left(adjoint(first))

    def compute_inner_products(self, other: Matrices) -> Array:
        """Return the Frobenius product with the corresponding matrix of `other`, or with its only matrix."""
        if len(self.factors) == 1:
            return compute_frobenius_products(self.factors[0], other.to_dense())
        return compute_frobenius_products(self.factors[1], other.multiply_left(adjoint(self.factors[0])))

    def compute_pairwise_inner_products(self, other: Matrices) -> Array:
        """Return all Frobenius products, with shape (len(self), len(other)). Both must be dense, or neither."""
        if len(self) == 1:  # multithreaded BLAS is slow for a product with one row
            return other.compute_inner_products(self).conj()[None]
        if len(self.factors) == 1:
            return np.tensordot(self.factors[0].conj(), other.factors[0], ([1, 2], [1, 2]))
        # <g·h, g′·h′> is the sum of the entrywise product of g*·g′ and conj(h)·h′ᵀ.
        (g, h), (other_g, other_h) = self.factors, other.factors
        left, right = np.tensordot(g.conj(), other_g, (1, 1)), np.tensordot(h.conj(), other_h, (2, 2))
        return np.einsum("manb,manb->mn", left, right)

    def compute_norms(self) -> Array:
        return np.concatenate(
            [np.sqrt(np.abs(self[rows].compute_inner_products(self[rows]))) for rows in self.get_block_slices()]
        )

    def compute_gram_matrices(self) -> Array:
        """Return f·f* for each matrix."""
        first, *rest = self.factors
        return (first @ (rest[0] @ adjoint(rest[0])) if rest else first) @ adjoint(first)

    def sum_gram_matrices(self) -> Array:
        """Return Σ f·f*."""
        return self.sum_outer_products(self)

    def sum_outer_products(self, other: Matrices) -> Array:
        """Return Σ f·g*, where g is the corresponding matrix of `other`, which must have the same rank."""
        first, second = self.factors[0], other.factors[0]
        if len(self.factors) > 1:
            first = first @ (self.factors[1] @ adjoint(other.factors[1]))
        return first.mT.reshape(-1, self.dim).T @ second.mT.reshape(-1, self.dim).conj()

    def sum_matrices(self) -> Array:
        first, *rest = self.factors
        return np.tensordot(first, rest[0], ([0, 2], [0, 1])) if rest else first.sum(axis=0)

    def svd(self) -> tuple[Array, Array, Array]:
        """Return U, σ and V* of each matrix. Factored matrices have `rank` singular values."""
        linalg = get_namespace(self.factors[0]).linalg
        if len(self.factors) == 1:
            return linalg.svd(self.factors[0])
        basis, triangular = linalg.qr(self.factors[0])
        left, singular_values, right = linalg.svd(triangular @ self.factors[1], full_matrices=False)
        return basis @ left, singular_values, right

    def to_orthonormal_rows(self) -> Matrices:
        """Return the same matrices, with orthonormal rows in each h and contiguous columns in each g."""
        if len(self.factors) == 1:
            return self
        basis, triangular = np.linalg.qr(self.factors[1].mT)
        return Matrices(((triangular @ self.factors[0].mT).mT, np.ascontiguousarray(basis.mT)))

    def truncate_rank(self, rank: int) -> Matrices:
        """Return the nearest matrices of at most `rank`."""
        if self.rank <= rank:
            return self
        left, singular_values, right = self.svd()
        return Matrices((left[:, :, :rank] * singular_values[:, None, :rank], right[:, :rank]))

    def get_block_slices(self) -> list[slice]:
        max_elements = _MAX_BLOCK_ELEMENTS if get_namespace(self.factors[0]) is np else _MAX_GPU_BLOCK_ELEMENTS
        block_size = max(1, max_elements // (len(self.factors) * self.dim * self.rank))
        return [slice(start, start + block_size) for start in range(0, max(1, len(self)), block_size)]


def multiply_stack(stack: Array, matrix: Array) -> Array:
    """Compute one large product, which is several times as fast as many small ones."""
    product = stack.reshape(-1, stack.shape[-1]) @ convert_like(matrix, stack)
    return product.reshape(*stack.shape[:-1], matrix.shape[1])
