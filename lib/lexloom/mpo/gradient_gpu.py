"""The gradient in torch, as gathers and batched products. One step handles the same position of all chunks.

Vectors and bigram matrices are zero-padded to the highest rank. Sums use `index_put_`, whose results are deterministic
on a GPU, unlike those of `index_add_`.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch

from lexloom.arrays import compute_offsets, iter_indices_by_position
from lexloom.mpo.gradient import EPSILON, insert_boundaries
from lexloom.mpo.tables import FactorTables
from lexloom.text.blocks import TokenBlock

_MAX_GATHER_ELEMENTS = 1 << 27


@dataclass(frozen=True)
class _BigramBatch:
    """Consecutive distinct bigrams, whose first words share a tier, as do their second words."""

    bigrams: slice
    first_tier: int
    second_tier: int
    first_words: Any  # indices within the tier
    second_words: Any


@dataclass(frozen=True)
class GpuIndex:
    matrix_ids: Any  # of all chunks' first positions, then of their second, and so on; the longest chunk is first
    active_counts: list[int]  # the number of chunks that reach each position
    matrix_count: int
    bigram_batches: list[_BigramBatch]  # empty for dense matrices


class GpuKernel:
    def __init__(self, weights: FactorTables, smoothing: float) -> None:
        self._weights, self._smoothing = weights, smoothing
        self._tier_rows = _get_tier_rows(weights)
        self._max_rank = int(weights.ranks.max())
        boundary_rank = weights.dim if weights.is_dense else 1
        self._boundary = weights.array.new_zeros(self._max_rank)
        self._boundary[:boundary_rank] = boundary_rank**-0.5

    def build_index(self, chunks: TokenBlock) -> GpuIndex:
        device, is_dense = self._weights.array.device, self._weights.is_dense
        sequence, offsets = (chunks.tokens, chunks.offsets) if is_dense else insert_boundaries(chunks, self._weights)
        steps = list(iter_indices_by_position(offsets))
        positions = torch.tensor(np.concatenate(steps), device=device)
        words = torch.tensor(sequence.astype(np.int32), device=device).long()
        if is_dense:
            return GpuIndex(words[positions], list(map(len, steps)), len(self._weights.matrices), [])
        matrix_ids, matrix_count, batches = self._group_bigrams(words[positions], words[positions + 1])
        return GpuIndex(matrix_ids, list(map(len, steps)), matrix_count, batches)

    def evaluate(self, index: GpuIndex, gradient: FactorTables | None) -> float:
        matrices = self._tier_rows[0][0] if self._weights.is_dense else self._multiply_bigrams(index)
        lefts, products, log_sum = self._propagate_forward(index, matrices)
        if gradient is None:
            return log_sum
        rights = self._propagate_backward(index, matrices)
        values = (products * rights).sum(dim=1, keepdim=True)
        denominators = values.abs().square() + self._smoothing * _compute_norms(products).square() + EPSILON
        rights = (values.conj() * rights + self._smoothing * products.conj()) / denominators
        derivatives = torch.zeros_like(matrices)
        batch_size = max(1, _MAX_GATHER_ELEMENTS // self._max_rank**2)
        for ids, left, right in zip(*(x.split(batch_size) for x in (index.matrix_ids, lefts, rights)), strict=True):
            derivatives.index_put_((ids,), right[:, :, None] * left[:, None], accumulate=True)
        if self._weights.is_dense:
            _get_tier_rows(gradient)[0][0].add_(derivatives.conj())
        else:
            self._add_factor_gradients(index, derivatives, gradient)
        return log_sum

    def _group_bigrams(self, first: Any, second: Any) -> tuple[Any, int, list[_BigramBatch]]:
        tier_sizes = [len(rows[0]) for rows in self._tier_rows]
        tier_starts, tier_count, word_count = compute_offsets(tier_sizes).tolist(), len(tier_sizes), sum(tier_sizes)
        word_tiers = torch.tensor(np.repeat(np.arange(tier_count), tier_sizes), device=first.device)
        keys = ((word_tiers[first] * tier_count + word_tiers[second]) * word_count + first) * word_count + second
        keys, matrix_ids = keys.unique(return_inverse=True)
        pair_keys = torch.arange(tier_count**2 + 1, device=first.device) * word_count**2
        pair_starts = torch.searchsorted(keys, pair_keys).tolist()
        batches = []
        for pair, tiers in enumerate(product(range(tier_count), range(tier_count))):
            batch_size = max(1, _MAX_GATHER_ELEMENTS // max(self._tier_rows[tier][0][0].numel() for tier in tiers))
            for start in range(pair_starts[pair], pair_starts[pair + 1], batch_size):
                bigrams = slice(start, min(start + batch_size, pair_starts[pair + 1]))
                first_words = keys[bigrams] // word_count % word_count - tier_starts[tiers[0]]
                second_words = keys[bigrams] % word_count - tier_starts[tiers[1]]
                batches.append(_BigramBatch(bigrams, *tiers, first_words, second_words))
        return matrix_ids, len(keys), batches

    def _gather_factors(self, batch: _BigramBatch) -> tuple[Any, Any]:
        """Return h of the first words, and gᵀ of the second."""
        h, g = self._tier_rows[batch.first_tier][1], self._tier_rows[batch.second_tier][0]
        return h[batch.first_words], g[batch.second_words]

    def _multiply_bigrams(self, index: GpuIndex) -> Any:
        """Return (h(a)·g(b))ᵀ for each distinct bigram."""
        matrices = self._boundary.new_zeros((index.matrix_count, self._max_rank, self._max_rank))
        for batch in index.bigram_batches:
            h, g = self._gather_factors(batch)
            matrices[batch.bigrams, : g.shape[1], : h.shape[1]] = g @ h.mT
        return matrices

    def _add_factor_gradients(self, index: GpuIndex, derivatives: Any, gradient: FactorTables) -> None:
        tier_rows = _get_tier_rows(gradient)
        for batch in index.bigram_batches:
            h, g = self._gather_factors(batch)
            block = derivatives[batch.bigrams, : g.shape[1], : h.shape[1]]
            for target, words, terms in (
                (tier_rows[batch.first_tier][1], batch.first_words, block.mT @ g),
                (tier_rows[batch.second_tier][0], batch.second_words, block @ h),
            ):
                target.add_(torch.zeros_like(target).index_put_((words,), terms, accumulate=True).conj())

    def _propagate_forward(self, index: GpuIndex, matrices: Any) -> tuple[Any, Any, float]:
        """Return the unit vector l before each position, l·M, and the sum of the chunks' logarithms."""
        vectors = self._boundary.repeat(index.active_counts[0], 1)
        lefts, products = vectors.new_empty((2, len(index.matrix_ids), self._max_rank))
        steps = (x.split(index.active_counts) for x in (index.matrix_ids, lefts, products))
        for ids, left, result in zip(*steps, strict=True):
            left.copy_(vectors[: len(ids)])
            torch.sum(matrices[ids] * left[:, None], dim=2, out=result)
            torch.div(result, _compute_norms(result), out=vectors[: len(ids)])
        final_values = _compute_norms((vectors * self._boundary).sum(dim=1, keepdim=True))
        log_sum = sum(values.log().sum(dtype=torch.float64) for values in (_compute_norms(products), final_values))
        return lefts, products, float(log_sum)

    def _propagate_backward(self, index: GpuIndex, matrices: Any) -> Any:
        """Return the unit vector r after each position."""
        vectors = self._boundary.repeat(index.active_counts[0], 1)
        rights = vectors.new_empty((len(index.matrix_ids), self._max_rank))
        steps = (x.split(index.active_counts)[::-1] for x in (index.matrix_ids, rights))
        for ids, right in zip(*steps, strict=True):
            right.copy_(vectors[: len(ids)])
            result = (matrices[ids] * right[:, :, None]).sum(dim=1)
            torch.div(result, _compute_norms(result), out=vectors[: len(ids)])
        return rights


def _get_tier_rows(tables: FactorTables) -> list[list[Any]]:
    """Return views of gᵀ and h for each tier, followed by those of the boundary, or only fᵀ for dense matrices."""
    tier_rows = [[tier.factors[0].mT, *tier.factors[1:]] for tier in tables.matrices.tiers]
    return tier_rows if tables.is_dense else [*tier_rows, list(tables.array[:, None, -1:, : tables.dim])]


def _compute_norms(vectors: Any) -> Any:
    return torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp_(min=EPSILON**0.5)
