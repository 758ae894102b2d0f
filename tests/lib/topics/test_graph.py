import numpy as np
import pytest

from lexloom.topics import graph
from lexloom.utils.parallel_map import map_jobs_on_threads
from tests.lib.topics.helpers import generate_sparse_features

FEATURES = generate_sparse_features()


@pytest.mark.parametrize("is_dense", [False, True])
def test_tiled_graph_matches_brute_force(is_dense, monkeypatch):
    monkeypatch.setattr(graph, "_TEXTS_PER_TILE", 64)
    monkeypatch.setattr(graph, "_PRODUCTS_PER_JOB", 10_000)
    dense_features = FEATURES.toarray()
    cosines = dense_features @ dense_features.T * (1 - np.eye(300))
    cosines[cosines < np.sort(cosines)[:, [-5]]] = 0
    actual, recall = graph.build_neighbor_graph(dense_features if is_dense else FEATURES, 5, map_jobs_on_threads)
    np.testing.assert_allclose(actual.toarray(), np.maximum(cosines, cosines.T), atol=1e-6)
    assert recall == 1


def test_approximate_graph_reports_its_recall(monkeypatch):
    exact, _ = graph.build_neighbor_graph(FEATURES, 5, map_jobs_on_threads)
    monkeypatch.setattr(graph, "MAX_PRODUCTS", 20_000)
    approximate, recall = graph.build_neighbor_graph(FEATURES, 5, map_jobs_on_threads)
    # The edge recall can be higher, because symmetrization adds edges that only one endpoint found.
    edge_recall = approximate.multiply(exact).nnz / exact.nnz
    assert 0 <= edge_recall - recall < 0.15
    assert recall < 0.95


def test_approximate_graph_has_exact_cosines(monkeypatch):
    monkeypatch.setattr(graph, "MAX_PRODUCTS", 20_000)
    approximate, _ = graph.build_neighbor_graph(FEATURES, 5, map_jobs_on_threads)
    np.testing.assert_allclose(approximate.data, (FEATURES @ FEATURES.T)[approximate.nonzero()], atol=1e-6)
