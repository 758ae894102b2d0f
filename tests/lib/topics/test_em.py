import numpy as np
import pytest
from sklearn.preprocessing import normalize

from lexloom.topics.em import EmSolver
from lexloom.topics.graph import build_neighbor_graph
from lexloom.utils.parallel_map import map_jobs_on_threads
from tests.lib.topics.helpers import generate_sparse_features

WEIGHTS = generate_sparse_features()
SMOOTHING = 10


@pytest.fixture(scope="module")
def graph():
    return build_neighbor_graph(WEIGHTS, 5, map_jobs_on_threads)[0]


@pytest.fixture(scope="module")
def lapplsi_state(graph):
    solver = EmSolver(WEIGHTS, graph, SMOOTHING, dim=4)
    return solver.maximize_objective(solver.create_initial_state(np.random.default_rng(0).random((300, 4))), 30)


def test_plsi_matches_dense_update_formulas():
    dim = 11
    solver = EmSolver(WEIGHTS, graph=None, smoothing=0, dim=dim)
    initial_state = solver.create_initial_state(np.random.default_rng(0).random((300, dim)))
    counts = WEIGHTS.toarray().astype(float)
    mixtures = initial_state.mixtures[:, :dim].astype(float)
    topics = initial_state.topics[:, :dim].astype(float)
    for _ in range(5):
        ratios = counts / (mixtures @ topics.T + 1e-30)
        mixtures, topics = mixtures * (ratios @ topics), topics * (ratios.T @ mixtures)
        mixtures, topics = normalize(mixtures, "l1"), normalize(topics, "l1", axis=0)
    state = solver.maximize_objective(initial_state, 5)
    np.testing.assert_allclose(state.mixtures[:, :dim], mixtures, atol=1e-5)
    np.testing.assert_allclose(state.topics[:, :dim], topics, atol=1e-6)


def test_lapplsi_objective_is_likelihood_minus_roughness_penalty(graph, lapplsi_state):
    mixtures, topics = lapplsi_state.mixtures, lapplsi_state.topics
    squared_distances = ((mixtures[:, None] - mixtures) ** 2).sum(axis=2)
    roughness = (graph.toarray() * squared_distances).sum() / graph.sum()
    likelihood = (WEIGHTS.toarray() * np.log(mixtures @ topics.T + 1e-30)).sum() / WEIGHTS.sum()
    assert lapplsi_state.objective_history[-1] == pytest.approx(likelihood - SMOOTHING * roughness, abs=1e-4)


def test_lapplsi_objective_never_decreases(lapplsi_state):
    assert len(lapplsi_state.objective_history) > 5
    assert (np.diff(lapplsi_state.objective_history) >= 0).all()
