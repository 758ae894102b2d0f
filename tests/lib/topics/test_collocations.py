import pytest
from nltk.collocations import BigramCollocationFinder, TrigramCollocationFinder
from nltk.metrics.association import BigramAssocMeasures, TrigramAssocMeasures

from lexloom.topics.collocations import collocations
from tests.support import load_news_documents, tokenize_reference

TEXTS = load_news_documents()[:30]
MEASURES = pytest.mark.parametrize("measure", ["pmi", "likelihood-ratio"])
WINDOWS = pytest.mark.parametrize(("size", "gap"), [(2, 0), (2, 3), (3, 0), (3, 1)])


@MEASURES
@WINDOWS
def test_collocation_scores_match_nltk(size, gap, measure):
    finder_class = BigramCollocationFinder if size == 2 else TrigramCollocationFinder
    padded_words = [word for text in TEXTS for word in [*tokenize_reference(text), *[None] * 5]]
    finder = finder_class.from_words(padded_words, size + gap)
    finder.apply_freq_filter(3)
    score_function = getattr(BigramAssocMeasures if size == 2 else TrigramAssocMeasures, measure.replace("-", "_"))
    expected = dict(finder.score_ngrams(score_function))
    assert dict(collocations(TEXTS, size=size, gap=gap, measure=measure)) == pytest.approx(expected, rel=1e-9, abs=1e-7)


@MEASURES
@WINDOWS
def test_collocations_are_sorted_by_descending_score(size, gap, measure):
    scores = [score for _, score in collocations(TEXTS, size=size, gap=gap, measure=measure)]
    assert len(scores) > 10
    assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("texts", [[], [""], ["one"], ["a b", "c"]])
def test_texts_shorter_than_ngram_have_no_collocations(texts):
    assert collocations(texts, size=3, gap=2) == []
