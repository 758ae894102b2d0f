"""The task in which a random span of a passage has to retrieve that passage among those of its batch."""

from dataclasses import dataclass

import numpy as np

from lexloom.arrays import Array
from lexloom.pretrained.token_sequences import concatenate_ranges
from lexloom.text.blocks import TokenBlock
from lexloom.utils.threads import map_threads

BATCH_SIZE = 1024  # passages, each a negative for the others
_MAX_CONTEXT_TOKENS = 200
_COSINE_SCALE = 20
_SOFTMAX_BLOCK_ROWS = 256


@dataclass(frozen=True)
class Spans:
    """Token offsets: a span from `starts` to `stops`, inside a context from `context_starts` to `context_stops`."""

    starts: Array
    stops: Array
    context_starts: Array
    context_stops: Array

    def gather_spans(self, tokens: Array) -> TokenBlock:
        return concatenate_ranges(tokens, self.starts[:, None], (self.stops - self.starts)[:, None])

    def build_batch(self, tokens: Array) -> TokenBlock:
        """Return the spans, then their contexts. Every second context lacks its span, which teaches related words."""
        resume_offsets = np.where(np.arange(len(self.starts)) % 2, self.stops, self.starts)
        starts = np.block([[self.starts, self.context_starts], [self.stops, resume_offsets]]).T
        stops = np.block([[self.stops, self.starts], [self.stops, self.context_stops]]).T
        return concatenate_ranges(tokens, starts, stops - starts)


def select_batch(passage_indices: Array, generator: np.random.Generator) -> Array:
    return generator.choice(passage_indices, min(BATCH_SIZE, len(passage_indices)), replace=False)


def sample_spans(
    passages: TokenBlock, indices: Array, length_range: tuple[int, int], generator: np.random.Generator
) -> Spans:
    """Return a random span of each of these passages, of at most half its tokens."""
    passage_lengths = passages.offsets[indices + 1] - passages.offsets[indices]
    context_lengths = np.minimum(passage_lengths, _MAX_CONTEXT_TOKENS)
    context_starts = passages.offsets[indices] + generator.integers(passage_lengths - context_lengths + 1)
    lengths = np.minimum(generator.integers(*length_range, len(indices), endpoint=True), context_lengths // 2)
    starts = context_starts + generator.integers(context_lengths - lengths + 1)
    return Spans(starts, starts + lengths, context_starts, context_starts + context_lengths)


def compute_probabilities(spans: Array, contexts: Array) -> Array:
    """Return the softmax over the contexts, for each span."""
    probabilities = np.empty((len(spans), len(contexts)), np.float32)

    def fill_rows(start: int) -> None:
        scores = probabilities[start : start + _SOFTMAX_BLOCK_ROWS]
        np.exp(np.matmul(spans[start : start + len(scores)] * _COSINE_SCALE, contexts.T, out=scores), out=scores)
        scores /= scores.sum(axis=1, keepdims=True)

    list(map_threads(fill_rows, range(0, len(spans), _SOFTMAX_BLOCK_ROWS)))
    return probabilities
