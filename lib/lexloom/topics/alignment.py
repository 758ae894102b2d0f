"""Permutes the topics of a new version to match the champion's. The module implements `lexloom.alignment.Aligner`."""

from typing import TYPE_CHECKING

import numpy as np

from lexloom.alignment import Anchor, Mismatch, compute_error

if TYPE_CHECKING:
    from lexloom.topics.space import TopicSpace


def align(space: TopicSpace, reference: TopicSpace) -> TopicSpace | None:
    """Apply the permutation that maximizes the sum of Bhattacharyya coefficients over the shared terms."""
    from scipy.optimize import linear_sum_assignment

    shared_terms, rows, reference_rows = np.intersect1d(
        space.model.terms.keys, reference.model.terms.keys, return_indices=True
    )
    if not len(shared_terms) or space.dim != reference.dim or not space.tokenizer.is_compatible(reference.tokenizer):
        return None
    coefficients = np.sqrt(reference.model.topics[reference_rows]).T @ np.sqrt(space.model.topics[rows])
    _, permutation = linear_sum_assignment(coefficients, maximize=True)
    return space.reorder_topics(permutation)


def build_anchor(space: TopicSpace) -> Anchor:
    words = list(dict.fromkeys(word for topic in space.topics for word in topic["words"]))
    return Anchor(words, space.embed(words))


def measure_mismatch(anchor: Anchor, space: TopicSpace) -> Mismatch:
    """`found` is the fraction of the anchor words whose most probable topic is unchanged."""
    vectors = space.embed(anchor.words)
    same_topic = (vectors.argmax(axis=1) == anchor.vectors.argmax(axis=1)) & vectors.any(axis=1)
    return Mismatch(error=compute_error(anchor.vectors, vectors), found=float(same_topic.mean()), words=len(same_topic))
