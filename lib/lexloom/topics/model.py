"""A fitted topic model, which infers the topic distribution of any text."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array
from lexloom.text.blocks import TokenBlock
from lexloom.topics.terms import TermVocabulary

_FOLD_IN_ITERATIONS = 30
_BATCH_CELLS = 1 << 18
_INVERSE_TEMPERATURE = 20  # of the softmax over a text's cosines with the centroids


@dataclass(frozen=True)
class TopicModel:
    terms: TermVocabulary
    is_second_order: bool
    topics: Array  # (terms, dim): P(term | topic)
    centroids: Array | None = None  # (features, dim); set for the algorithms that assign texts by cosine

    def compute_features(self, block: TokenBlock) -> Any:
        """Return the L2-normalized representation of each text: dense if second-order, or else sparse."""
        if self.is_second_order:
            return self.terms.compute_second_order_vectors(block)
        return self.terms.compute_tf_idf(self.terms.count_terms(block))

    def infer_mixtures(self, block: TokenBlock) -> Array:
        """Return P(topic | text), of shape (texts, dim). A text with no in-vocabulary term gets zeros."""
        weights = self.terms.compute_tf_idf(self.terms.count_terms(block))
        if self.centroids is not None:
            cosines = self.compute_features(block) @ self.centroids
            has_terms = np.diff(weights.indptr) > 0
            return normalize_l1(np.exp(_INVERSE_TEMPERATURE * cosines) * has_terms[:, None], axis=1)
        text_count = weights.shape[0]
        batch_size = max(1, _BATCH_CELLS * text_count // max(1, weights.nnz * self.topics.shape[1]))
        starts = range(0, text_count, batch_size)
        return np.concatenate([self._fold_in_texts(weights[start : start + batch_size]) for start in starts])

    def reorder_topics(self, order: Array) -> Self:
        centroids = None if self.centroids is None else self.centroids[:, order]
        return replace(self, topics=self.topics[:, order], centroids=centroids)

    def _fold_in_texts(self, weights: csr_array) -> Array:
        """Run EM with fixed topics (Hofmann 1999)."""
        mixtures = np.ones((weights.shape[0], self.topics.shape[1]), np.float32)
        ratios = weights.copy()
        row_lengths = np.diff(weights.indptr)
        topics_by_cell = self.topics[weights.indices]
        for _ in range(_FOLD_IN_ITERATIONS):
            probabilities = np.einsum("ij,ij->i", mixtures.repeat(row_lengths, axis=0), topics_by_cell)
            ratios.data = weights.data / (probabilities + 1e-30)
            mixtures = normalize_l1(mixtures * (ratios @ self.topics), axis=1)
        return mixtures


def normalize_l1(weights: Array, axis: int) -> Array:
    sums = weights.sum(axis=axis, keepdims=True)
    return (weights / np.where(sums > 0, sums, 1)).astype(np.float32, copy=False)
