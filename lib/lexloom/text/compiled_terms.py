"""The compiled form of `lexloom.text.terms`."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit

from lexloom.arrays import Array
from lexloom.text.terms import NO_TERM, TermTrie, mark_terms

_mark_terms = njit(cache=True, nogil=True)(mark_terms)
_compiled_tries: WeakKeyDictionary[TermTrie, tuple[Any, Array]] = WeakKeyDictionary()


def match_terms(trie: TermTrie, case_variants: Sequence[list[str]], pieces: Array, kinds: Array, gaps: Array) -> Array:
    """Return what `TermTrie.match` would, for `pieces` that are indices into each of `case_variants`."""
    marks = np.full(len(pieces), NO_TERM, np.int32)
    if trie.tokens:
        if trie not in _compiled_tries:
            edges = _build_dictionary(np.fromiter(trie.edges, np.int64), np.fromiter(trie.edges.values(), np.int64))
            _compiled_tries[trie] = edges, np.array(trie.token_indices, np.int32)
        piece_ids = tuple(np.array(trie.look_up_pieces(variant), np.int32)[pieces] for variant in case_variants)
        _mark_terms(piece_ids, kinds, gaps, *_compiled_tries[trie], marks)
    return marks


@njit(cache=True, nogil=True)
def _build_dictionary(keys: Array, values: Array) -> Any:
    return {keys[index]: values[index] for index in range(len(keys))}
