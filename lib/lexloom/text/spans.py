"""Arrays of character ranges in a batch of texts, and their token counts."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lexloom.arrays import Array

type TokenCounter = Callable[[Sequence[str]], Array]

_BATCH_CHARACTERS = 1 << 20
_SPAN_OVERHEAD_CHARACTERS = 32  # bounds the number of short strings in a batch


@dataclass(frozen=True, eq=False)
class Spans:
    """Span i is `texts[text_indices[i]][starts[i]:ends[i]]`."""

    texts: Sequence[str]
    text_indices: Array
    starts: Array
    ends: Array

    def __len__(self) -> int:
        return len(self.starts)

    def select(self, indices: Array | slice) -> Spans:
        return Spans(self.texts, self.text_indices[indices], self.starts[indices], self.ends[indices])

    def join(self, first_indices: Array, last_indices: Array) -> Spans:
        """Return the ranges from the start of each first span to the end of the corresponding last one."""
        return Spans(self.texts, self.text_indices[first_indices], self.starts[first_indices], self.ends[last_indices])

    def iter_batches(self) -> Iterator[list[str]]:
        """Yield the strings of the spans, in lists of bounded size."""
        batch_numbers = np.cumsum(self.ends - self.starts + _SPAN_OVERHEAD_CHARACTERS) // _BATCH_CHARACTERS
        first_indices = np.flatnonzero(np.diff(batch_numbers, prepend=-1)).tolist()
        texts = self.texts
        for first_index, stop_index in pairwise([*first_indices, len(self)]):
            batch = self.select(slice(first_index, stop_index))
            rows = zip(batch.text_indices.tolist(), batch.starts.tolist(), batch.ends.tolist(), strict=True)
            yield [texts[text_index][start:end] for text_index, start, end in rows]

    def count_tokens(self, counter: TokenCounter) -> Array:
        """Return the token count of each span on its own: the larger of those of its string and of its NFC form."""
        return np.concatenate([np.empty(0, np.int64), *(_count_batch(batch, counter) for batch in self.iter_batches())])


def _count_batch(strings: list[str], counter: TokenCounter) -> Array:
    distinct_strings = list(dict.fromkeys(strings))
    nfc_forms = [unicodedata.normalize("NFC", string) for string in distinct_strings]
    counts = np.array(counter(distinct_strings), np.int64)
    if nfc_forms != distinct_strings:
        indices = [index for index, string in enumerate(distinct_strings) if string != nfc_forms[index]]
        counts[indices] = np.maximum(counts[indices], counter([nfc_forms[index] for index in indices]))
    if len(distinct_strings) == len(strings):
        return counts
    count_by_string = dict(zip(distinct_strings, counts.tolist(), strict=True))
    return np.fromiter(map(count_by_string.__getitem__, strings), np.int64, len(strings))
