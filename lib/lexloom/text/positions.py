"""Relative positions in a text or a grid. Tokens form one flat sequence, with each item padded by unknown tokens."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from lexloom.arrays import Array

MAX_TOKEN_DISTANCE = 20  # the window radius in a text
MAX_SLOT_OFFSET = 10  # from this distance on, all positions in one direction map to the same slot


@dataclass(frozen=True)
class PositionSlots:
    """Maps the relative position of each neighbour of a token to a slot of the token's profile."""

    neighbor_offsets: Array  # from a token to each of its neighbours in the flat sequence, ascending
    slot_indices: Array  # the slot of each neighbour offset
    offsets: Array  # (slot_count, axes): each slot's relative position. Slot slot_count - 1 - s is the opposite of s.
    shifted_slots: Array  # [s, q] is the token's slot for the position in slot q of its neighbour in slot s, or -1

    @property
    def slot_count(self) -> int:
        return len(self.offsets)

    @classmethod
    def from_text_window(cls, use_positions: bool = True) -> Self:
        """Return the slots of a 1-D window. Without `use_positions`, all neighbours map to a single slot."""
        neighbor_offsets = np.delete(np.arange(-MAX_TOKEN_DISTANCE, MAX_TOKEN_DISTANCE + 1), MAX_TOKEN_DISTANCE)
        if not use_positions:
            return cls(neighbor_offsets, np.zeros_like(neighbor_offsets), np.zeros((1, 1), int), np.zeros((1, 1), int))
        slot_offsets = np.delete(np.arange(-MAX_SLOT_OFFSET, MAX_SLOT_OFFSET + 1), MAX_SLOT_OFFSET)

        def find_slots(offsets: Array) -> Array:
            return slot_offsets.searchsorted(offsets.clip(-MAX_SLOT_OFFSET, MAX_SLOT_OFFSET))

        # The two outermost slots have no exact offset, so shifting leaves them unchanged.
        is_outermost = abs(slot_offsets) == MAX_SLOT_OFFSET
        shifted_offsets = np.where(is_outermost, slot_offsets, slot_offsets[:, None] + slot_offsets)
        shifted_slots = np.where(shifted_offsets == 0, -1, find_slots(shifted_offsets))
        return cls(neighbor_offsets, find_slots(neighbor_offsets), slot_offsets[:, None], shifted_slots)

    @classmethod
    def from_grid_window(cls, radius: int, row_length: int) -> Self:
        """Return the slots of a square window, in a row-major grid with `row_length` columns."""
        offsets = [offset for offset in product(range(-radius, radius + 1), repeat=2) if offset != (0, 0)]
        slot_by_offset = {offset: slot for slot, offset in enumerate(offsets)}
        shifted_slots = [
            [slot_by_offset.get((row + row_shift, column + column_shift), -1) for row, column in offsets]
            for row_shift, column_shift in offsets
        ]
        slot_offsets = np.array(offsets)
        return cls(slot_offsets @ [row_length, 1], np.arange(len(offsets)), slot_offsets, np.array(shifted_slots))
