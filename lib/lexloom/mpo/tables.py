"""The memory layout of matrices during training."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.mpo.matrices import Matrices
from lexloom.mpo.tiers import TieredMatrices, TierShape
from lexloom.utils.devices import convert_to_numpy, copy_to_device, get_namespace

_ROW_ALIGNMENT_BYTES = 256  # the width of a tile in the CPU kernels
_CACHE_LINE_BYTES = 64


@dataclass(frozen=True)
class FactorTables:
    """Matrices in one array or tensor of shape (factors, rows, width), which training updates in place.

    A word has `rank` consecutive rows: in the first table the columns of g, or of a dense f, and in the second the rows
    of h. Two tables have zero-padded rows, and a last row for the boundary, whose g is v and whose h is u.
    """

    array: Any
    dim: int
    shapes: tuple[TierShape, ...]

    @classmethod
    def from_matrices(cls, matrices: TieredMatrices) -> FactorTables:
        row_count = sum(size * rank for size, rank in matrices.shapes)
        width = compute_padded_width(matrices.dim, matrices.dtype)
        shape = (1, row_count, matrices.dim) if matrices.is_dense else (2, row_count + 1, width)
        tables = cls(_allocate_aligned_zeros(shape, matrices.dtype), matrices.dim, matrices.shapes)
        tables.array[:, row_count:, : matrices.dim] = matrices.dim**-0.5
        for target_tier, source_tier in zip(tables.matrices.tiers, matrices.tiers, strict=True):
            for target, source in zip(target_tier.factors, source_tier.factors, strict=True):
                target[...] = source
        return tables

    @property
    def is_dense(self) -> bool:
        return len(self.array) == 1

    @cached_property
    def ranks(self) -> Array:
        """The rank of each word, and 1 for the boundary, whose id follows the last word's."""
        sizes, ranks = zip(*self.shapes, strict=True)
        return np.append(np.repeat(ranks, sizes), 1)

    @cached_property
    def matrices(self) -> TieredMatrices:
        """A writable view, without the boundary."""
        tiers = []
        offsets = compute_offsets([size * rank for size, rank in self.shapes]).tolist()
        for start, (size, rank) in zip(offsets, self.shapes, strict=False):
            first, *rest = (
                table[start : start + size * rank].reshape(size, rank, -1)[..., : self.dim] for table in self.array
            )
            tiers.append(Matrices((first.mT, *rest)))
        return TieredMatrices(tuple(tiers))

    def create_zeros(self) -> FactorTables:
        namespace = get_namespace(self.array)
        if namespace is np:
            return replace(self, array=_allocate_aligned_zeros(self.array.shape, self.array.dtype))
        return replace(self, array=namespace.zeros_like(self.array))

    def copy_to_device(self, device: str | None) -> FactorTables:
        return replace(self, array=copy_to_device(self.array, device))

    def convert_to_numpy(self) -> FactorTables:
        return replace(self, array=convert_to_numpy(self.array))


def compute_padded_width(dim: int, dtype: np.dtype) -> int:
    return dim + -dim % (_ROW_ALIGNMENT_BYTES // dtype.itemsize)


def _allocate_aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """A SIMD load that crosses a cache line costs as much as two."""
    byte_count = int(np.prod(shape)) * dtype.itemsize
    buffer = np.zeros(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(shape)
