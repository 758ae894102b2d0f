"""The count matrix: its units and its layout in bands of rows.

Two words `d` positions apart, `d <= window`, add 1/d to both of their cells. Cells are integers in
units of 1/lcm(1..window), so their sums depend on neither order nor partitioning. The matrix is
symmetric, and only cells with column <= row are stored.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.text.blocks import Vocabulary
from lexloom.utils.parallel_map import ParallelMap
from lexloom.utils.threads import map_threads

MAX_WINDOW = 20
_CELLS_PER_BAND = 1 << 24


@dataclass(frozen=True)
class Band:
    """Consecutive rows from `start`, in compressed sparse row form with sorted columns."""

    start: int
    offsets: Array  # int64
    columns: Array  # uint32
    values: Array

    @property
    def stop(self) -> int:
        return self.start + len(self.offsets) - 1

    @property
    def rows(self) -> Array:
        """The row of each cell."""
        return np.repeat(np.arange(self.start, self.stop, dtype=np.uint32), np.diff(self.offsets))

    def filter_by_min_count(self, min_count: int) -> Band:
        cells = np.flatnonzero(self.values >= min_count)
        return Band(self.start, cells.searchsorted(self.offsets), self.columns[cells], self.values[cells])


BandGroup = Mapping[int, Callable[[], Band]]  # the readers of consecutive bands, keyed by first row
BandMapFunction = Callable[[Iterable[Any]], Any]  # takes the prepared bands of one group
BandMapper = Callable[[BandMapFunction], Iterator[Any]]  # yields the function's result for each group, in order


@dataclass(frozen=True)
class Counts:
    """The full matrix, read one band at a time.

    `groups` must depend only on the counts, because they determine the order of floating-point sums.
    """

    vocabulary: Vocabulary
    window: int
    groups: Sequence[BandGroup]
    parallel_map: ParallelMap | None = None  # for a matrix that exceeds memory; each job then rereads its group

    def iter_bands(self) -> Iterator[Band]:
        return (read() for group in self.groups for read in group.values())

    def map_bands(self, prepare: Callable[[Band], Any]) -> BandMapper:
        """Return a function that maps over the prepared bands, one group at a time."""
        if self.parallel_map:
            return partial(self._map_in_jobs, self.parallel_map, prepare)
        prepared_groups = [list(prepare_bands(group, prepare)) for group in self.groups]
        return lambda function: map(function, prepared_groups)

    def _map_in_jobs(
        self, parallel_map: ParallelMap, prepare: Callable[[Band], Any], function: BandMapFunction
    ) -> Iterator[Any]:
        return iter(parallel_map(_map_group, (prepare, function), self.groups))


def _map_group(functions: tuple[Callable[[Band], Any], BandMapFunction], group: BandGroup) -> Any:
    prepare, function = functions
    return function(prepare_bands(group, prepare))


def prepare_bands(group: BandGroup, prepare: Callable[[Band], Any]) -> Iterator[Any]:
    return map_threads(lambda read: prepare(read()), group.values())


def compute_units_per_count(window: int) -> int:
    return math.lcm(*range(1, window + 1))


def compute_distance_weights(window: int) -> Array:
    """Return the weights in units. Entry d - 1 is the weight of a pair at distance d."""
    return compute_units_per_count(window) // np.arange(1, window + 1, dtype=np.int64)


def check_overflow(frequencies: Array, window: int) -> None:
    max_frequency = int(frequencies.max())
    if 2 * max_frequency * int(compute_distance_weights(window).sum()) >= 2**63:
        raise InputError(
            f"cooccurrence.window: {window} could overflow 64-bit counts, because the most frequent word occurs "
            f"{max_frequency:,} times. Use a smaller window."
        )


def compute_max_row_cells(frequencies: Array, window: int, columns_per_word: int = 1) -> Array:
    """Return an upper bound on the number of cells in each row."""
    return np.minimum(np.arange(1, len(frequencies) + 1) * columns_per_word, 2 * window * frequencies)


def plan_bands(frequencies: Array, window: int, columns_per_word: int = 1) -> list[range]:
    """Partition the rows into bands of similar size. The boundaries depend on the vocabulary, not on the counts."""
    band_indices = np.cumsum(compute_max_row_cells(frequencies, window, columns_per_word)) // _CELLS_PER_BAND
    boundaries = [0, *(np.flatnonzero(np.diff(band_indices)) + 1).tolist(), len(frequencies)]
    return [range(start, stop) for start, stop in pairwise(boundaries)]
