"""Graphs as data for MPO embeddings: random walks, and their limit for walks that stay on one edge."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array, compute_offsets
from lexloom.mpo.matrices import Matrices, adjoint, compute_frobenius_products
from lexloom.mpo.tables import FactorTables
from lexloom.text.blocks import TokenBlock
from lexloom.utils.threads import limit_library_threads, map_threads

_SQUARING_COUNT = 6
_MAX_BATCH_ELEMENTS = 1 << 18


@dataclass(frozen=True)
class Graph:
    nodes: list[str]
    edges: Array  # (edges, 2) indices into `nodes`
    weights: Array

    def compute_degrees(self) -> Array:
        return np.bincount(self.edges.ravel(), self.weights.repeat(2), len(self.nodes))


def sample_random_walks(graph: Graph, walks_per_node: int, max_length: int, *, directed: bool, seed: int) -> TokenBlock:
    """Sample each step in proportion to the edge weights. A walk ends early at a node with no outgoing edge."""
    node_count = len(graph.nodes)
    edges = graph.edges if directed else np.concatenate([graph.edges, graph.edges[:, ::-1]])
    adjacency = csr_array((np.resize(graph.weights, len(edges)), edges.T), shape=(node_count, node_count))
    out_degrees = np.diff(adjacency.indptr)
    # Weights are normalized for each node, so that small ones are not lost to rounding in the cumulative sum.
    cumulative = np.append(0, np.cumsum(adjacency.data / adjacency.sum(axis=1).repeat(out_degrees)))
    rng = np.random.default_rng(seed)
    walks = np.full((walks_per_node * node_count, max_length), -1, np.int32)
    walks[:, 0] = np.concatenate([rng.permutation(node_count) for _ in range(walks_per_node)])
    active_walks = np.arange(len(walks))
    for step in range(1, max_length):
        active_walks = active_walks[out_degrees[walks[active_walks, step - 1]] > 0]
        nodes = walks[active_walks, step - 1]
        first_edges, last_edges = adjacency.indptr[nodes], adjacency.indptr[nodes + 1] - 1
        sampled_edges = cumulative.searchsorted(cumulative[first_edges] + rng.random(len(nodes)), "right") - 1
        walks[active_walks, step] = adjacency.indices[sampled_edges.clip(first_edges, last_edges)]
    return TokenBlock(walks[walks >= 0].astype(np.uint32), compute_offsets((walks >= 0).sum(axis=1)))


def evaluate_edge_objective(graph: Graph, tables: FactorTables, gradient: FactorTables) -> float:
    """Evaluate Σ w/2·ln ρ(f(u)·f(v)) over the edges, with the weights normalized to sum to 1, and add its gradient.

    ρ(P) is approximated by |tr P⁶⁵|^(1/65), which is smooth, and corresponds to a walk that crosses the edge 130 times.
    """
    [matrices], [total_gradient] = tables.matrices.tiers, gradient.matrices.tiers
    batch_size = max(1, _MAX_BATCH_ELEMENTS // matrices.dim**2)
    half_weights = graph.weights / graph.weights.sum() / 2

    def evaluate_batch(start: int) -> tuple[Array, Array, float]:
        """Return the distinct nodes of a batch of edges, their dense gradients, and the batch's value."""
        edges, weights = graph.edges[start : start + batch_size], half_weights[start : start + batch_size]
        u, v = (matrices[endpoints].to_dense() for endpoints in edges.T)
        power = product = u @ v
        log_scales = np.zeros(len(edges))
        for _ in range(_SQUARING_COUNT):
            norms = np.sqrt(compute_frobenius_products(power, power).real) + 1e-30
            log_scales = 2 * (log_scales + np.log(norms))
            power = power / norms[:, None, None]
            power = power @ power
        traces = np.einsum("nij,nji->n", product, power)
        traces[traces == 0] = 1e-30
        power *= (weights / traces)[:, None, None]
        nodes, node_indices = np.unique(edges.T, return_inverse=True)
        endpoint_count = node_indices.size
        incidence = csr_array((np.ones(endpoint_count, np.float32), (node_indices.ravel(), np.arange(endpoint_count))))
        endpoint_gradients = adjoint(np.concatenate([v @ power, power @ u]))
        node_gradients = (incidence @ endpoint_gradients.reshape(endpoint_count, -1)).reshape(-1, *u.shape[1:])
        return nodes, node_gradients, weights @ (log_scales + np.log(np.abs(traces))) / (2**_SQUARING_COUNT + 1)

    value = 0.0
    with limit_library_threads():
        for nodes, node_gradients, batch_value in map_threads(evaluate_batch, range(0, len(half_weights), batch_size)):
            factor_gradients = Matrices((node_gradients,)).backpropagate_to_factors(matrices[nodes])
            for total, factor_gradient in zip(total_gradient.factors, factor_gradients, strict=True):
                total[nodes] += factor_gradient
            value += float(batch_value)
    return value
