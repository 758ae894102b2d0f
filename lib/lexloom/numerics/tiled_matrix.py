"""A symmetric matrix that is read one tile at a time. This module depends only on numpy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.utils.threads import map_threads

DEFAULT_TILE_SIZE = 1024

TileBounds = tuple[slice, slice]  # rows, columns


@dataclass(frozen=True)
class TiledMatrix:
    """A symmetric (size, size) matrix that loads only the tiles that an index needs. `np.asarray` loads them all."""

    size: int
    read_tile: Callable[[slice, slice], Array]  # returns the tile at one of `tile_bounds`
    tile_size: int = DEFAULT_TILE_SIZE

    @classmethod
    def from_matrix(cls, matrix: Array | TiledMatrix, tile_size: int = DEFAULT_TILE_SIZE) -> TiledMatrix:
        if isinstance(matrix, TiledMatrix):
            return matrix
        dense = np.asarray(matrix)
        if dense.ndim != 2 or dense.shape[0] != dense.shape[1]:
            raise InputError(f"Expected a square matrix, got shape {dense.shape}.")
        return cls(len(dense), lambda rows, columns: dense[rows, columns], tile_size)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    @property
    def tile_bounds(self) -> list[TileBounds]:
        return list_tile_bounds(self.size, self.tile_size)

    def map_tiles[Result](
        self, function: Callable[..., Result], *other_matrices: Self
    ) -> Iterator[tuple[slice, slice, Result]]:
        """Call `function(row_slice, column_slice, *tiles)` on threads, with a float64 tile of each matrix.

        Yield the two slices and the result, in the order of `tile_bounds`.
        """

        def process_tile(bounds: TileBounds) -> tuple[slice, slice, Result]:
            tiles = [np.asarray(matrix.read_tile(*bounds), np.float64) for matrix in (self, *other_matrices)]
            return *bounds, function(*bounds, *tiles)

        return map_threads(process_tile, self.tile_bounds)

    def read_entries(self, rows: Any, columns: Any) -> Array:
        """Return the submatrix at `rows` and `columns`, reading only the tiles that intersect it."""
        rows = np.atleast_1d(np.arange(self.size)[rows])
        columns = np.atleast_1d(np.arange(self.size)[columns])
        entries = np.empty((len(rows), len(columns)))
        for bounds in self.tile_bounds:
            tile = None
            for row_slice, column_slice in bounds, bounds[::-1]:  # the stored tile, then its transpose
                output_rows = np.flatnonzero((row_slice.start <= rows) & (rows < row_slice.stop))
                output_columns = np.flatnonzero((column_slice.start <= columns) & (columns < column_slice.stop))
                if not len(output_rows) or not len(output_columns):
                    continue
                if tile is None:
                    tile = self.read_tile(*bounds)
                oriented_tile = tile if row_slice == bounds[0] else tile.T
                tile_indices = np.ix_(rows[output_rows] - row_slice.start, columns[output_columns] - column_slice.start)
                entries[np.ix_(output_rows, output_columns)] = oriented_tile[tile_indices]
        return entries

    def select_submatrix(self, indices: Array) -> TiledMatrix:
        """Return a lazy view of the rows and columns at `indices`, which must be strictly ascending."""
        if len(indices) == self.size:
            return self

        def read_tile(row_slice: slice, column_slice: slice) -> Array:
            return self.read_entries(indices[row_slice], indices[column_slice])

        return TiledMatrix(len(indices), read_tile, self.tile_size)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        """Index each axis by an integer, a slice or a list. Two lists select their outer product, as `np.ix_` does."""
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        squeeze_index = tuple(0 if np.isscalar(axis_index) else slice(None) for axis_index in (rows, columns))
        return self.read_entries(rows, columns)[squeeze_index]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:], dtype)


def list_tile_bounds(size: int, tile_size: int) -> list[TileBounds]:
    """Return the bounds of the tiles on and above the diagonal, in row-major order."""
    slices = [slice(start, min(size, start + tile_size)) for start in range(0, size, tile_size)]
    return list(combinations_with_replacement(slices, 2))
