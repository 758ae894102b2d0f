"""Word-level edit distance between texts."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from lexloom.arrays import Array
from lexloom.spaces import validate_texts
from lexloom.utils.threads import get_thread_count


def levenshtein_matrix(texts: Sequence[str], others: Sequence[str] | None = None) -> Array:
    """Compute the minimum number of word insertions, deletions and substitutions between texts.

    Args:
        texts: n texts, which are split into words at whitespace.
        others: m texts for the columns. Defaults to `texts`.

    Returns:
        A float64 array of shape (n, m).

    Raises:
        TypeError: An input is a single string, or contains an item that is not a string.
    """
    return _compute_edit_distances(texts, others, Levenshtein.distance)


def normalized_levenshtein_matrix(texts: Sequence[str], others: Sequence[str] | None = None) -> Array:
    """Compute the word-level edit distance between texts, divided by the word count of the longer text.

    Args:
        texts: n texts, which are split into words at whitespace.
        others: m texts for the columns. Defaults to `texts`.

    Returns:
        A float64 array of shape (n, m), with values in [0, 1].

    Raises:
        TypeError: An input is a single string, or contains an item that is not a string.
    """
    return _compute_edit_distances(texts, others, Levenshtein.normalized_distance)


def _compute_edit_distances(texts: Sequence[str], others: Sequence[str] | None, scorer: Any) -> Array:
    all_texts = chain(validate_texts(texts), () if others is None else validate_texts(others))
    documents = [text.split() for text in all_texts]
    # rapidfuzz uses a lookup table for ids below 256 and hashes the rest, so ids are assigned by frequency rank.
    frequencies = Counter(chain.from_iterable(documents))
    word_ids = {word: rank for rank, (word, _) in enumerate(frequencies.most_common())}
    id_sequences = [[word_ids[word] for word in words] for words in documents]
    row_sequences = id_sequences[: len(texts)]
    column_sequences = row_sequences if others is None else id_sequences[len(texts) :]
    return cdist(row_sequences, column_sequences, scorer=scorer, dtype=np.float64, workers=get_thread_count())
