"""Gradient descent on a table whose rows are added up into L2-normalized text vectors."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.sparse import csr_array

from lexloom.arrays import Array
from lexloom.text.blocks import TokenBlock, partition_range
from lexloom.utils.threads import get_thread_count, map_threads

_SECOND_MOMENT_DECAY = 0.99


@dataclass(frozen=True)
class PooledTexts:
    block: TokenBlock
    vectors: Array  # L2-normalized
    norms: Array  # (texts, 1): of the sums


class TableOptimizer:
    """RMSProp with one second moment for each row, which only the steps that contain its token update.

    A row is `weights[i] * directions[i]`, and the weights are fixed, so a step is relative to a row's initial norm.
    """

    def __init__(self, directions: Array, weights: Array) -> None:
        self.directions, self.weights = np.array(directions, np.float32), weights.astype(np.float32)
        self._second_moments, self._step_counts = np.zeros((2, len(weights)))

    def pool(self, block: TokenBlock) -> PooledTexts:
        sums = np.zeros((len(block.offsets) - 1, self.directions.shape[1]), np.float32)

        def add_rows(texts: range) -> None:
            offsets = block.offsets[texts.start : texts.stop + 1]
            _add_weighted_rows(self.directions, self.weights, block.tokens, offsets, sums[texts.start :])

        list(map_threads(add_rows, partition_range(len(sums), 4 * get_thread_count())))
        norms = np.sqrt(np.einsum("ij,ij->i", sums, sums))[:, None].clip(1e-9)
        return PooledTexts(block, sums / norms, norms)

    def step(self, pooled: PooledTexts, gradients: Array, learning_rate: float) -> None:
        """`gradients` are those of the loss with respect to `pooled.vectors`."""
        sum_gradients = (gradients - pooled.vectors * np.vecdot(gradients, pooled.vectors)[:, None]) / pooled.norms
        tokens, shape = pooled.block.tokens, (len(gradients), len(self.weights))
        texts_by_row = csr_array((np.ones(len(tokens), bool), tokens, pooled.block.offsets), shape).tocsc()
        offsets, text_indices = texts_by_row.indptr.astype(np.int64), texts_by_row.indices.astype(np.int64)
        state, thread_count = (self.directions, self._second_moments, self._step_counts), get_thread_count()

        def update_rows(first_row: int) -> None:
            _update_rows(*state, offsets, text_indices, sum_gradients, learning_rate, first_row, thread_count)

        list(map_threads(update_rows, range(thread_count)))


@njit(cache=True, nogil=True)
def _add_weighted_rows(directions: Array, weights: Array, tokens: Array, offsets: Array, sums: Array) -> None:
    for text_index in range(len(offsets) - 1):
        for token in tokens[offsets[text_index] : offsets[text_index + 1]]:
            weight = weights[token]
            for column in range(directions.shape[1]):
                sums[text_index, column] += weight * directions[token, column]


@njit(cache=True, nogil=True, fastmath={"reassoc"})
def _update_rows(
    directions: Array,
    second_moments: Array,
    step_counts: Array,
    offsets: Array,
    text_indices: Array,
    sum_gradients: Array,
    learning_rate: float,
    first_row: int,
    row_stride: int,
) -> None:
    gradient = np.empty(directions.shape[1], np.float32)
    for row in range(first_row, len(directions), row_stride):
        if offsets[row] == offsets[row + 1]:
            continue
        gradient[:] = 0
        for text_index in text_indices[offsets[row] : offsets[row + 1]]:
            text_gradient = sum_gradients[text_index]
            for column in range(len(gradient)):
                gradient[column] += text_gradient[column]
        squared_norm = np.float32(0)
        for column in range(len(gradient)):
            squared_norm += gradient[column] * gradient[column]
        step_counts[row] += 1
        second_moments[row] += (1 - _SECOND_MOMENT_DECAY) * (squared_norm - second_moments[row])
        root_mean_square = np.sqrt(second_moments[row] / (1 - _SECOND_MOMENT_DECAY ** step_counts[row]))
        scale, direction = np.float32(learning_rate / (root_mean_square + 1e-9)), directions[row]
        for column in range(len(gradient)):
            direction[column] -= scale * gradient[column]
