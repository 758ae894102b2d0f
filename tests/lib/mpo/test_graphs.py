from itertools import pairwise

import numpy as np
import pytest
import torch

from lexloom.mpo.graphs import Graph, evaluate_edge_objective, sample_random_walks
from lexloom.mpo.tables import FactorTables
from tests.lib.mpo.helpers import assert_arrays_close, differentiate_with_autograd, sample_matrices


@pytest.fixture(scope="module")
def walks():
    """Walks of up to 4 nodes, in a graph where node 2 has no outgoing edge."""
    graph = Graph(list("abc"), np.array([[0, 1], [0, 2], [1, 0]]), np.array([3.0, 1, 1e-9]))
    block = sample_random_walks(graph, 1000, 4, directed=True, seed=0)
    return np.split(block.tokens, block.offsets[1:-1])


def test_walk_ends_early_only_at_node_without_outgoing_edge(walks):
    assert all(len(walk) == 4 or walk[-1] == 2 for walk in walks)


def test_step_probability_is_proportional_to_weight(walks):
    assert np.mean([walk[1] == 1 for walk in walks if walk[0] == 0]) == pytest.approx(0.75, abs=0.04)


def test_walks_use_exactly_the_directed_edges(walks):
    assert {edge for walk in walks for edge in pairwise(walk)} == {(0, 1), (0, 2), (1, 0)}


def test_edge_objective_matches_autograd():
    graph = Graph(list("abc"), np.array([[0, 1], [1, 2], [2, 2]]), np.array([1.0, 2, 1]))
    matrices = sample_matrices(3, 4, None, np.complex64)
    matrices.factors[0][...] += 0.5

    def compute_reference_objective(stack):
        radii = torch.linalg.eigvals(stack[graph.edges[:, 0]] @ stack[graph.edges[:, 1]]).abs().amax(dim=1)
        return radii.log() @ torch.tensor(graph.weights / 8)

    expected_value, expected_gradient = differentiate_with_autograd(compute_reference_objective, matrices)
    weights = FactorTables.from_matrices(matrices)
    gradient = weights.create_zeros()
    assert evaluate_edge_objective(graph, weights, gradient) == pytest.approx(expected_value, abs=1e-4)
    assert_arrays_close(gradient.matrices.factors, expected_gradient)
