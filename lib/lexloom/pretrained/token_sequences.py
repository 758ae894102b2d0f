"""Builds blocks of token ids with array operations, so that no step creates a Python object for each token."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from lexloom.arrays import Array, compute_offsets, expand_ranges
from lexloom.text.blocks import TokenBlock


@dataclass(frozen=True)
class Template:
    """The token ids before and after every text."""

    prefix: list[int]
    suffix: list[int]

    @property
    def token_count(self) -> int:
        return len(self.prefix) + len(self.suffix)


def pack_sequences(sequences: Sequence[list[int]]) -> TokenBlock:
    offsets = compute_offsets(list(map(len, sequences)))
    return TokenBlock(np.fromiter(chain.from_iterable(sequences), np.uint32, offsets[-1]), offsets)


def concatenate_ranges(source: Array, starts: Array, lengths: Array) -> TokenBlock:
    """Return a sequence for each row of `starts` and `lengths`: the concatenation of those ranges of `source`."""
    return TokenBlock(source[expand_ranges(starts.ravel(), lengths.ravel())], compute_offsets(lengths.sum(axis=1)))
