"""MPO graph embeddings: a matrix for each node of an edge list."""

from dataclasses import replace
from functools import partial
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.methods import Method
from lexloom.methods.mpo import train_on_tokens
from lexloom.mpo.alignment import CHANGE_OF_BASIS_ALIGNER
from lexloom.mpo.optimizer import maximize_exact_objective
from lexloom.mpo.schedules import plan_exact_steps
from lexloom.mpo.settings import MAX_DENSE_DIM, MAX_DIM, MAX_STEPS, NODE_NAME_TOKENIZER, MpoSettings, PotentialName
from lexloom.mpo.space import MpoSpace
from lexloom.mpo.tables import FactorTables
from lexloom.mpo.tiers import TieredMatrices
from lexloom.settings import EncodingName
from lexloom.text.blocks import Vocabulary
from lexloom.training_inputs import GraphInput, GroupTokenInput

_EDGE_TOLERANCE = 0.002


class Settings(MpoSettings):
    method: Literal["mpo-graph"] = "mpo-graph"
    path: str = Field(min_length=1)
    steps: int = Field(100, ge=1, le=MAX_STEPS)
    dim: int = Field(16, ge=1, le=MAX_DIM)
    potential: PotentialName = "N1"
    encoding: EncodingName = "utf-8"
    header: bool | None = None
    kind: Literal["walks", "limit", "bipartite"] = "walks"
    directed: bool = False
    walks: int = Field(10, ge=1, le=1000)
    walk_length: int = Field(40, ge=2, le=1000)
    narrow: int = Field(2, ge=1, le=32)

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        self.reject_unused_keys("kind", dict.fromkeys(("directed", "walks", "walk_length"), ("walks",)))
        self.reject_unused_keys("kind", {"narrow": ("bipartite",)})
        if self.kind == "bipartite" and (self.reduced_rank or self.narrow > self.dim):
            raise ValueError(
                f"kind bipartite requires dense matrices (dim up to {MAX_DENSE_DIM} and no rank) and narrow up to dim, "
                f"got dim={self.dim}, rank={self.rank} and narrow={self.narrow}"
            )
        return self


def train(settings: Settings, data: GraphInput[MpoSpace]) -> MpoSpace:
    return _train_on_walks(settings, data) if settings.kind == "walks" else _train_on_edges(settings, data)


def _train_on_walks(settings: Settings, data: GraphInput[MpoSpace]) -> MpoSpace:
    from lexloom.mpo.graphs import sample_random_walks  # imports scipy

    walks = sample_random_walks(
        data.graph, settings.walks, settings.walk_length, directed=settings.directed, seed=settings.seed
    )
    vocabulary, _ = _build_vocabulary(data.graph.nodes, np.bincount(walks.tokens))
    tokens = GroupTokenInput(
        lambda: [(data.graph.nodes, walks)],
        len(walks.tokens),
        vocabulary,
        NODE_NAME_TOKENIZER,
        warm_start_space=data.warm_start_space,
    )
    return train_on_tokens(settings, tokens, allows_gpu=False)  # the driver is assigned none


def _train_on_edges(settings: Settings, data: GraphInput[MpoSpace]) -> MpoSpace:
    from lexloom.mpo.graphs import evaluate_edge_objective  # imports scipy

    vocabulary, node_rows = _build_vocabulary(data.graph.nodes, data.graph.compute_degrees())
    graph = replace(data.graph, nodes=vocabulary.words, edges=node_rows[data.graph.edges])
    counts = np.append(vocabulary.frequencies, 0)
    if settings.kind == "limit":
        matrices = settings.create_warm_start_matrices(data.warm_start_space, counts, graph.nodes)
    else:
        matrices = _create_bipartite_matrices(settings, replace(data, graph=graph), counts)
    state = maximize_exact_objective(
        FactorTables.from_matrices(matrices),
        partial(evaluate_edge_objective, graph),
        settings.create_potential(),
        plan_exact_steps(min(settings.passes, settings.steps), _EDGE_TOLERANCE),
    )
    return settings.build_space(
        state.weights.matrices, state.curve, counts, vocabulary, NODE_NAME_TOKENIZER, data.warm_start_space
    )


def _create_bipartite_matrices(settings: Settings, data: GraphInput[MpoSpace], counts: Array) -> TieredMatrices:
    """Embed f in the upper right block of a square matrix and g in the lower left, which reduces to kind `limit`."""
    nodes, edges = data.graph.nodes, data.graph.edges
    overlap = np.intersect1d(*edges.T)
    if len(overlap):
        raise InputError(
            f"Node {nodes[overlap[0]]!r} is in both columns, but kind bipartite requires disjoint columns."
        )
    square_dim = settings.dim + settings.narrow
    square_settings = settings.model_copy(update={"dim": square_dim, "rank": square_dim})
    matrices = square_settings.create_warm_start_matrices(data.warm_start_space, counts, nodes)
    is_first_column = np.isin(np.arange(len(counts)), edges[:, 0])
    is_wide = np.arange(square_dim) < settings.dim
    matrices.factors[0][...] *= (is_wide[:, None] == is_first_column[:, None, None]) & (is_wide[:, None] != is_wide)
    return matrices


def _build_vocabulary(nodes: list[str], counts: Array) -> tuple[Vocabulary, Array]:
    """Sort `nodes` by descending count. Also return the new row of each node."""
    order = np.argsort(-counts, kind="stable")
    return Vocabulary([nodes[index] for index in order], counts[order]), np.argsort(order).astype(np.uint32)


METHOD = Method(Settings, GraphInput, train, MpoSpace.open, aligner=CHANGE_OF_BASIS_ALIGNER, version=2)
