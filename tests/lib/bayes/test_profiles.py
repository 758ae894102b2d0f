import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer

from lexloom.bayes import profiles
from lexloom.errors import InputError
from tests.lib.bayes.helpers import (
    DOCUMENTS,
    ROW_BY_WORD,
    SLOT_OFFSETS,
    WORD_COUNTS,
    WORDS,
    clip_offset,
    train_bayes_space,
)


def compute_reference_scores(counts, ratios, context_counts):
    scores = context_counts / (context_counts + 250) * np.log(np.maximum(ratios, 1e-30))
    return np.where((counts >= 2) & (scores > 0.1), scores, 0)


@pytest.fixture(scope="module")
def expected_profiles():
    contexts = []
    for words in DOCUMENTS:
        chunk_count = -(-len(words) // 24)
        for index in range(chunk_count):
            contexts.append(words[len(words) * index // chunk_count : len(words) * (index + 1) // chunk_count])
    indicators = CountVectorizer(analyzer=list, vocabulary=WORDS, binary=True).transform(contexts)
    counts = (indicators.T @ indicators).toarray()
    context_counts = counts.diagonal()
    ratios = counts / counts.sum(axis=1, keepdims=True) / (context_counts / context_counts.sum())
    scores = compute_reference_scores(counts, ratios, context_counts)
    np.fill_diagonal(scores, 0)
    return scores


def test_presence_profiles_match_formula_on_scikit_learn_counts(space, expected_profiles):
    np.testing.assert_allclose(space.profiles().toarray(), expected_profiles, atol=1e-6)


def test_sense_is_product_of_profiles(space, expected_profiles):
    product = expected_profiles[ROW_BY_WORD["israeli"]] * expected_profiles[ROW_BY_WORD["palestinian"]]
    expected = {WORDS[row]: product[row] for row in np.flatnonzero(product)}
    assert dict(space.sense("Israeli", "palestinian", k=1000)) == pytest.approx(expected, rel=1e-5)


def test_positional_profiles_match_brute_force_counts(space):
    counts = np.zeros((300, 300, 20))
    for words in DOCUMENTS:
        for position, word in enumerate(words):
            for context_position in range(max(0, position - 20), min(len(words), position + 21)):
                context = words[context_position]
                if context_position != position and word in ROW_BY_WORD and context in ROW_BY_WORD:
                    slot = SLOT_OFFSETS.index(clip_offset(context_position - position))
                    counts[ROW_BY_WORD[word], ROW_BY_WORD[context], slot] += 1
    frequencies = space.frequencies[:, None]
    slot_widths = np.array([11, *[1] * 18, 11])
    ratios = counts / (frequencies[:, None] * slot_widths) / (frequencies / WORD_COUNTS.total())
    expected = compute_reference_scores(counts, ratios, frequencies)
    np.testing.assert_allclose(space.profiles(True).toarray(), expected.reshape(300, -1), atol=1e-6)


def test_incremental_pruning_retains_largest_entries(space, monkeypatch):
    monkeypatch.setattr(profiles, "_PRUNING_INTERVAL_CELLS", 10)
    unpruned = np.sort(space.profiles(True).toarray())
    pruned = np.sort(train_bayes_space(keep=5).profiles(True).toarray())
    np.testing.assert_array_equal(pruned[:, -5:], unpruned[:, -5:])
    assert not pruned[:, :-5].any()


def test_select_top_entries_breaks_ties_by_lower_column():
    assert profiles.select_top_entries(csr_array([[1.0, 2, 1, 1]]), 2).toarray().tolist() == [[1, 2, 0, 0]]


def test_training_rejects_threshold_that_empties_all_profiles():
    with pytest.raises(InputError, match="All profiles are empty with threshold=99"):
        train_bayes_space(threshold=99.0)
