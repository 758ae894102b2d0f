"""Finds terms in a text by longest match.

A text is a sequence of pieces: its words, and each other character that is not a space. A term is such a sequence
too, so it never starts or ends inside a word.
"""

import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, NamedTuple

from lexloom.text.patterns import PATTERNS_BY_RULES

ATTACHED, AFTER_SPACE, TEXT_START = range(3)  # the gap before a piece
PUNCTUATION, SYMBOL, NUMBER, WORD = range(4)  # the kind of a piece; punctuation is ASCII
NO_TERM, INSIDE_TERM = -1, -2
_KINDS_BY_ASCII_CHARACTER = (
    dict.fromkeys(string.punctuation, PUNCTUATION)
    | dict.fromkeys(string.digits, NUMBER)
    | dict.fromkeys(string.ascii_letters, WORD)
)


class Pieces(NamedTuple):
    texts: list[str]  # normalized
    gaps: list[int]


def classify_piece(piece: str) -> int:
    if (kind := _KINDS_BY_ASCII_CHARACTER.get(piece[:1])) is not None:
        return kind
    if not PATTERNS_BY_RULES[2].word.match(piece):
        return SYMBOL
    return NUMBER if piece[0].isnumeric() else WORD


@dataclass(eq=False)
class TermTrie:
    """A trie over pieces. Node 0 is the root, and `edges` maps `node << 32 | piece id << 2 | gap` to a child."""

    tokens: list[str] = field(default_factory=list)  # of the terms; the first of equivalent spellings is retained
    piece_ids: dict[str, int] = field(default_factory=dict)
    edges: dict[int, int] = field(default_factory=dict)
    token_indices: list[int] = field(default_factory=lambda: [NO_TERM])  # of the term that ends at each node

    def add_term(self, token: str, pieces: Pieces) -> None:
        node = 0
        for piece, gap in zip(*pieces, strict=True):
            piece_id = self.piece_ids.setdefault(piece, len(self.piece_ids))
            node = self.edges.setdefault(node << 32 | piece_id << 2 | (gap if node else 0), len(self.token_indices))
            if node == len(self.token_indices):
                self.token_indices.append(NO_TERM)
        if node and token and self.token_indices[node] == NO_TERM:
            self.token_indices[node] = len(self.tokens)
            self.tokens.append(token)

    def look_up_pieces(self, pieces: Iterable[str]) -> list[int]:
        """Return the id of each piece, or -1 if no term contains it."""
        return list(map(self.piece_ids.get, pieces, repeat(-1)))

    def match(self, case_variants: Sequence[Sequence[str]], gaps: Sequence[int]) -> list[int]:
        """Return the result of `mark_terms`. `case_variants` has the same pieces in each case that may match."""
        marks = [NO_TERM] * len(gaps)
        piece_ids = list(map(self.look_up_pieces, case_variants))
        mark_terms(piece_ids, list(map(classify_piece, case_variants[0])), gaps, self.edges, self.token_indices, marks)
        return marks


def mark_terms(case_variants: Any, kinds: Any, gaps: Any, edges: Any, token_indices: Any, marks: Any) -> None:
    """Set `marks` to a term's token index at its first piece, and to INSIDE_TERM at its other pieces.

    It runs on lists, and compiled on arrays. Of two matches of equal length, the earlier case variant is selected.
    Punctuation at a term's edge must not touch a word: `.net` is not in `asp.net`, nor `u.s.` in `u.s.a`.
    """
    piece_count, stop = len(kinds), 0
    for start in range(piece_count):
        if start < stop:
            marks[start] = INSIDE_TERM
            continue
        if kinds[start] == PUNCTUATION and gaps[start] == ATTACHED and kinds[start - 1] >= NUMBER:
            continue
        for piece_ids in case_variants:
            node, index = 0, start
            while index < piece_count and piece_ids[index] >= 0:
                edge = node << 32 | piece_ids[index] << 2 | (gaps[index] if node else 0)
                if edge not in edges:
                    break
                node, index = edges[edge], index + 1
                touches_word = index < piece_count and gaps[index] == ATTACHED and kinds[index] == WORD
                if token_indices[node] >= 0 and index > stop and not (touches_word and kinds[index - 1] == PUNCTUATION):
                    marks[start], stop = token_indices[node], index
