"""The hierarchy of units into which a text divides, from paragraphs down to code points."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import partial
from itertools import chain, pairwise

import numpy as np
import regex

from lexloom.arrays import Array
from lexloom.text.sentences import iter_delimited_spans, iter_sentence_spans
from lexloom.text.spans import Spans

_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n")
_LINE_END = re.compile(r"[\n\r\v\f\x85\u2028\u2029]\s*")
_CLAUSE_END = re.compile(r"[,;:،؛–—](?=\s)|[，、；：]")
_WORD = re.compile(r"\S+")
_GRAPHEME_CLUSTER = regex.compile(r"\X")
_CLUSTER_WINDOW_CHARACTERS = 256


class Unit(IntEnum):
    """A boundary between larger units is a better place to split a text."""

    CODE_POINT = 0
    GRAPHEME_CLUSTER = 1
    WORD = 2
    CLAUSE = 3
    LINE = 4  # below a sentence, since much text is hard-wrapped
    SENTENCE = 5
    PARAGRAPH = 6
    TEXT = 7


def split_spans(spans: Spans, unit: Unit) -> tuple[Spans, Array]:
    """Return the units of all spans, stripped of whitespace, and the number of units in each span.

    For a unit below `WORD`, the spans must contain no whitespace.
    """
    iter_units = _SPLITTERS[unit]
    offset_arrays = [np.empty(0, np.int64)]
    for batch in spans.iter_batches():
        offset_arrays += [np.fromiter(chain.from_iterable(iter_units(string)), np.int64) for string in batch]
    unit_counts = np.fromiter(map(len, offset_arrays[1:]), np.int64, len(spans)) // 2
    offsets = np.concatenate(offset_arrays).reshape(-1, 2)
    offsets += spans.starts.repeat(unit_counts)[:, None]
    return Spans(spans.texts, spans.text_indices.repeat(unit_counts), offsets[:, 0], offsets[:, 1]), unit_counts


def _iter_cluster_spans(word: str) -> Iterator[tuple[int, int]]:
    """Match in windows: `regex` scans back over a run of flags at each position, which is quadratic in its length."""
    start = 0
    while start < len(word):
        window_end = start + _CLUSTER_WINDOW_CHARACTERS
        clusters = _GRAPHEME_CLUSTER.findall(word[start:window_end])
        if window_end < len(word) and len(clusters) > 1:
            clusters.pop()  # it may continue in the next window
        for cluster in clusters:
            yield start, (start := start + len(cluster))


_SPLITTERS: dict[Unit, Callable[[str], Iterable[tuple[int, int]]]] = {
    Unit.CODE_POINT: lambda cluster: pairwise(range(len(cluster) + 1)),
    Unit.GRAPHEME_CLUSTER: _iter_cluster_spans,
    Unit.WORD: lambda clause: map(re.Match.span, _WORD.finditer(clause)),
    Unit.CLAUSE: partial(iter_delimited_spans, end_pattern=_CLAUSE_END),
    Unit.LINE: partial(iter_delimited_spans, end_pattern=_LINE_END),
    Unit.SENTENCE: iter_sentence_spans,
    Unit.PARAGRAPH: partial(iter_delimited_spans, end_pattern=_PARAGRAPH_END),
    Unit.TEXT: lambda text: [(len(text) - len(text.lstrip()), end)] if (end := len(text.rstrip())) else [],
}
