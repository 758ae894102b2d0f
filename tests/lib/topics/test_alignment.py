import numpy as np
import pytest

from lexloom.topics.alignment import align, build_anchor, measure_mismatch
from tests.lib.topics.helpers import generate_themed_documents, train_topic_space

PROBE_TEXTS = ["salt tide", "snow frost", "tram neon"]


@pytest.fixture(scope="module", params=["lapplsi", "k-means"])
def algorithm(request):
    return request.param


@pytest.fixture(scope="module")
def champion(algorithm):
    return train_topic_space(algorithm=algorithm).reorder_topics(np.array([2, 0, 1]))


@pytest.fixture(scope="module")
def aligned_space(algorithm, champion):
    documents, _ = generate_themed_documents(44)
    candidate = train_topic_space(documents, warm_start_space=champion, algorithm=algorithm, seed=1)
    return align(candidate.reorder_topics(np.array([1, 0, 2])), champion)


def test_alignment_preserves_topic_indices(aligned_space, champion):
    assert np.array_equal(aligned_space.embed(PROBE_TEXTS).argmax(axis=1), champion.embed(PROBE_TEXTS).argmax(axis=1))


def test_mismatch_distinguishes_aligned_from_permuted_topics(aligned_space, champion):
    anchor = build_anchor(champion)
    assert measure_mismatch(anchor, aligned_space)["found"] > 0.9
    assert measure_mismatch(anchor, aligned_space.reorder_topics(np.array([1, 2, 0])))["found"] < 0.1


def test_align_returns_none_for_different_topic_count(champion):
    assert align(train_topic_space(dim=4), champion) is None
