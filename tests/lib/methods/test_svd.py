from collections import Counter

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from lexloom.arrays import normalize_rows
from lexloom.counts.cooccurrence import count_bands
from lexloom.counts.matrix import Counts
from lexloom.directions import axes
from lexloom.errors import InputError
from lexloom.methods import svd
from lexloom.text.blocks import Vocabulary
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import CountsInput
from tests.lib.counts.helpers import encode_documents
from tests.support import compute_reference_counts, load_news_documents, tokenize_reference

WEIGHTINGS = ["sqrt", "ppmi", "log"]
WINDOW = 5
DIM = 20


def build_counts(documents, vocabulary_size=10):
    """Return the counts in two bands, and as a dense reference matrix."""
    words, cells = compute_reference_counts(documents, vocabulary_size, WINDOW)
    word_ids = {word: index for index, word in enumerate(words)}
    dense = np.zeros((len(words), len(words)))
    for (word, context), count in cells.items():
        dense[word_ids[word], word_ids[context]] = count

    frequencies = Counter(word for document in documents for word in document)
    vocabulary = Vocabulary(words, np.array([frequencies[word] for word in words]))
    boundary = len(words) // 3
    bands = count_bands([encode_documents(documents, words)], [range(boundary), range(boundary, len(words))], WINDOW)
    groups = [{band.start: lambda band=band: band} for band in bands]
    return Counts(vocabulary, WINDOW, groups), dense


def train_space(counts, **settings):
    return svd.train(svd.Settings(**settings), CountsInput(counts, Tokenizer()))


def apply_reference_weighting(dense, weighting):
    row_sums = dense.sum(axis=1)
    if weighting == "log":
        return np.log1p(dense)
    if weighting == "sqrt":
        return np.sqrt(dense / np.sqrt(np.outer(row_sums, row_sums)))
    return np.log(np.maximum(dense / np.outer(row_sums, row_sums**0.75 / (row_sums**0.75).sum()), 1))


@pytest.fixture(scope="module")
def news_counts():
    return build_counts([tokenize_reference(text) for text in load_news_documents()], vocabulary_size=1200)


@pytest.fixture(scope="module", params=WEIGHTINGS)
def space_and_reference(request, news_counts):
    """An unrefined space, and the dense SVD of the same weighted matrix."""
    counts, dense = news_counts
    space = train_space(counts, dim=DIM, weighting=request.param, passes=0)
    return space, np.linalg.svd(apply_reference_weighting(dense, request.param))


@pytest.mark.slow
def test_singular_values_equal_dense_svd(space_and_reference):
    space, reference = space_and_reference
    np.testing.assert_allclose(space.singular_values, reference.S[:DIM], rtol=1e-3)


@pytest.mark.slow
def test_extreme_words_of_axis_equal_dense_svd(space_and_reference):
    space, reference = space_and_reference
    _, axis = axes(space, count=2, k=3)
    sorted_words = [space.words[row] for row in np.argsort(reference.U[:, 1])]
    assert sorted([axis["positive"], axis["negative"]]) == sorted([sorted_words[:3], sorted_words[::-1][:3]])


@pytest.mark.slow
def test_similarities_equal_dense_svd(space_and_reference):
    space, reference = space_and_reference
    expected = normalize_rows(reference.U[:, :DIM] * reference.S[:DIM] ** 0.5)
    assert np.abs(space.vectors @ space.vectors.T - expected @ expected.T).mean() < 2e-3


@pytest.mark.slow
def test_vectors_do_not_depend_on_thread_count(news_counts, monkeypatch):
    counts, _ = news_counts
    results = []
    for thread_count in 1, 3:
        monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
        with threadpool_limits(thread_count):
            results.append(train_space(counts, dim=DIM).vectors)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_word_without_cooccurrences_has_zero_vector(weighting):
    counts, _ = build_counts([list("abcab"), list("bca"), ["isolated"]])
    space = train_space(counts, dim=4, weighting=weighting, power=0)
    assert np.isfinite(space.vectors).all()
    assert not space.vectors[space.row("isolated")].any()


def test_dim_above_vocabulary_size_is_rejected():
    counts, _ = build_counts([list("abc")])
    with pytest.raises(InputError, match="dim is 5, but the vocabulary has only 3 words"):
        train_space(counts, dim=5)


def test_corpus_without_cooccurrences_is_rejected():
    counts, _ = build_counts([["a"], ["b"], ["c"]])
    with pytest.raises(InputError, match="nothing to learn"):
        train_space(counts, dim=1)
