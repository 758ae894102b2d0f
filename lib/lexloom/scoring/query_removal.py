"""Removes a title or a question from the document that it has to retrieve."""

import re
from collections.abc import Iterator

from lexloom.text.tokenizer import Tokenizer, has_unsegmented_letter

_MIN_QUOTED_WORDS = 4  # a shorter title, such as "New York", is also the ordinary name of the document's subject
_MIN_QUOTED_CHARACTERS = 8  # the same, in a script without spaces
_TOKENIZER = Tokenizer(characters=True)
_WHITESPACE = re.compile(r"\s*")
_WORD_CHARACTER = re.compile(r"\w")


def remove_query(text: str, query: str) -> str:
    """Return `text` without the copies of `query`, ignoring case and the kind of whitespace.

    A query of four or more words, or eight characters of a script without spaces, is removed everywhere. A shorter
    one is removed where it starts the text or is a whole line, apart from punctuation and markup such as `# `.
    """
    words = _fold_case(query).split()
    is_short = len(words) < _MIN_QUOTED_WORDS and len(_TOKENIZER.split(query)) < _MIN_QUOTED_CHARACTERS
    parts: list[str] = []
    position, is_at_start = 0, True
    for start, stop in _iter_matches(_fold_case(text), words) if words else ():
        is_at_start = is_at_start and not _WORD_CHARACTER.search(text, position, start)
        line_start, line_stop = text.rfind("\n", 0, start) + 1, text.find("\n", stop)
        line_stop = len(text) if line_stop < 0 else line_stop
        if not _WORD_CHARACTER.search(text, line_start, start) and not _WORD_CHARACTER.search(text, stop, line_stop):
            start, stop = line_start, line_stop
        elif is_at_start:
            start, stop = position, stop + text.startswith((".", ":"), stop)
        elif is_short:
            continue
        parts.append(text[position:start])
        position = stop
    return "".join([*parts, text[position:]]).strip() if parts else text


def _fold_case(text: str) -> str:
    """Lowercase without moving any offset. Only İ has a longer lowercase form."""
    return text.replace("İ", "i").lower()


def _iter_matches(text: str, words: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the disjoint spans of `words` between word boundaries. Compiling a regex for each query is far slower."""
    start = text.find(words[0])
    while start >= 0:
        stop = start
        for word in words:
            stop = _WHITESPACE.match(text, stop).end()  # type: ignore[union-attr]
            if not text.startswith(word, stop):
                break
            stop += len(word)
        else:
            if not (_is_inside_word(text, start) or _is_inside_word(text, stop)):
                yield start, stop
                start = stop - 1
        start = text.find(words[0], start + 1)


def _is_inside_word(text: str, offset: int) -> bool:
    neighbors = text[offset - 1 : offset + 1] if offset else ""
    return len(_WORD_CHARACTER.findall(neighbors)) == 2 and not has_unsegmented_letter(neighbors)
