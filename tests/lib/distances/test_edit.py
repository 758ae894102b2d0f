from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lexloom.distances import levenshtein_matrix, normalized_levenshtein_matrix

DOCUMENT_LISTS = st.lists(
    st.lists(st.sampled_from(["a", "ab", "b", "A"]), max_size=8).map(tuple), min_size=1, max_size=5
)


@cache
def count_edits(a, b):
    if not a or not b:
        return len(a) + len(b)
    return min(count_edits(a[1:], b) + 1, count_edits(a, b[1:]) + 1, count_edits(a[1:], b[1:]) + (a[0] != b[0]))


def join_words(documents):
    return [" \n".join(words) for words in documents]


@given(DOCUMENT_LISTS)
def test_distance_counts_word_edits(documents):
    texts = join_words(documents)
    expected = [[count_edits(a, b) for b in documents] for a in documents]
    assert levenshtein_matrix(texts).tolist() == expected
    assert levenshtein_matrix(texts[:1], texts).tolist() == expected[:1]


@given(DOCUMENT_LISTS)
def test_normalized_distance_divides_by_longer_length(documents):
    expected = [[count_edits(a, b) / max(1, len(a), len(b)) for b in documents] for a in documents]
    np.testing.assert_allclose(normalized_levenshtein_matrix(join_words(documents)), expected)
