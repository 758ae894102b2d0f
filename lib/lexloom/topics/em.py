"""LapPLSI: generalized EM on the PLSI log-likelihood, minus a penalty on the differences between graph neighbors."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array
from lexloom.numerics.simd import FLOAT32_LANE_COUNT
from lexloom.topics import kernels
from lexloom.utils.progress import report_progress
from lexloom.utils.threads import map_threads

WARMUP_ITERATIONS = 10
_INITIAL_STEP_SIZE = 0.5  # a smoothing step moves a mixture by this fraction toward the mean of its neighbors
_MIN_STEP_SIZE = 0.02
_MAX_SMOOTHING_STEPS = 30
_TOLERANCE = 1e-4
_CELLS_PER_PARTITION = 500_000
_MIN_PROBABILITY = np.float32(1e-12)  # keeps products out of the denormal range, where arithmetic is slow


@dataclass(frozen=True)
class EmState:
    mixtures: Array  # (texts, padded dim): P(topic | text)
    topics: Array  # (terms, padded dim): P(term | topic)
    objective_history: tuple[float, ...] = ()  # divided by the total term weight
    smoothing_step_size: float = _INITIAL_STEP_SIZE
    has_converged: bool = False


class _Expectation(NamedTuple):
    objective: float
    text_counts: Array  # expected counts, of shape (texts, padded dim)
    term_counts: Array  # expected counts, of shape (terms, padded dim)


class EmSolver:
    def __init__(self, weights: csr_array, graph: csr_array | None, smoothing: float, dim: int) -> None:
        self._weights = weights
        self._weight_arrays = weights.indptr.astype(np.int64), weights.indices.astype(np.int32), weights.data
        self._total_weight = float(weights.data.sum(dtype=float))
        self._dim = dim
        self._padded_dim = -(-dim // FLOAT32_LANE_COUNT) * FLOAT32_LANE_COUNT
        self._topic_mask = np.arange(self._padded_dim) < dim
        self._graph_arrays = None
        self._penalty_weight = 0.0
        if graph is not None and graph.nnz and smoothing:
            self._graph_arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data
            # Normalized, so that `smoothing` is independent of the text length and the number of neighbors.
            self._penalty_weight = smoothing * self._total_weight / float(graph.data.sum(dtype=float))
        # The partitions depend only on the data, so the summation order is independent of the thread count.
        partition_count = min(16, 1 + weights.nnz // _CELLS_PER_PARTITION)
        self._partitions = list(pairwise(np.linspace(0, weights.shape[0], partition_count + 1).astype(int).tolist()))

    def solve(self, initial_states: Iterable[EmState], max_iterations: int) -> EmState:
        """Run `WARMUP_ITERATIONS` from each of `initial_states`, and continue from the best."""
        run_warmup = partial(self.maximize_objective, max_iterations=min(WARMUP_ITERATIONS, max_iterations))
        map_states = map_threads if len(self._partitions) == 1 else map
        best_state = max(map_states(run_warmup, initial_states), key=lambda state: state.objective_history[-1])
        return self.maximize_objective(best_state, max_iterations, show_progress=True)

    def generate_random_states(self, seed: int, count: int) -> Iterator[EmState]:
        text_count, term_count = self._weights.shape
        for index in range(count):
            rng = np.random.default_rng([seed, index])
            mixtures = rng.random((text_count, self._padded_dim), np.float32) * self._topic_mask
            topics = rng.random((term_count, self._padded_dim), np.float32) * self._topic_mask
            yield EmState(self._normalize_counts(mixtures, axis=1), self._normalize_counts(topics, axis=0))

    def create_initial_state(self, mixtures: Array) -> EmState:
        """Add a uniform component to `mixtures`, because EM never changes a zero probability."""
        padded = np.pad(mixtures + 0.1 / self._dim, [(0, 0), (0, self._padded_dim - self._dim)]).astype(np.float32)
        normalized = self._normalize_counts(padded, axis=1)
        return EmState(normalized, self._normalize_counts(self._weights.T @ normalized, axis=0))

    def maximize_objective(self, state: EmState, max_iterations: int, show_progress: bool = False) -> EmState:
        roughness = self._run_smoothing_step(state.mixtures, 0)[1]
        current = self._run_e_step(state.mixtures, state.topics, roughness)
        while len(state.objective_history) < max_iterations and not state.has_converged:
            mixtures, roughness = self._update_mixtures(current.text_counts, state.smoothing_step_size)
            topics = self._normalize_counts(current.term_counts, axis=0)
            candidate = self._run_e_step(mixtures, topics, roughness)
            if state.objective_history and candidate.objective < current.objective:  # backtrack with a smaller step
                step_size = state.smoothing_step_size / 3
                has_converged = step_size < _MIN_STEP_SIZE or not self._graph_arrays
                state = replace(state, smoothing_step_size=step_size, has_converged=has_converged)
                continue
            improvement = candidate.objective - current.objective
            has_converged = len(state.objective_history) >= WARMUP_ITERATIONS and improvement < _TOLERANCE
            current = candidate
            history = (*state.objective_history, current.objective)
            state = EmState(mixtures, topics, history, state.smoothing_step_size, has_converged)
            if show_progress:
                report_progress(len(history) / max_iterations)
        return state

    def _run_e_step(self, mixtures: Array, topics: Array, roughness: float) -> _Expectation:
        probabilities = np.empty_like(self._weights.data)
        text_counts = np.empty_like(mixtures)

        def process_partition(bounds: tuple[int, int]) -> Array:
            return kernels.run_e_step(*self._weight_arrays, mixtures, topics, *bounds, probabilities, text_counts)

        term_counts = sum(map_threads(process_partition, self._partitions), np.zeros_like(topics))
        log_likelihood = _sum_weighted_logs(self._weights.data, probabilities)
        objective = (log_likelihood - self._penalty_weight * roughness) / self._total_weight
        return _Expectation(objective, text_counts, term_counts)

    def _update_mixtures(self, text_counts: Array, step_size: float) -> tuple[Array, float]:
        """Return the M-step's mixtures and their roughness, smoothed while that increases their objective term."""
        mixtures = self._normalize_counts(text_counts, axis=1)
        if not self._graph_arrays:
            return mixtures, 0.0
        best_value, best_mixtures, best_roughness = -np.inf, text_counts, 0.0
        for _ in range(_MAX_SMOOTHING_STEPS):
            smoothed, roughness = self._run_smoothing_step(mixtures, step_size)
            value = _sum_weighted_logs(text_counts, mixtures) - self._penalty_weight * roughness
            if value <= best_value:
                break
            best_value, best_mixtures, best_roughness = value, mixtures, roughness
            mixtures = smoothed
        return best_mixtures, best_roughness

    def _run_smoothing_step(self, mixtures: Array, step_size: float) -> tuple[Array, float]:
        """Return the smoothed mixtures, and the roughness of the input `mixtures`."""
        graph_arrays = self._graph_arrays
        if not graph_arrays:
            return mixtures, 0.0
        smoothed = np.empty_like(mixtures)

        def process_partition(bounds: tuple[int, int]) -> float:
            return kernels.smooth_mixtures(*graph_arrays, mixtures, step_size, *bounds, smoothed)

        return smoothed, sum(map_threads(process_partition, self._partitions))

    def _normalize_counts(self, counts: Array, axis: int) -> Array:
        sums = np.expand_dims(np.einsum("ij->i" if axis else "ij->j", counts), axis)
        return np.maximum(counts / (sums + kernels.EPSILON), _MIN_PROBABILITY * self._topic_mask)


def _sum_weighted_logs(weights: Array, values: Array) -> float:
    """Return Σ weights·ln(values), in chunks that fit in the CPU cache and limit the float32 rounding error."""
    chunk_count = 1 + weights.size // 65536
    chunks = zip(np.array_split(weights.ravel(), chunk_count), np.array_split(values.ravel(), chunk_count), strict=True)
    return sum(float(weight_chunk @ np.log(value_chunk + kernels.EPSILON)) for weight_chunk, value_chunk in chunks)
