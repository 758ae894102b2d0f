import json

import numpy as np
import pytest

from lexloom.errors import InputError
from tests.lib.tsetlin.helpers import compute_accuracy, generate_labeled_texts, train_classifier

XOR_TEXTS = ["tea milk cup", "cup", "tea cup", "milk cup"]
XOR_LABELS = ["even", "even", "odd", "odd"]


@pytest.fixture(scope="module")
def xor_classifier():
    dataset = XOR_TEXTS * 50, XOR_LABELS * 50
    return train_classifier(dataset, window=0, literals="both", specificity=3, margin=20, held_out=0)


@pytest.fixture(scope="module")
def explanation():
    return train_classifier().explain("fillera barn fillerb")


def test_classifier_learns_xor(xor_classifier):
    assert xor_classifier.predict(XOR_TEXTS) == XOR_LABELS


def test_rules_for_xor_negate_exactly_one_operand(xor_classifier):
    rules = xor_classifier.rules("odd", 2)
    assert rules
    for rule in rules:
        assert {*rule["present"], *rule["absent"]} >= {"tea", "milk"}
        assert len(rule["absent"]) == 1


def test_ensemble_scores_are_sum_of_member_scores():
    texts, _ = generate_labeled_texts(20, seed=1)
    input_kinds = ["words", "hypervectors"]
    member_scores = [train_classifier(input=kind, seed=seed).embed(texts) for seed, kind in enumerate(input_kinds)]
    ensemble = train_classifier(members=[{"input": kind} for kind in input_kinds])
    np.testing.assert_allclose(ensemble.embed(texts), sum(member_scores), rtol=1e-5, atol=1e-6)


def test_explanation_ranks_discriminative_word_first(explanation):
    feature, contribution = explanation["evidence"][0]
    assert (explanation["label"], feature) == ("farm", "barn")
    assert contribution > 0


def test_explanation_lists_only_rules_that_fired(explanation):
    assert explanation["rules"]
    assert not any("barn" in rule["absent"] for rule in explanation["rules"])


def test_classifier_learns_minority_labels():
    texts, labels = generate_labeled_texts(900)
    rows = [row for row, label in enumerate(labels) if label == "sea" or row < 60]
    classifier = train_classifier(([texts[row] for row in rows], [labels[row] for row in rows]))
    assert compute_accuracy(classifier, *generate_labeled_texts(90, seed=1)) > 0.9


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (["a", "b"], [None, None], "No text has a label"),
        (["a", "b"], ["x", "x"], "two or more"),
        (["!", "?"], "xy", "no words"),
    ],
)
def test_training_rejects_degenerate_dataset(texts, labels, message):
    with pytest.raises(InputError, match=message):
        train_classifier((texts, labels))


def test_labels_are_normalized_and_missing_values_skipped():
    labels = [1.0, 0, 1, float("nan"), "", None, " 0 "] * 5
    texts, _ = generate_labeled_texts(len(labels))
    assert train_classifier((texts, labels)).labels == ["0", "1"]


def test_classifier_stores_its_tokenizer_in_format_2(xor_classifier, tmp_path):
    xor_classifier.save(tmp_path)
    assert json.loads((tmp_path / "space.json").read_text()) == {"format": 2}
    assert type(xor_classifier).open(tmp_path).tokenizer.rules == 2
