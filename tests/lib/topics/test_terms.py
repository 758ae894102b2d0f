import pytest
from sklearn.feature_extraction.text import TfidfTransformer

from tests.lib.topics.helpers import train_topic_space


def test_terms_are_stems_without_stop_words_or_numbers():
    documents = ["The boats sailed, don't they?", "a boat sails in 1999", "cows graze", "Cows grazing cows"]
    space = train_topic_space(documents, dim=2, stop_words=["Graze"])
    assert sorted(space.model.terms.keys) == ["boat", "cow", "sail"]


def test_tf_idf_matches_scikit_learn():
    space = train_topic_space(unit="sentence")
    terms = space.model.terms
    counts = terms.count_terms(space.sentences.block)
    assert abs(terms.compute_tf_idf(counts) - TfidfTransformer(sublinear_tf=True).fit_transform(counts)).max() < 0.01


@pytest.mark.parametrize(
    ("language", "text", "expected_stems"),
    [
        ("english", "O'Brien's boat won't, it's", ["boat", "o'brien"]),
        ("french", "c'est l'homme qu'il aime", ["aim", "homm"]),
    ],
)
def test_clitics_are_removed_before_stemming(language, text, expected_stems):
    assert sorted(train_topic_space([text] * 2, dim=2, language=language).model.terms.keys) == expected_stems
