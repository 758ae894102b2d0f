"""Bayesian word profiles: for each word, the context words whose probability it increases."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from lexloom.alignment import PROCRUSTES_ALIGNER
from lexloom.arrays import Array, normalize_rows
from lexloom.bayes.space import BayesSpace, ProfileTable
from lexloom.errors import InputError
from lexloom.methods import Method
from lexloom.settings import Footprint, MethodSettings
from lexloom.spaces.words import MAX_DIM, MAX_WORDS
from lexloom.text.blocks import partition_range
from lexloom.text.positions import PositionSlots
from lexloom.training_inputs import ContextCountsInput
from lexloom.utils.threads import get_thread_count, map_threads

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SVD_ENTRIES_PER_WORD = 200


class Settings(MethodSettings):
    method: Literal["bayes"] = "bayes"
    words: int = Field(50_000, ge=2, le=MAX_WORDS)
    context: int = Field(24, ge=2, le=256)
    positions: bool = False
    min_count: int = Field(2, ge=1, lt=2**31)
    threshold: float = Field(0.1, ge=0)
    keep: int = Field(1000, ge=1, le=MAX_WORDS)
    relevance: float = Field(0.25, ge=0)
    neighbors: int = Field(2, ge=0, le=8)
    entries: int = Field(10, ge=1, le=1000)
    dim: int = Field(200, ge=1, le=MAX_DIM)

    def estimate_footprint(self, words: int) -> Footprint:
        word_count = min(words, self.words)
        # Halved, because most words are too rare to fill their profiles.
        table_bytes = 8 * word_count * min(self.keep, word_count) * (1 + self.positions) / 2
        return Footprint(
            memory_bytes=8 * table_bytes + 4 * word_count * (7 * self.dim + 300),
            storage_bytes=table_bytes + 4 * word_count * self.dim,
        )


def train(settings: Settings, data: ContextCountsInput) -> BayesSpace:
    """Compute the profiles from bands of `lexloom.counts.context_counts` over the first `settings.words` words."""
    from lexloom.bayes.profiles import (
        PruningOptions,
        compute_positional_profiles,
        compute_presence_profiles,
        select_top_entries,
    )

    words = data.vocabulary.words[: settings.words]
    frequencies = data.vocabulary.frequencies[: settings.words]
    pruning = PruningOptions(settings.min_count, settings.threshold, settings.keep)
    profiles = {"plain": compute_presence_profiles(data.read_presence_bands, len(words), pruning)}
    if not profiles["plain"].nnz:
        raise InputError(
            f"All profiles are empty with threshold={settings.threshold} and min_count={settings.min_count}. "
            "Use a larger corpus, or lower threshold or min_count."
        )
    if data.read_position_bands:
        profiles["positional"] = compute_positional_profiles(
            data.read_position_bands(), frequencies, data.token_count, PositionSlots.from_text_window(), pruning
        )
    vectors = _compute_word_vectors(select_top_entries(profiles["plain"], _SVD_ENTRIES_PER_WORD), settings.dim)
    tables = {name: ProfileTable(matrix.data, matrix.indices, matrix.indptr) for name, matrix in profiles.items()}
    options = settings.model_dump(include={"relevance", "neighbors", "entries"})
    return BayesSpace(words, vectors, frequencies, data.tokenizer, profile_tables=tables, refinement_options=options)


def _compute_word_vectors(profiles: csr_array, dim: int) -> Array:
    """Return the L2-normalized rows of U·√S. Columns beyond the rank of `profiles` are zero."""
    from lexloom.numerics.lanczos import compute_truncated_svd

    word_count = profiles.shape[0]

    def split_rows(matrix: csr_array) -> list[csr_array]:
        return [matrix[rows.start : rows.stop] for rows in partition_range(word_count, 4 * get_thread_count())]

    def multiply_partitions(partitions: list[csr_array], block: Array) -> Array:
        return np.concatenate(list(map_threads(lambda partition: partition @ block, partitions)))

    transposed_partitions = split_rows(profiles.T.tocsr())
    row_partitions = split_rows(profiles)

    def multiply_gram_matrix(block: Array) -> Array:
        return multiply_partitions(row_partitions, multiply_partitions(transposed_partitions, block))

    vectors, values = compute_truncated_svd(multiply_gram_matrix, word_count, min(dim, word_count), tolerance=0.05)
    vectors *= np.sqrt(values * (values > 1e-3 * values[0])).astype(np.float32)
    vectors[np.diff(profiles.indptr) == 0] = 0
    return np.pad(normalize_rows(vectors), ((0, 0), (0, dim - vectors.shape[1])))


METHOD = Method(Settings, ContextCountsInput, train, BayesSpace.open, aligner=PROCRUSTES_ALIGNER)
