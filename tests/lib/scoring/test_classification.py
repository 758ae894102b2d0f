import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.stats import ortho_group
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from lexloom.arrays import normalize_rows
from lexloom.scoring import classification
from lexloom.scoring.classification import assign_folds, predict_out_of_fold


def generate_features(label_count=3, signal=1.0, document_count=150):
    rng = np.random.default_rng(0)
    labels = rng.permutation(document_count) % label_count
    return normalize_rows(signal * np.eye(12)[labels] + rng.normal(size=(document_count, 12)) / 2), labels


def test_folds_are_stratified():
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [5, 23, 72]))
    folds = assign_folds(labels)
    assert all(np.ptp(np.bincount(folds[labels == label], minlength=5)) <= 1 for label in range(3))


def test_group_stays_in_one_fold():
    groups = np.arange(60) // 3
    folds = assign_folds(np.arange(60) % 2, groups).reshape(20, 3)
    assert (np.ptp(folds, axis=1) == 0).all() and np.bincount(folds[:, 0]).tolist() == [4] * 5


def test_label_that_only_one_fold_has_is_not_predicted_there():
    groups = np.array([*range(25), *range(0, 25, 5)])
    labels = np.repeat([0, 1], [25, 5])
    assert (predict_out_of_fold(np.eye(2)[labels], labels, groups)[0][25:] == 0).all()


def test_probe_equals_scikit_learn_cross_validation():
    features, labels = generate_features()
    expected = cross_val_predict(
        LogisticRegression(alpha=0.1), features, labels, cv=PredefinedSplit(assign_folds(labels))
    )
    np.testing.assert_array_equal(predict_out_of_fold(csr_array(features), labels)[0], expected)


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_neighbors_equal_scikit_learn_without_tied_votes(convert, monkeypatch):
    monkeypatch.setattr(classification, "NEIGHBOR_COUNT", 9)
    features, labels = generate_features(label_count=2)
    classifier = KNeighborsClassifier(9, metric="cosine")
    expected = cross_val_predict(classifier, features, labels, cv=PredefinedSplit(assign_folds(labels)))
    np.testing.assert_array_equal(predict_out_of_fold(convert(features), labels)[1], expected)


def test_probe_is_invariant_to_rotation_and_to_a_narrow_cone():
    features, labels = generate_features()
    cone = np.hstack([features / 100, np.ones((len(labels), 1))]) @ ortho_group.rvs(13, random_state=0)
    agreement = predict_out_of_fold(features, labels)[0] == predict_out_of_fold(normalize_rows(cone), labels)[0]
    assert agreement.mean() > 0.98


def test_uninformative_features_score_at_chance():
    features, labels = generate_features(signal=0)
    assert all((predictions == labels).mean() < 0.45 for predictions in predict_out_of_fold(features, labels))


def test_zero_features_predict_the_majority_label():
    labels = np.repeat([0, 1], [5, 20])
    assert (predict_out_of_fold(np.zeros((25, 4)), labels)[0] == 1).all()


def test_texts_without_a_shared_term_predict_the_majority_label():
    labels = np.repeat([0, 1], [5, 20])
    assert (predict_out_of_fold(csr_array(np.eye(25)), labels)[0] == 1).all()
