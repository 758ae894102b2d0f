import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexloom.counts import cooccurrence, matrix
from lexloom.counts.cooccurrence import sum_bands
from lexloom.counts.matrix import Band, plan_bands
from tests.lib.counts.helpers import count_cells, encode_documents
from tests.support import compute_reference_counts, load_news_documents, tokenize_reference


def test_unknown_word_occupies_a_position():
    cells = count_cells([["a", "?", "b", "c"], ["a"]], ["a", "b"], [range(2)], window=2)
    assert cells == {("a", "b"): 0.5, ("b", "a"): 0.5}


def test_pair_of_equal_words_counts_twice():
    cells = count_cells([["a", "?", "b", "b"], ["a"]], ["a", "b"], [range(2)], window=2)
    assert cells["b", "b"] == 2


@settings(max_examples=200)
@given(
    documents=st.lists(st.lists(st.sampled_from("abcdefghij"), max_size=30), min_size=1, max_size=8).filter(any),
    vocabulary_size=st.integers(1, 10),
    window=st.integers(1, matrix.MAX_WINDOW),
    partition_count=st.integers(1, 5),
)
def test_counts_equal_reference(documents, vocabulary_size, window, partition_count):
    vocabulary, expected = compute_reference_counts(documents, vocabulary_size, window)
    bands = [range(len(vocabulary) // 2), range(len(vocabulary) // 2, len(vocabulary))]
    assert count_cells(documents, vocabulary, bands, window, partition_count) == expected


@pytest.mark.slow
def test_news_counts_equal_reference_with_many_bands_and_merges(monkeypatch):
    monkeypatch.setattr(matrix, "_CELLS_PER_BAND", 50_000)
    monkeypatch.setattr(cooccurrence, "_CELLS_PER_MERGE", 5000)
    documents = [tokenize_reference(text) for text in load_news_documents()]
    vocabulary, expected = compute_reference_counts(documents, 6000, 5)
    frequencies = np.bincount(encode_documents(documents, vocabulary).tokens.clip(max=6000))[:6000]
    bands = plan_bands(frequencies, 5)
    assert len(bands) > 3
    assert count_cells(documents, vocabulary, bands, 5, partition_count=7) == expected


def test_sums_do_not_overflow_32_bits():
    band = Band(0, np.array([0, 1]), np.zeros(1, np.uint32), np.array([2**32 - 1], np.uint32))
    assert sum_bands([band] * 3).values.tolist() == [3 * (2**32 - 1)]
