"""Splits text into sentences by punctuation."""

import re
from collections.abc import Iterator
from itertools import chain

# One pattern for each length: a lookbehind needs a fixed width, and each one is tried at every full stop.
_ABBREVIATIONS = r"[^\W\dI]", "Mr|Ms|Dr|St|Jr|Sr|Co|Mt|vs|ca", "Mrs|Inc|Ltd", "Corp|Prof"
_NOT_ABBREVIATION = "".join(rf"(?<!\b(?:{words})\.)" for words in _ABBREVIATIONS)
_NOT_NUMBER_SIGN = r"(?!(?<=\bNo\.)\s*\d)"
# A single line break does not end a sentence, since much text is hard-wrapped.
_SENTENCE_END = re.compile(
    rf"""[.!?…।؟。！？\n](?:(?<=\n)[^\S\n]*\n|(?<=[。！？])[」』”）]*|(?<!\n){_NOT_ABBREVIATION}{_NOT_NUMBER_SIGN}["'”’)\]]*(?=\s))"""
)
_STRIPPED_TEXT = re.compile(r"\S(?:.*\S)?", re.DOTALL)


def iter_sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and stop offset of each sentence, excluding surrounding whitespace."""
    return iter_delimited_spans(text, _SENTENCE_END)


def iter_delimited_spans(text: str, end_pattern: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    """Split `text` after each match of `end_pattern`, and yield the offsets of the non-blank parts, stripped."""
    start = 0
    for stop in chain(map(re.Match.end, end_pattern.finditer(text)), [len(text)]):
        if match := _STRIPPED_TEXT.search(text, start, stop):
            yield match.span()
        start = stop
