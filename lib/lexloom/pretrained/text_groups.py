"""Splits batches of texts into groups, the unit that is tokenized, sorted by length and sent to the device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lexloom.arrays import compute_offsets
from lexloom.text.packed_texts import PackedTexts
from lexloom.utils.progress import report_progress

_CHARACTERS_PER_VECTOR = 64  # added to each text's length, which limits the memory for the vectors of short texts


@dataclass(frozen=True)
class TextGroup:
    texts: Sequence[str]
    start_fraction: float  # of the batch
    stop_fraction: float

    @property
    def is_last(self) -> bool:
        return self.stop_fraction == 1

    def report_progress(self, fraction: float) -> None:
        """Report the completed `fraction` of the group as a fraction of the batch."""
        report_progress(self.start_fraction + fraction * (self.stop_fraction - self.start_fraction))


def iter_text_groups(texts: Sequence[str], max_characters: int) -> Iterator[TextGroup]:
    """Yield groups of similar size, each within one text of `max_characters`. An empty batch is one empty group."""
    if not texts:
        yield TextGroup(texts, 0, 1)
        return
    lengths = np.diff(texts.offsets) if isinstance(texts, PackedTexts) else np.fromiter(map(len, texts), np.int64)
    offsets = compute_offsets(lengths + _CHARACTERS_PER_VECTOR)
    total = int(offsets[-1])
    group_count = -(-total // max_characters)
    bounds = offsets.searchsorted(np.arange(group_count + 1) * total // group_count)
    for start, stop in pairwise(dict.fromkeys(bounds.tolist())):
        yield TextGroup(_slice_texts(texts, start, stop), int(offsets[start]) / total, int(offsets[stop]) / total)


def _slice_texts(texts: Sequence[str], start: int, stop: int) -> Sequence[str]:
    if isinstance(texts, PackedTexts):
        return PackedTexts(texts.data, texts.offsets[start : stop + 1])
    return texts[start:stop]
