"""Exact bottleneck distance between persistence diagrams."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from lexloom.arrays import Array, compute_offsets
from lexloom.distances.matching import fill_rows, pack_diagrams
from lexloom.errors import InputError
from lexloom.utils.threads import get_thread_count, map_threads

_PAIRS_PER_THREAD = 10_000  # below this, starting a thread costs more than it saves


def bottleneck_matrix(diagrams: Sequence[ArrayLike], others: Sequence[ArrayLike] | None = None) -> Array:
    """Compute the exact bottleneck distances between persistence diagrams.

    Bars with an infinite death are matched in order of birth. If two diagrams have different numbers of them, their
    distance is infinite.

    Args:
        diagrams: n diagrams, each an array of shape (bars, 2) with a birth and a death per row. A diagram may be empty.
        others: m diagrams for the columns. Defaults to `diagrams`.

    Returns:
        A float64 array of shape (n, m).

    Raises:
        InputError: A diagram has another shape, a birth is not finite, or a death is NaN or less than its birth.
    """
    all_diagrams = [_validate_diagram(diagram) for diagram in diagrams]
    row_count = len(all_diagrams)
    first_column = 0
    if others is not None:
        all_diagrams += [_validate_diagram(diagram) for diagram in others]
        first_column = row_count
    distances = np.zeros((row_count, len(all_diagrams) - first_column))
    if distances.size == 0:
        return distances

    bars = np.concatenate(all_diagrams)
    is_invalid = ~(np.isfinite(bars[:, 0]) & (bars[:, 1] >= bars[:, 0]))
    if is_invalid.any():
        raise InputError(f"A bar must have a finite birth and death >= birth, got {bars[is_invalid][0].tolist()}.")
    points, spans, common_births = pack_diagrams(bars, compute_offsets([len(diagram) for diagram in all_diagrams]))
    thread_count = min(get_thread_count(), 1 + distances.size // _PAIRS_PER_THREAD)

    def fill_interleaved_rows(first_row: int) -> None:  # interleaving balances a triangle across the threads
        fill_rows(distances, first_row, thread_count, first_column, points, spans, common_births)

    list(map_threads(fill_interleaved_rows, range(thread_count)))
    return distances


def _validate_diagram(diagram: ArrayLike) -> Array:
    bars = np.asarray(diagram, np.float64)
    if bars.size and (bars.ndim != 2 or bars.shape[1] != 2):
        raise InputError(f"A diagram must have shape (n, 2), got {bars.shape}.")
    return bars.reshape(-1, 2)
