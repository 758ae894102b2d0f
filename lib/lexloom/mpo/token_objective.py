"""The objective of a text, on one worker of a group: a batch for each step, and the held-out chunks."""

from typing import Any

import numpy as np

from lexloom.mpo.batches import Batches
from lexloom.mpo.gradient import Kernel, split_by_workspace
from lexloom.mpo.optimizer import ObjectiveResult
from lexloom.mpo.tables import FactorTables
from lexloom.text.blocks import TokenBlock
from lexloom.utils.devices import convert_to_numpy, copy_into, get_namespace
from lexloom.utils.worker_group import Worker

MAX_INDEXED_TOKENS = 1 << 26  # in the indices that are kept for later passes
_SMOOTHING = 0.1


class TokenObjective:
    def __init__(self, weights: FactorTables, batches: Batches, step_count: int, worker: Worker) -> None:
        self._weights, self._batches, self._step_count, self._worker = weights, batches, step_count, worker
        self._kernel = create_kernel(weights, _SMOOTHING)
        self._held_out_indices = self._build_indices(batches.held_out)
        self._indices_by_batch: dict[int, list[Any]] = {}
        self._indexed_token_count = 0

    def __call__(self, step: int, gradient: FactorTables) -> ObjectiveResult:
        batch_count = len(self._batches.training)
        batch_index = step % batch_count
        batch = self._batches.training[batch_index]
        indices = self._indices_by_batch.get(batch_index)
        if indices is None:
            indices = self._build_indices(batch)
            if step + batch_count < self._step_count and self._indexed_token_count < MAX_INDEXED_TOKENS:
                self._indices_by_batch[batch_index] = indices
                self._indexed_token_count += len(batch.tokens)

        totals = np.array([
            sum(self._kernel.evaluate(index, gradient) for index in indices),
            len(batch.tokens),
            sum(self._kernel.evaluate(index, None) for index in self._held_out_indices),
            len(self._batches.held_out.tokens),
        ], np.float64)  # fmt: skip
        if self._worker.group_size > 1:
            host_gradient = convert_to_numpy(gradient.array)
            self._worker.all_reduce(host_gradient)
            self._worker.all_reduce(totals)
            copy_into(gradient.array, host_gradient)
        log_sum, token_count, held_out_log_sum, held_out_token_count = totals.tolist()
        held_out_value = held_out_log_sum / held_out_token_count if held_out_token_count else None
        return ObjectiveResult(log_sum / token_count, held_out_value, token_count)

    def _build_indices(self, chunks: TokenBlock) -> list[Any]:
        return [self._kernel.build_index(part) for part in split_by_workspace(chunks, self._weights)]


def create_kernel(weights: FactorTables, smoothing: float) -> Kernel[Any]:
    if get_namespace(weights.array) is np:
        from lexloom.mpo.gradient_cpu import CpuKernel  # imports numba

        return CpuKernel(weights, smoothing)
    from lexloom.mpo.gradient_gpu import GpuKernel  # imports torch

    return GpuKernel(weights, smoothing)
