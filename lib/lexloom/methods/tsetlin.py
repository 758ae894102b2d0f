"""Logical word embeddings: a word's vector is its weights on clauses that predict it."""

from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from lexloom.alignment import PROCRUSTES_ALIGNER
from lexloom.errors import InputError
from lexloom.methods import Method
from lexloom.settings import Footprint, WordSpaceSettings
from lexloom.spaces.words import MAX_DIM
from lexloom.text.blocks import partition_range
from lexloom.training_inputs import ParallelTokenInput
from lexloom.tsetlin.space import TsetlinSpace

_MAX_TRAINING_TOKENS = 100_000_000  # a larger corpus is sampled
_DEFAULT_EXAMPLES_RANGE = 100, 500  # per word


class Settings(WordSpaceSettings):
    method: Literal["tsetlin"] = "tsetlin"
    words: int = Field(10_000, ge=2, le=200_000)
    dim: int = Field(400, ge=1, le=MAX_DIM)
    banks: int = Field(4, ge=1, le=MAX_DIM)
    margin: int = Field(800, ge=1, le=1_000_000)
    specificity: float = Field(2.0, ge=1, le=100)
    max_literals: int = Field(3, ge=1, le=1000)
    context: int = Field(24, ge=2, le=256)
    accumulation: int = Field(60, ge=1, le=100)
    examples: int | None = Field(None, ge=1, le=1_000_000)
    seed: int = Field(0, ge=0, lt=2**32)

    def count_training_tokens(self, tokens: int) -> int:
        return min(tokens, _MAX_TRAINING_TOKENS)

    def estimate_footprint(self, words: int) -> Footprint:
        word_count = min(words, self.words)
        cell_count, table_bytes = word_count * self.dim, self.estimate_text_table_bytes(word_count, self.dim)
        return Footprint(memory_bytes=20 * cell_count, storage_bytes=8.2 * cell_count + table_bytes)


def train(settings: Settings, data: ParallelTokenInput[TsetlinSpace]) -> TsetlinSpace:
    """Train the autoencoder, starting from the clauses and weights of `data.warm_start_space` if it is set."""
    from lexloom.tsetlin.autoencoder import sample_contexts, train_bank

    words = data.vocabulary.words[: settings.words]
    frequencies = data.vocabulary.frequencies[: settings.words]
    if len(words) < 2:
        raise InputError(f"The method tsetlin requires at least 2 distinct words, but the corpus has {len(words)}.")
    sample_fraction = _MAX_TRAINING_TOKENS / frequencies.sum()
    arrays = sample_contexts(data.read_blocks(), len(words), settings.context, sample_fraction, settings.seed)
    if data.warm_start_space:
        arrays = {**arrays, **data.warm_start_space.remap_to_vocabulary(words)}
    default_examples = int(np.clip(frequencies.mean() / 4, *_DEFAULT_EXAMPLES_RANGE))
    settings = settings.model_copy(update={"examples": settings.examples or default_examples})
    jobs = [(index, clauses) for index, clauses in enumerate(partition_range(settings.dim, settings.banks)) if clauses]
    banks = list(data.parallel_map(partial(train_bank, settings), arrays, jobs))
    included = np.vstack([bank["included"] for bank in banks])
    weights = np.hstack([bank["weights"] for bank in banks])
    vectors = weights.astype(np.float32)
    space = TsetlinSpace(words, vectors, frequencies, data.tokenizer, included=included, weights=weights)
    return space.with_pooling(settings.pooling)


METHOD = Method(Settings, ParallelTokenInput, train, TsetlinSpace.open, aligner=PROCRUSTES_ALIGNER)
