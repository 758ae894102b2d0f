"""Builds the co-occurrence matrix from token shards, in a map round and a reduce round of Spark tasks.

Each map task writes partial counts, and each reduce task sums one band of rows.

In a full count, a map task counts one partition of the tokens. In an incremental update, the partial counts are the
previous counts renumbered, plus the added text, minus the removed text, plus the cells of words that are new to the
vocabulary. The counts are integers, so both give bit-identical results.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NotRequired, TypedDict

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array
from lexloom.counts.matrix import check_overflow, plan_bands
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock
from lexloom.utils.batching import batch_by_weight
from lexloom.utils.progress import progress_range
from lexloom_jobs.artifacts.count_bands import read_band, write_bands
from lexloom_jobs.artifacts.pipeline_state import COUNTING_VERSION, CorpusChange, PipelineState
from lexloom_jobs.artifacts.token_blocks import (
    StoredBlock,
    compute_blocks_digest,
    look_up_ids,
    partition_blocks,
    read_blocks,
)
from lexloom_jobs.artifacts.vocabulary import VOCABULARY_FILE, read_vocabulary
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.utils.arrow_io import read_table
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter

TOKENS_PER_TASK = 48 << 20  # a task needs about 12 bytes per token
_RENUMBERING_BYTES_PER_TASK = 128 << 20
_MAX_SEARCHED_TOKENS_PER_TASK = 1 << 30  # in the search for new vocabulary words

BandFiles = dict[str, StoredFile]
PartialCounts = tuple[BandFiles, BandFiles]  # bands to add, and bands to subtract


class CountsMetadata(TypedDict):
    words: int
    stored_cells: int
    updated: NotRequired[bool]  # whether it started from the previous run's counts


def create_counts_stage(
    blocks: Sequence[StoredBlock],
    vocabulary_file: StoredFile,
    window: int,
    engines: EngineManager,
    state: PipelineState,
) -> Stage[CountsMetadata]:
    def compute(writer: ArtifactWriter) -> CountsMetadata:
        frequencies = read_vocabulary(vocabulary_file).frequencies
        check_overflow(frequencies, window)
        counter = _PartialCounter(
            vocabulary_file, plan_bands(frequencies, window), window, writer.create_child_writer()
        )
        change = state.compute_change(blocks)
        update_tasks = counter.plan_update(change, engines.spark_slots) if change else None
        tasks = update_tasks or counter.plan_counting(blocks, engines.spark_slots)
        cell_count = sum_partial_counts(tasks, engines, writer)
        counter.scratch_writer.discard()
        return {"stored_cells": cell_count, "words": len(frequencies), "updated": bool(update_tasks)}

    inputs = {"tokens": compute_blocks_digest(blocks), "vocabulary": vocabulary_file.entry.checksum}
    return Stage("counts", COUNTING_VERSION, {"window": window}, inputs, compute)


def sum_partial_counts(
    tasks: Sequence[Callable[[], PartialCounts]],
    engines: EngineManager,
    writer: ArtifactWriter,
    depth: int = 1,
    min_count: int = 1,
) -> int:
    """Run the map `tasks`, write the sum of each band with `writer`, and return the number of stored cells."""
    terms_by_band: dict[str, tuple[list[StoredFile], list[StoredFile]]] = defaultdict(lambda: ([], []))
    with progress_range(0, 0.7):
        for added_files, subtracted_files in engines.run_on_spark(tasks):
            for name, file in added_files.items():
                terms_by_band[name][0].append(file)
            for name, file in subtracted_files.items():
                terms_by_band[name][1].append(file)
    with progress_range(0.7, 1):
        reduce_tasks = [partial(_sum_band, *terms, depth, min_count, writer) for terms in terms_by_band.values()]
        band_sums = engines.run_on_spark(reduce_tasks)
    writer.add_files({name: file for files, _ in band_sums for name, file in files.items()})
    return sum(cell_count for _, cell_count in band_sums)


@dataclass(frozen=True)
class _PartialCounter:
    """Plans the map tasks, which are its bound methods. A new word is one that the previous vocabulary lacks."""

    vocabulary_file: StoredFile
    bands: list[range]
    window: int
    scratch_writer: ArtifactWriter

    def plan_counting(self, blocks: Sequence[StoredBlock], slot_count: int) -> list[Callable[[], PartialCounts]]:
        partitions = partition_blocks(blocks, slot_count, TOKENS_PER_TASK, self.window)
        return [partial(self._count_added_blocks, partition) for partition in partitions]

    def plan_update(self, change: CorpusChange, slot_count: int) -> list[Callable[[], PartialCounts]] | None:
        """Return None if the window has changed, or if a full recount is cheaper."""
        previous_vocabulary = change.vocabulary[VOCABULARY_FILE]
        frequencies = read_table(self.vocabulary_file)["frequency"].to_numpy()
        new_word_token_count = int(frequencies[self._compute_new_word_mask(previous_vocabulary)].sum())
        context_token_count = new_word_token_count * (2 * self.window + 1)
        context_cost = 4 * context_token_count  # the contexts of new words are counted twice
        retained_token_count = sum(block.token_count for block in change.retained)
        if change.counts.manifest.settings["window"] != self.window or context_cost >= retained_token_count:
            return None

        search_partitions = []
        if context_cost:
            tokens_per_task = min(_MAX_SEARCHED_TOKENS_PER_TASK, TOKENS_PER_TASK * retained_token_count // context_cost)
            search_partitions = partition_blocks(change.retained, slot_count, tokens_per_task)
        removed_partitions = partition_blocks(change.removed, slot_count, TOKENS_PER_TASK, self.window)
        band_groups = batch_by_weight(
            change.counts.files.values(), lambda file: file.entry.size, _RENUMBERING_BYTES_PER_TASK
        )
        return [
            *(partial(self._count_new_words, blocks, previous_vocabulary) for blocks in search_partitions),
            *self.plan_counting(change.added, slot_count),
            *(partial(self._count_removed_blocks, blocks, previous_vocabulary) for blocks in removed_partitions),
            *(partial(self._renumber_bands, files, previous_vocabulary) for files in band_groups),
        ]

    def _count_added_blocks(self, blocks: Iterable[StoredBlock]) -> PartialCounts:
        return self._count_bands(read_blocks(blocks, self.vocabulary_file)), {}

    def _count_removed_blocks(self, blocks: Iterable[StoredBlock], previous_vocabulary: StoredFile) -> PartialCounts:
        is_old_word = ~self._compute_new_word_mask(previous_vocabulary)
        token_blocks = read_blocks(blocks, self.vocabulary_file)
        return {}, self._count_bands(_restrict_vocabulary(block, is_old_word) for block in token_blocks)

    def _count_new_words(self, blocks: Iterable[StoredBlock], previous_vocabulary: StoredFile) -> PartialCounts:
        """Count the contexts of new words with all words, and subtract the same with only the old words."""
        from lexloom.counts.incremental import extract_context_windows

        words = read_table(self.vocabulary_file)["word"]
        is_new_word = self._compute_new_word_mask(previous_vocabulary)
        new_words = words.filter(is_new_word)
        context_words, context_offsets = [], []
        for block in blocks:
            block_words = block.read_words()
            is_new_block_word = look_up_ids(block_words, new_words) != UNKNOWN_TOKEN_ID
            if is_new_block_word.any():
                windows = extract_context_windows(block.read_tokens(), is_new_block_word, self.window)
                context_words.append(block_words.take(windows.tokens))
                context_offsets.append(windows.offsets)
        # One lookup for all blocks: building the vocabulary's hash table costs more than these few tokens do.
        chunks = chain.from_iterable(array.chunks for array in context_words)
        token_ids = look_up_ids(pa.chunked_array(chunks, words.type), words)
        ids_by_block = np.split(token_ids, np.cumsum(list(map(len, context_words))))
        contexts = [TokenBlock(ids, offsets) for ids, offsets in zip(ids_by_block, context_offsets, strict=False)]
        old_word_contexts = (_restrict_vocabulary(context, ~is_new_word) for context in contexts)
        return self._count_bands(contexts), self._count_bands(old_word_contexts)

    def _renumber_bands(self, files: Iterable[StoredFile], previous_vocabulary: StoredFile) -> PartialCounts:
        from lexloom.counts.incremental import renumber_bands

        new_ids = look_up_ids(read_table(previous_vocabulary)["word"], read_table(self.vocabulary_file)["word"])
        return write_bands(renumber_bands(map(read_band, files), new_ids, self.bands), self.scratch_writer), {}

    def _count_bands(self, blocks: Iterable[TokenBlock]) -> BandFiles:
        from lexloom.counts.cooccurrence import count_bands

        return write_bands(count_bands(blocks, self.bands, self.window), self.scratch_writer)

    def _compute_new_word_mask(self, previous_vocabulary: StoredFile) -> Array:
        words, previous_words = read_table(self.vocabulary_file)["word"], read_table(previous_vocabulary)["word"]
        return look_up_ids(words, previous_words) == UNKNOWN_TOKEN_ID


def _restrict_vocabulary(block: TokenBlock, is_retained: Array) -> TokenBlock:
    """Replace the tokens of the words outside the mask `is_retained` with UNKNOWN_TOKEN_ID."""
    word_count = len(is_retained)
    id_map = np.where(is_retained, np.arange(word_count, dtype=np.uint32), UNKNOWN_TOKEN_ID)
    id_map = np.append(id_map, UNKNOWN_TOKEN_ID)  # for the tokens that are already unknown
    return TokenBlock(id_map[np.minimum(block.tokens, word_count)], block.offsets)


def _sum_band(
    added_files: Iterable[StoredFile],
    subtracted_files: Iterable[StoredFile],
    depth: int,
    min_count: int,
    writer: ArtifactWriter,
) -> tuple[BandFiles, int]:
    from lexloom.counts.cooccurrence import sum_bands

    negated_bands = (replace(band, values=-band.values.astype(np.int64)) for band in map(read_band, subtracted_files))
    band = sum_bands(chain(map(read_band, added_files), negated_bands), depth)
    if min_count > 1:
        band = band.filter_by_min_count(min_count)
    return write_bands([band], writer), len(band.columns)
