"""Profiles and the transformer for two-dimensional grids of tokens, such as images and boards."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from lexloom.arrays import Array
from lexloom.bayes.profiles import PruningOptions, compute_positional_profiles
from lexloom.bayes.transformer import RefinementOptions, compute_representations
from lexloom.counts.context_counts import count_positions
from lexloom.counts.matrix import plan_bands
from lexloom.errors import InputError
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock
from lexloom.text.positions import PositionSlots

_MAX_VOCABULARY_SIZE = 100_000
_MAX_RADIUS = 10


@dataclass(frozen=True)
class GridProfiles:
    """Positional profiles of the tokens in grids. Create an instance with `fit`.

    Attributes:
        profiles: Shape (tokens, tokens * slots). Column c * slots + s of row t scores token c at `offsets[s]`
            from token t.
        reach: The window radius, in rows and columns.
    """

    profiles: csr_array
    reach: int

    @classmethod
    def fit(
        cls, grids: ArrayLike, reach: int = 2, *, min_count: int = 2, threshold: float = 0.1, keep: int = 1000
    ) -> Self:
        """Compute the profile of each token in `grids`.

        Args:
            grids: Token ids below 100,000, of shape (count, height, width). A negative id is an empty cell.
            reach: The window radius, from 1 to 10.
            min_count: The minimum co-occurrence count of a profile entry.
            threshold: The score that a profile entry must exceed.
            keep: The maximum number of entries per profile.

        Raises:
            InputError: A parameter is out of range, or `grids` has the wrong shape or dtype, or no tokens.
        """
        if not 1 <= reach <= _MAX_RADIUS or keep < 1:
            raise InputError(f"reach must be from 1 to {_MAX_RADIUS} and keep at least 1, got {reach} and {keep}.")
        token_grids = _validate_grids(grids)
        if (max_id := token_grids.max(initial=0)) >= _MAX_VOCABULARY_SIZE:
            raise InputError(
                f"Token ids in grids must be below {_MAX_VOCABULARY_SIZE:,}, got {max_id:,}. Number them from 0."
            )
        sequence, _, slots = _flatten_grids(token_grids, reach, _MAX_VOCABULARY_SIZE)
        frequencies = np.bincount(sequence[sequence != UNKNOWN_TOKEN_ID])
        if not len(frequencies):
            raise InputError("grids contains no tokens. A negative value is an empty cell.")
        block = TokenBlock(sequence, np.array([0, len(sequence)]))
        bands = plan_bands(frequencies, slots.slot_count, slots.slot_count)
        counts = count_positions([block], bands, slots)
        pruning = PruningOptions(min_count, threshold, keep)
        return cls(compute_positional_profiles(counts, frequencies, int(frequencies.sum()), slots, pruning), reach)

    @property
    def offsets(self) -> Array:
        """The row offset and column offset of each slot, of shape (slots, 2)."""
        return PositionSlots.from_grid_window(self.reach, 1).offsets

    def represent(
        self, grids: ArrayLike, *, relevance: float = 0.25, neighbors: int = 2, entries: int = 10
    ) -> csr_array:
        """Return a sparse row per grid: the sum of its refined profiles, followed by indicators of its tokens.

        Args:
            grids: Token ids of shape (count, height, width). A negative or out-of-vocabulary id is an empty cell.
            relevance: The score that a neighbor must exceed to refine a token's profile.
            neighbors: The maximum number of neighbors that refine a profile.
            entries: The number of entries retained in each refined profile.

        Returns:
            A matrix of shape (count, tokens * slots + tokens).

        Raises:
            InputError: `relevance` is negative, `entries` is below 1, or `grids` has the wrong shape or dtype.
        """
        if not relevance >= 0 or entries < 1:
            raise InputError(f"relevance must be at least 0 and entries at least 1, got {relevance} and {entries}.")
        sequence, grid_offsets, slots = _flatten_grids(_validate_grids(grids), self.reach, self.profiles.shape[0])
        options = RefinementOptions(relevance, neighbors, entries)
        return compute_representations(self.profiles, slots, options, sequence, grid_offsets)


def _validate_grids(grids: ArrayLike) -> Array:
    array = np.asarray(grids)
    if array.ndim != 3 or array.dtype.kind not in "biu":
        raise InputError(f"grids must be integers of shape (count, height, width), got {array.dtype} {array.shape}.")
    return array


def _flatten_grids(grids: Array, radius: int, vocabulary_size: int) -> tuple[Array, Array, PositionSlots]:
    """Return the padded grids as one token sequence, the offset of each grid in it, and the window's slots."""
    is_empty = (grids < 0) | (grids.astype(np.int64) >= vocabulary_size)
    cells = np.where(is_empty, UNKNOWN_TOKEN_ID, grids.astype(np.uint32))
    padded = np.pad(cells, ((0, 0), (radius, radius), (radius, radius)), constant_values=UNKNOWN_TOKEN_ID)
    grid_offsets = np.arange(len(padded) + 1) * padded.shape[1] * padded.shape[2]
    return padded.ravel(), grid_offsets, PositionSlots.from_grid_window(radius, padded.shape[2])
