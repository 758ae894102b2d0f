import bm25s
import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from lexloom.scoring import baselines
from lexloom.scoring.baselines import compute_tf_idf, count_terms, rank_by_bm25
from lexloom.scoring.retrieval import NO_DOCUMENT
from tests.support import load_news_documents


def list_terms(texts, language="english"):
    terms, counts = count_terms(texts, language)
    return [np.repeat(terms, row).tolist() for row in counts.toarray()]


@pytest.mark.parametrize(
    "text, language, expected",
    [
        ("The nurse's 3 running dogs", "english", ["nurs", "3", "run", "dog"]),
        ("Die Häuser", "german", ["haus"]),
        ("The dogs", "none", ["the", "dogs"]),
        ("北京大学", "english", list("北京大学")),
        ("Dogs在the北京, 北京 dog", "english", ["dog", "dog", *"在北京北京"]),
    ],
)
def test_terms_are_stems_without_stop_words(text, language, expected):
    assert list_terms([text], language) == [sorted(expected)]


@pytest.mark.parametrize("batch_values", [1, 100, 1000])
def test_bm25_ranks_as_bm25s(batch_values, monkeypatch):
    monkeypatch.setattr(baselines, "_SCORE_BATCH_VALUES", batch_values)
    texts = [*load_news_documents()[:39], "The"]
    queries = ["police fighting bushfires near Sydney", "fire, fires and the qqq minister", "Arafat"]
    index = bm25s.BM25(k1=1.5, b=0.75, method="lucene")
    index.index(list_terms(texts), show_progress=False)
    for ranking, terms in zip(rank_by_bm25(queries, texts, np.arange(40), "english"), list_terms(queries), strict=True):
        scores = index.get_scores(terms)
        expected = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
        assert ranking[ranking != NO_DOCUMENT].tolist() == expected.tolist()


@pytest.mark.parametrize("max_terms", [None, 200])
def test_tf_idf_equals_scikit_learn(max_terms):
    texts = load_news_documents()[:40]
    expected = TfidfVectorizer(analyzer=list, sublinear_tf=True, max_features=max_terms).fit_transform(
        list_terms(texts)
    )
    np.testing.assert_allclose(compute_tf_idf(texts, "english", max_terms).toarray(), expected.toarray())


def test_bm25_retrieves_a_document_with_several_texts_once():
    [ranking] = rank_by_bm25(["cat"], ["dog", "cat dog bird", "cat", "cat cat"], np.array([0, 1, 2, 2]), "english")
    assert ranking[:3].tolist() == [2, 1, NO_DOCUMENT]


@pytest.mark.parametrize("query, text", [("the", "cat"), ("dog", "cat"), ("cat", "the"), ("", "cat")])
def test_bm25_retrieves_nothing_without_a_shared_term(query, text):
    assert (rank_by_bm25([query], [text], np.arange(1), "english") == NO_DOCUMENT).all()


def test_tf_idf_of_inflected_forms_is_equal():
    vectors = compute_tf_idf(["the dogs barked", "a dog barking", "cats"], "english")
    np.testing.assert_allclose((vectors @ vectors.T).toarray()[0], [1, 1, 0])


def test_tf_idf_of_only_stop_words_is_zero():
    assert compute_tf_idf(["the", "a"], "english").nnz == 0
