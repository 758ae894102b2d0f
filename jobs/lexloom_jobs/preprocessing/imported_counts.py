"""Imports an external count matrix into the format of the counts stage."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from lexloom.counts.matrix import Band
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.artifacts.count_bands import write_bands
from lexloom_jobs.artifacts.vocabulary import VOCABULARY_FILE
from lexloom_jobs.corpus.shards import Split, compute_shard_digest
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.cooccurrence import CountsMetadata
from lexloom_jobs.readers.matrices import read_count_matrix, read_word_list
from lexloom_jobs.utils.arrow_io import serialize_table
from lexloom_registry.storage.artifact_writer import ArtifactWriter


def create_imported_counts_stage(
    matrix_split: Split, words_split: Split, tokenizer: Tokenizer
) -> Stage[CountsMetadata]:
    def compute(writer: ArtifactWriter) -> CountsMetadata:
        words = read_word_list(words_split, tokenizer)
        cell_counts: list[int] = []

        def iter_bands() -> Iterator[Band]:
            for band in read_count_matrix(matrix_split, words):
                cell_counts.append(len(band.columns))
                yield band

        writer.add_files(write_bands(iter_bands(), writer))
        table = pa.table({"word": pa.array(words, pa.large_string()), "frequency": np.zeros(len(words), np.int64)})
        writer.write(VOCABULARY_FILE, serialize_table(table))
        return {"words": len(words), "stored_cells": sum(cell_counts)}

    # With a window of 1, the unit of a cell is one count.
    settings = {"window": 1, "tokenizer": tokenizer.cache_key_fields}
    inputs = {"files": compute_shard_digest((matrix_split, words_split))}
    return Stage("imported-counts", 3, settings, inputs, compute)
