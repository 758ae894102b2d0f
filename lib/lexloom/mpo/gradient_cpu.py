"""Runs the numba kernels on threads. Each sum belongs to one task, so the result is the same for any thread count."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.mpo.bigram_index import ChainIndex, PartnerLists, build_bigram_index, build_word_index
from lexloom.mpo.bigram_products_cpu import add_factor_gradient, multiply_bigrams
from lexloom.mpo.chain_cpu import propagate_vectors, sum_outer_products
from lexloom.mpo.gradient import insert_boundaries
from lexloom.mpo.tables import FactorTables
from lexloom.text.blocks import TokenBlock
from lexloom.utils.threads import map_threads

_MIN_TASK_ITEMS = 1 << 13  # positions or bigrams


@dataclass(frozen=True)
class CpuIndex:
    chain: ChainIndex
    successors: PartnerLists | None = None  # None for dense matrices
    predecessors: PartnerLists | None = None


class CpuKernel:
    def __init__(self, weights: FactorTables, smoothing: float) -> None:
        self._weights, self._smoothing = weights, smoothing
        self._tables = weights.array.view(np.float32)
        is_complex = bool(np.iscomplexobj(weights.array))
        self._max_size_and_is_complex = int(weights.ranks.max()) << is_complex, is_complex
        self._row_offsets = compute_offsets(weights.ranks)
        self._buffers: dict[str, Array] = {}

    def build_index(self, chunks: TokenBlock) -> CpuIndex:
        if self._weights.is_dense:
            return CpuIndex(build_word_index(chunks.tokens.astype(np.int32), chunks.offsets, self._weights))
        return CpuIndex(*build_bigram_index(*insert_boundaries(chunks, self._weights), self._weights))

    def evaluate(self, index: CpuIndex, gradient: FactorTables | None) -> float:
        chain = index.chain
        workspace = self._get_buffer("matrices", chain.group_matrix_offsets[-1])
        records = self._get_buffer("records", chain.record_offsets[-1])
        if index.successors:
            self._multiply_bigrams(index.successors, workspace)
        log_sum = self._propagate_vectors(chain, workspace if index.successors else self._tables.ravel(), records)
        if gradient is None:
            return log_sum
        self._sum_outer_products(chain, records, workspace)
        if index.successors and index.predecessors:
            self._add_factor_gradient(0, index.predecessors, workspace, gradient)
            self._add_factor_gradient(1, index.successors, workspace, gradient)
        else:
            derivatives = workspace.view(gradient.array.dtype).reshape(gradient.array.shape)
            gradient.array[...] += np.conjugate(derivatives, out=derivatives)
        return log_sum

    def _multiply_bigrams(self, successors: PartnerLists, matrices: Array) -> None:
        g, h = self._tables
        lists = successors.starts, successors.partners, successors.matrix_offsets
        _map_ranges(
            lambda start, stop: multiply_bigrams(
                h, g, self._row_offsets, start, stop, *lists, *self._max_size_and_is_complex, matrices
            ),
            successors.starts,
        )

    def _propagate_vectors(self, chain: ChainIndex, matrices: Array, records: Array) -> float:
        positions = chain.matrix_offsets, chain.left_sizes, chain.record_offsets

        def propagate(start: int, stop: int) -> float:
            chunk_offsets = chain.chunk_offsets[start : stop + 1]
            return propagate_vectors(
                matrices, *positions, chunk_offsets, *self._max_size_and_is_complex, self._smoothing, records
            )

        return sum(_map_ranges(propagate, chain.chunk_offsets))

    def _sum_outer_products(self, chain: ChainIndex, records: Array, derivatives: Array) -> None:
        def sum_groups(start: int, stop: int) -> None:
            sum_outer_products(
                records,
                chain.sorted_record_offsets,
                chain.group_starts[start : stop + 1],
                chain.group_matrix_offsets[start : stop + 1],
                chain.group_left_sizes[start:stop],
                *self._max_size_and_is_complex,
                derivatives,
            )

        _map_ranges(sum_groups, chain.group_starts)

    def _add_factor_gradient(
        self, factor_index: int, lists: PartnerLists, derivatives: Array, gradient: FactorTables
    ) -> None:
        def add_words(start: int, stop: int) -> None:
            add_factor_gradient(
                self._tables[1 - factor_index],
                self._row_offsets,
                start,
                stop,
                lists.starts,
                lists.partners,
                lists.matrix_offsets,
                factor_index == 1,
                *self._max_size_and_is_complex,
                derivatives,
                gradient.array[factor_index].view(np.float32),
            )

        _map_ranges(add_words, lists.starts[:-1])  # the boundary is constant

    def _get_buffer(self, name: str, size: int) -> Array:
        """Reuse memory between steps, since page faults would cost as much as filling it."""
        if len(self._buffers.get(name, ())) < size:
            self._buffers[name] = np.empty(int(size) * 9 // 8, np.float32)
        return self._buffers[name][:size]


def _map_ranges[Result](function: Callable[[int, int], Result], offsets: Array) -> list[Result]:
    """Call `function(start, stop)` for consecutive ranges of the segments that `offsets` delimits."""
    starts = np.unique(offsets[:-1].searchsorted(np.arange(0, offsets[-2] + 1, _MIN_TASK_ITEMS)))
    ranges = list(pairwise([*starts.tolist(), len(offsets) - 1]))
    return list(map_threads(lambda bounds: function(*bounds), ranges))
