"""A stack of matrices whose rank differs between consecutive ranges of rows, which are called tiers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.mpo.matrices import Matrices
from lexloom.utils.devices import get_namespace
from lexloom.utils.threads import map_threads


class TierShape(NamedTuple):
    size: int  # the number of matrices
    rank: int


@dataclass(frozen=True)
class TieredMatrices:
    """Indexing gives `Matrices`, zero-padded to the highest rank among them. Dense matrices form a single tier."""

    tiers: tuple[Matrices, ...]

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __getitem__(self, rows: Any) -> Matrices:
        if len(self.tiers) == 1:
            return self.tiers[0][rows]
        rows = np.asarray(np.arange(len(self))[rows])
        if not rows.ndim:
            return self[rows[None]][0]
        groups = list(self._iter_groups(rows))
        rank = max((group.rank for _, group in groups), default=self.max_rank)
        g, h = np.zeros((2, len(rows), rank, self.dim), self.dtype)
        for indices, group in groups:
            g[indices, : group.rank], h[indices, : group.rank] = group.factors[0].mT, group.factors[1]
        return Matrices((g.mT, h))

    @property
    def dim(self) -> int:
        return self.tiers[0].dim

    @property
    def dtype(self) -> Any:
        return self.tiers[0].factors[0].dtype

    @property
    def is_dense(self) -> bool:
        return len(self.tiers[0].factors) == 1

    @property
    def max_rank(self) -> int:
        return max(tier.rank for tier in self.tiers)

    @property
    def shapes(self) -> tuple[TierShape, ...]:
        return tuple(TierShape(len(tier), tier.rank) for tier in self.tiers)

    @cached_property
    def factors(self) -> tuple[Array, ...]:
        """The factors of all matrices. With several tiers they are a zero-padded copy, which is much larger."""
        return self[:].factors

    @cached_property
    def blocks(self) -> list[Matrices]:
        """Consecutive views, each small enough for one task."""
        return [tier[rows] for tier in self.tiers for rows in tier.get_block_slices()]

    def to_dense(self) -> Array:
        return np.concatenate([tier.to_dense() for tier in self.tiers])

    def select(self, rows: Array | slice) -> TieredMatrices:
        """Return the matrices at the ascending `rows`, without padding."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            offsets = self._offsets[:-1].tolist()
            tiers = [
                tier[max(0, start - offset) : max(0, stop - offset)]
                for tier, offset in zip(self.tiers, offsets, strict=True)
            ]
        else:
            tiers = [group for _, group in self._iter_groups(rows)]
        return TieredMatrices(tuple(filter(len, tiers)) or (self.tiers[0][:0],))

    def map_tiers(self, function: Callable[[Matrices], Matrices]) -> TieredMatrices:
        return TieredMatrices(tuple(map(function, self.tiers)))

    def map_blocks[Result](self, function: Callable[[Matrices], Result]) -> Iterator[Result]:
        return self.map_block_indices(lambda index: function(self.blocks[index]))

    def map_block_indices[Result](self, function: Callable[[int], Result]) -> Iterator[Result]:
        """Apply `function` to each index into `blocks`, and yield the results in order.

        Only numpy gets a thread pool. torch loads its CUDA solvers on first use, which is not thread-safe.
        """
        indices = range(len(self.blocks))
        return (
            map_threads(function, indices) if get_namespace(self.tiers[0].factors[0]) is np else map(function, indices)
        )

    def multiply_left_right(self, left: Array | None = None, right: Array | None = None) -> TieredMatrices:
        return self.map_tiers(lambda tier: tier.multiply_left_right(left, right))

    def multiply_rows_left(self, rows: Array, left: Array) -> Array:
        """Return left[i]·f for the matrix f at each rows[i]."""
        if len(self.tiers) == 1:
            return self.tiers[0][rows].multiply_left(left)
        products = np.empty(left.shape, self.dtype)
        for indices, group in self._iter_groups(rows):
            products[indices] = group.multiply_left(left[indices])
        return products

    def multiply_bigrams(self, first_rows: Array, second_rows: Array) -> Array:
        """Return h(a)·g(b) for each pair, zero-padded to the highest rank. A dense matrix is a g whose h is I."""
        if self.is_dense:
            return self.tiers[0].factors[0][second_rows]
        products = np.zeros((len(first_rows), self.max_rank, self.max_rank), self.dtype)
        for first_indices, first_tier, first_tier_rows in self.iter_tier_rows(first_rows):
            for indices, second_tier, second_tier_rows in self.iter_tier_rows(second_rows[first_indices]):
                h, g = first_tier.factors[1][first_tier_rows[indices]], second_tier.factors[0][second_tier_rows]
                products[first_indices[indices], : first_tier.rank, : second_tier.rank] = h @ g
        return products

    def scale_by(self, scalars: Array) -> TieredMatrices:
        ranges = pairwise(self._offsets)
        return TieredMatrices(
            tuple(tier.scale_by(scalars[start:stop]) for tier, (start, stop) in zip(self.tiers, ranges, strict=True))
        )

    def compute_norms(self) -> Array:
        return np.concatenate([tier.compute_norms() for tier in self.tiers])

    def sum_matrices(self) -> Array:
        return reduce(np.add, self.map_blocks(Matrices.sum_matrices))

    def iter_tier_rows(self, rows: Array) -> Iterator[tuple[Array, Matrices, Array]]:
        """Yield, for each tier that `rows` touches, the indices into `rows`, the tier, and the rows within it."""
        tier_indices = self._offsets.searchsorted(rows, "right") - 1
        for tier_index in np.flatnonzero(np.bincount(tier_indices)):
            indices = np.flatnonzero(tier_indices == tier_index)
            yield indices, self.tiers[tier_index], rows[indices] - self._offsets[tier_index]

    def _iter_groups(self, rows: Array) -> Iterator[tuple[Array, Matrices]]:
        return ((indices, tier[tier_rows]) for indices, tier, tier_rows in self.iter_tier_rows(rows))

    @cached_property
    def _offsets(self) -> Array:
        return compute_offsets(list(map(len, self.tiers)))
