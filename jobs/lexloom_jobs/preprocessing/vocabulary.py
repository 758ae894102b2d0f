"""Builds the vocabulary from token shards."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.errors import InputError
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.artifacts.pipeline_state import COUNTING_VERSION, CorpusChange, PipelineState
from lexloom_jobs.artifacts.token_blocks import StoredBlock, partition_blocks
from lexloom_jobs.artifacts.vocabulary import VOCABULARY_FILE
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.utils.arrow_io import read_table, serialize_table
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

_TOTALS_FILE = "totals.arrow"  # the frequency of every word, unsorted, for the next run's incremental update
_TOKENS_PER_TASK = 1 << 29
_ROWS_PER_MERGE = 1 << 22


class VocabularyMetadata(TypedDict):
    words: int
    distinct_words: int  # in the corpus
    known_tokens: int  # occurrences of the vocabulary's words


def create_vocabulary_stage(
    blocks: Sequence[StoredBlock], max_words: int, min_count: int, engines: EngineManager, state: PipelineState
) -> Stage[VocabularyMetadata]:
    def compute(writer: ArtifactWriter) -> VocabularyMetadata:
        totals = compute_word_totals(blocks, state.compute_change(blocks), engines, writer)
        writer.write(_TOTALS_FILE, serialize_table(totals))

        frequent_words = totals.filter(pc.greater_equal(totals["frequency"], min_count))
        if len(frequent_words) == 0:
            raise InputError(f"cooccurrence.min_count: no word occurs {min_count} times. Lower it.")
        sort_keys = [("frequency", "descending"), ("word", "ascending")]
        vocabulary = frequent_words.take(pc.select_k_unstable(frequent_words, max_words, sort_keys))
        writer.write(VOCABULARY_FILE, serialize_table(vocabulary))
        return {
            "words": len(vocabulary),
            "distinct_words": len(totals),
            "known_tokens": pc.sum(vocabulary["frequency"]).as_py(),
        }

    inputs = {"words": compute_digest(sorted(block.words_file.entry.checksum for block in blocks))}
    return Stage("vocabulary", COUNTING_VERSION, {"size": max_words, "min_count": min_count}, inputs, compute)


def compute_word_totals(
    blocks: Sequence[StoredBlock], change: CorpusChange | None, engines: EngineManager, writer: ArtifactWriter
) -> pa.Table:
    """Return the frequency of every word. With a `change`, update the previous totals instead of recounting."""
    scratch_writer = writer.create_child_writer()

    def count_on_spark(selected_blocks: Sequence[StoredBlock]) -> Iterator[pa.Table]:
        partitions = partition_blocks(selected_blocks, engines.spark_slots, _TOKENS_PER_TASK)
        tasks = [partial(_count_words, partition, scratch_writer) for partition in partitions]
        return map(read_table, engines.run_on_spark(tasks))

    if change:
        removed_tables = map(_negate_frequencies, count_on_spark(change.removed))
        previous_totals = read_table(change.vocabulary[_TOTALS_FILE])
        totals = _sum_frequencies(chain([previous_totals], count_on_spark(change.added), removed_tables))
    else:
        totals = _sum_frequencies(count_on_spark(blocks))
    scratch_writer.discard()
    return totals


def _count_words(blocks: Iterable[StoredBlock], scratch_writer: ArtifactWriter) -> StoredFile:
    totals = _sum_frequencies(read_table(block.words_file) for block in blocks)
    return scratch_writer.create_child_writer().write("words.arrow", serialize_table(totals))


def _negate_frequencies(table: pa.Table) -> pa.Table:
    return table.set_column(1, "frequency", pc.negate(table["frequency"]))


def _sum_frequencies(tables: Iterable[pa.Table]) -> pa.Table:
    totals: list[pa.Table] = []  # empty, or the sum so far
    for batch in batch_by_weight(tables, len, _ROWS_PER_MERGE):
        rows = pa.concat_tables([*totals, *batch]).combine_chunks()
        words = rows["word"].chunk(0).dictionary_encode()
        frequencies = np.zeros(len(words.dictionary), np.int64)
        np.add.at(frequencies, words.indices.to_numpy(), rows["frequency"].to_numpy())
        totals = [pa.table({"word": words.dictionary, "frequency": frequencies})]
    return totals[0].filter(pc.greater(totals[0]["frequency"], 0))
