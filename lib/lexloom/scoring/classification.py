"""Predicts each document's label from the other folds, by a linear probe and by its nearest neighbours."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import issparse

from lexloom.arrays import Array, argsort_top_k
from lexloom.utils.threads import limit_library_threads, map_threads

FOLD_COUNT = 5
NEIGHBOR_COUNT = 10
# Two documents in different folds train each other's classifier, so their errors are correlated. Where that noise
# dominates, as near chance, the variance of a difference in accuracy is about twice that of independent documents.
VARIANCE_INFLATION = 2
_L2_PENALTY = 0.1  # for features whose total variance is 1
_MAX_ITERATIONS = 200
_SIMILARITY_BATCH_VALUES = 1 << 23


def assign_folds(labels: Array, groups: Array | None = None) -> Array:
    """Return each document's fold. Each label's groups go to the folds in turn, so their order should be random.

    A group stays in one fold, and counts under its first document's label. By default each document is a group.
    """
    _, first_indices, group_indices = np.unique(
        np.arange(len(labels)) if groups is None else groups, return_index=True, return_inverse=True
    )
    folds = np.empty(len(first_indices), np.int64)
    folds[np.argsort(labels[first_indices], kind="stable")] = np.arange(len(folds)) % FOLD_COUNT
    return folds[group_indices]


def predict_out_of_fold(features: Any, labels: Array, groups: Array | None = None) -> tuple[Array, Array]:
    """Return the labels that the linear probe predicts, and those that the nearest neighbours predict.

    Args:
        features: L2-normalized rows (documents, dim), dense or CSR.
        labels: (documents,): indices from 0. Each must occur in at least FOLD_COUNT groups.
        groups: (documents,): documents with equal values never train each other's classifier.
    """
    from sklearn.exceptions import ConvergenceWarning

    if issparse(features):  # a term of one document cannot help to classify another
        is_shared = np.bincount(features.indices, minlength=features.shape[1]) > 1
        features = (features[:, is_shared] if is_shared.any() else features).astype(np.float32)
    folds = assign_folds(labels, groups)
    predictions = np.empty((2, len(labels)), np.int64)

    def predict_fold(fold: int) -> None:
        is_held_out = folds == fold
        split = features[~is_held_out], labels[~is_held_out], features[is_held_out]
        predictions[:, is_held_out] = _predict_linear(*split), _predict_by_neighbors(*split)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), limit_library_threads():
        list(map_threads(predict_fold, range(FOLD_COUNT)))
    return predictions[0], predictions[1]


def _predict_linear(training_features: Any, training_labels: Array, held_out_features: Any) -> Array:
    from sklearn.linear_model import LogisticRegression

    if np.ptp(training_labels) == 0:  # groups with several labels can leave one label outside the held-out fold
        return np.full(held_out_features.shape[0], training_labels[0])
    # A fixed penalty would underfit a space whose vectors lie in a narrow cone. One scale for all dimensions keeps the
    # result invariant to rotation. Tf-idf is nearly centered already, and its variance is near 1.
    if not issparse(training_features):
        mean = training_features.mean(axis=0)
        scale = np.sqrt(training_features.var(axis=0).sum()) or 1
        training_features, held_out_features = (training_features - mean) / scale, (held_out_features - mean) / scale
    solver = "newton-cg" if issparse(training_features) else "lbfgs"  # the faster one for each
    probe = LogisticRegression(alpha=_L2_PENALTY, solver=solver, max_iter=_MAX_ITERATIONS)
    return probe.fit(training_features, training_labels).predict(held_out_features)


def _predict_by_neighbors(training_features: Any, training_labels: Array, held_out_features: Any) -> Array:
    """Take the majority of the nearest neighbours by cosine. A tied vote goes to the label with the nearest one."""
    predictions = []
    batch_size = max(1, _SIMILARITY_BATCH_VALUES // len(training_labels))
    columns = training_features.T.tocsr() if issparse(training_features) else training_features.T
    for start in range(0, held_out_features.shape[0], batch_size):
        cosines = held_out_features[start : start + batch_size] @ columns
        for row in cosines.toarray() if issparse(cosines) else cosines:
            neighbor_labels = training_labels[argsort_top_k(row, NEIGHBOR_COUNT)]
            predictions.append(neighbor_labels[np.bincount(neighbor_labels)[neighbor_labels].argmax()])
    return np.array(predictions)
