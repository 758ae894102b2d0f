"""Counts context words by presence or by position, in the same map and reduce rounds as `cooccurrence`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict

import numpy as np

from lexloom.counts.matrix import plan_bands
from lexloom.text.blocks import UNKNOWN_TOKEN_ID
from lexloom.text.positions import MAX_TOKEN_DISTANCE, PositionSlots
from lexloom_jobs.artifacts.count_bands import write_bands
from lexloom_jobs.artifacts.token_blocks import StoredBlock, compute_blocks_digest, partition_blocks, read_blocks
from lexloom_jobs.artifacts.vocabulary import read_vocabulary
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.cooccurrence import TOKENS_PER_TASK, PartialCounts, sum_partial_counts
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter


@dataclass(frozen=True)
class ContextCountSettings:
    word_count: int  # only this many of the most frequent words are counted
    context_size: int | None  # None counts positions
    min_count: int = 1  # rarer cells are not stored

    @property
    def depth(self) -> int:
        return 1 if self.context_size else PositionSlots.from_text_window().slot_count

    @property
    def window(self) -> int:
        """The co-occurrence window that gives about as many pairs."""
        return -(-self.context_size // 2) if self.context_size else MAX_TOKEN_DISTANCE


class ContextCountsMetadata(TypedDict):
    stored_cells: int


def create_context_counts_stage(
    blocks: Sequence[StoredBlock], vocabulary_file: StoredFile, settings: ContextCountSettings, engines: EngineManager
) -> Stage[ContextCountsMetadata]:
    partitions = partition_blocks(blocks, engines.spark_slots, TOKENS_PER_TASK, settings.window)

    def compute(writer: ArtifactWriter) -> ContextCountsMetadata:
        frequencies = read_vocabulary(vocabulary_file).frequencies[: settings.word_count]
        bands = plan_bands(frequencies, settings.window, settings.depth)
        scratch_writer = writer.create_child_writer()
        tasks = [
            partial(_count_partition, partition, vocabulary_file, settings, bands, scratch_writer)
            for partition in partitions
        ]
        cell_count = sum_partial_counts(tasks, engines, writer, settings.depth, settings.min_count)
        scratch_writer.discard()
        return {"stored_cells": cell_count}

    inputs = {"tokens": compute_blocks_digest(blocks), "vocabulary": vocabulary_file.entry.checksum}
    stage_settings = {"words": settings.word_count, "context": settings.context_size, "min_count": settings.min_count}
    return Stage("pairing", 1, stage_settings, inputs, compute)


def _count_partition(
    partition: Iterable[StoredBlock],
    vocabulary_file: StoredFile,
    settings: ContextCountSettings,
    bands: list[range],
    scratch_writer: ArtifactWriter,
) -> PartialCounts:
    from lexloom.counts.context_counts import count_positions, count_presence

    blocks = (
        replace(block, tokens=np.where(block.tokens < settings.word_count, block.tokens, UNKNOWN_TOKEN_ID))
        for block in read_blocks(partition, vocabulary_file)
    )
    if settings.context_size:
        return write_bands(count_presence(blocks, bands, settings.context_size), scratch_writer), {}
    return write_bands(count_positions(blocks, bands, PositionSlots.from_text_window()), scratch_writer), {}
