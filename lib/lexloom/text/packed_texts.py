"""Many texts in one UTF-8 buffer, which compiled code reads without a Python string for each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self, overload

import numpy as np

from lexloom.arrays import Array, compute_offsets


@dataclass(frozen=True, eq=False)
class PackedTexts(Sequence[str]):
    """Text i is `data[offsets[i]:offsets[i + 1]]`, as in an Arrow string array. `offsets[0]` need not be 0."""

    data: Array  # uint8, valid UTF-8
    offsets: Array  # int64

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        if isinstance(texts, cls):
            return texts
        encoded_texts = list(map(str.encode, texts))
        lengths = np.fromiter(map(len, encoded_texts), np.int64, len(encoded_texts))
        return cls(np.frombuffer(b"".join(encoded_texts), np.uint8), compute_offsets(lengths))

    @property
    def byte_count(self) -> int:
        return int(self.offsets[-1] - self.offsets[0])

    def to_bytes(self) -> bytes:
        """Return the texts, concatenated."""
        return self.data[self.offsets[0] : self.offsets[-1]].tobytes()

    def iter_batches(self, max_bytes: int) -> Iterator[PackedTexts]:
        """Yield consecutive slices of at most `max_bytes`, or of one text that is longer."""
        start = 0
        while start < len(self):
            stop = max(start + 1, int(self.offsets.searchsorted(self.offsets[start] + max_bytes, "right")) - 1)
            yield PackedTexts(self.data, self.offsets[start : stop + 1])
            start = stop

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[str]:
        buffer = self.data.data
        return (str(buffer[start:stop], "utf-8") for start, stop in pairwise(self.offsets.tolist()))

    @overload
    def __getitem__(self, index: int) -> str: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...

    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        rows = range(len(self))[index]
        if isinstance(rows, range):
            if rows.step == 1:
                return PackedTexts(self.data, self.offsets[rows.start : max(rows.start, rows.stop) + 1])
            return [self[row] for row in rows]
        return str(self.data.data[self.offsets[rows] : self.offsets[rows + 1]], "utf-8")


def count_characters(texts: Sequence[str]) -> int:
    """Return the total length of `texts`. For packed texts it is in bytes, which avoids decoding them."""
    return texts.byte_count if isinstance(texts, PackedTexts) else sum(map(len, texts))
