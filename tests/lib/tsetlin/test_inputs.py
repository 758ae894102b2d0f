import random

import numpy as np
import pytest

from lexloom.methods.tsetlin_classifier import open_space
from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from tests.lib.bayes.helpers import DOCUMENTS, train_bayes_space
from tests.lib.tsetlin.helpers import (
    LABEL_WORDS,
    NOISE_WORDS,
    compute_accuracy,
    generate_labeled_texts,
    train_classifier,
)

TOKENS_INPUT = pytest.param("tokens", marks=pytest.mark.slow)
TEST_TEXTS, TEST_LABELS = generate_labeled_texts(100, seed=1)
NEWS_TEXTS = list(map(" ".join, DOCUMENTS))
NEWS_LABELS = [str("police" in words) for words in DOCUMENTS]


@pytest.fixture(scope="module", params=["words", "joint", "hypervectors", "windows", TOKENS_INPUT])
def classifier(request):
    return train_classifier(input=request.param)


@pytest.fixture(scope="module")
def reopened_classifier(classifier, tmp_path_factory):
    directory = tmp_path_factory.mktemp("classifier")
    classifier.save(directory)
    return open_space(directory)


@pytest.fixture(scope="module", params=[False, True])
def positions(request):
    return request.param


@pytest.fixture(scope="module")
def bayes_classifier(positions):
    spaces = {"profiles": train_bayes_space()}
    dataset = NEWS_TEXTS, NEWS_LABELS
    return train_classifier(dataset, spaces, input="bayes", space="profiles", positions=positions, held_out=0)


def test_classifier_generalizes_to_new_texts(classifier):
    assert compute_accuracy(classifier, TEST_TEXTS, TEST_LABELS) > 0.9


def test_description_reports_held_out_accuracy(classifier):
    assert classifier.describe()["scores"]["accuracy"]["value"] > 0.9


def test_round_trip_preserves_scores_and_explanations(classifier, reopened_classifier):
    assert np.array_equal(reopened_classifier.embed(TEST_TEXTS), classifier.embed(TEST_TEXTS))
    assert reopened_classifier.explain(TEST_TEXTS[0]) == classifier.explain(TEST_TEXTS[0])


def test_predict_returns_none_for_text_without_features(reopened_classifier):
    assert reopened_classifier.predict(["", "qqq zzz", "wave boat tide"]) == [None, None, "sea"]


@pytest.mark.parametrize("input_kind", ["words", "joint", "windows", TOKENS_INPUT])
def test_order_sensitive_input_distinguishes_word_order(input_kind):
    rng = random.Random(0)
    labels = rng.choices(["dog bites man", "man bites dog"], k=400)
    texts = [" ".join([*rng.sample(NOISE_WORDS, 8), label, *rng.sample(NOISE_WORDS, 8)]) for label in labels]
    overrides = {"window": 1} if input_kind == "joint" else {}
    classifier = train_classifier((texts[:300], labels[:300]), input=input_kind, **overrides)
    assert compute_accuracy(classifier, texts[300:], labels[300:]) > 0.9


def test_hypervectors_from_space_give_similar_words_equal_codes():
    noise = 1e-4 * np.random.default_rng(0).random((15, 3))
    vectors = (np.eye(3).repeat(5, axis=0) + noise).astype(np.float32)
    spaces = {"words": WordSpace(LABEL_WORDS, vectors, np.ones(15), Tokenizer())}
    [member] = train_classifier(spaces=spaces, input="hypervectors", space="words", bits=64).members
    codes = {word: set(code) for word, code in zip(member.encoder.words, member.encoder.codes, strict=True)}
    assert codes["wave"] == codes["gull"] != codes["cow"] == codes["hay"]


def test_saved_classifier_includes_its_bayes_space(bayes_classifier, tmp_path):
    bayes_classifier.save(tmp_path)
    assert compute_accuracy(open_space(tmp_path), NEWS_TEXTS, NEWS_LABELS) > 0.9


def test_bayes_feature_names_have_offsets_only_with_positions(bayes_classifier, positions):
    profile_features = [name for name in bayes_classifier.members[0].encoder.feature_names if name.startswith("~")]
    assert {"@" in name for name in profile_features} == {positions}
