from functools import cache

import numpy as np
import pytest

from lexloom.errors import InputError
from lexloom.methods import mpo_graph
from lexloom.mpo.graphs import Graph
from lexloom.training_inputs import GraphInput


def build_clustered_graph(is_bipartite):
    """Return the clusters 0-9 and 10-19, joined by one edge. A bipartite graph's edges go from even to odd nodes."""
    pairs = [(a, b) for a in range(20) for b in range(20) if a // 10 == b // 10]
    edges = [(a, b) for a, b in pairs if ((a % 2, b % 2) == (0, 1) if is_bipartite else a < b)] + [(0, 11)]
    return Graph([f"N{node}" for node in range(20)], np.array(edges), np.ones(len(edges)))


@cache
def train_space(kind):
    graph = build_clustered_graph(is_bipartite=kind == "bipartite")
    return mpo_graph.train(mpo_graph.Settings(path="edges", kind=kind, dim=5), GraphInput(graph))


@pytest.mark.parametrize("kind", ["walks", "limit", "bipartite"])
def test_neighbors_are_in_the_same_cluster(kind):
    for node in 2, 5, 14:
        assert all(int(neighbor[1:]) // 10 == node // 10 for neighbor, _ in train_space(kind).neighbors(f"N{node}", 3))


def test_bipartite_matrices_occupy_off_diagonal_blocks():
    source, target = map(train_space("bipartite").matrix, ["N0", "N1"])
    assert np.count_nonzero(source) == np.count_nonzero(target) == 10
    assert source[:5, 5:].all()
    assert target[5:, :5].all()


def test_bipartite_rejects_node_in_both_columns():
    graph = build_clustered_graph(is_bipartite=False)
    with pytest.raises(InputError, match="in both columns"):
        mpo_graph.train(mpo_graph.Settings(path="edges", kind="bipartite"), GraphInput(graph))
