"""Finds the corpus's phrases: a stage for each shard counts its adjacent pairs, and one stage sums and scores them.

That stage takes three rounds of Spark tasks. The first sums the words' frequencies. The second gives the pairs of
frequent words global ids, and partitions them into buckets. The third sums and scores one bucket in each task.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.text import phrases
from lexloom.text.blocks import UNKNOWN_TOKEN_ID
from lexloom.text.phrases import PairCounts, PhraseSettings
from lexloom.text.tokenizer import Tokenizer
from lexloom.utils.batching import batch_by_weight
from lexloom.utils.progress import progress_range
from lexloom_jobs.artifacts.token_blocks import StoredBlock, look_up_ids, partition_blocks, write_word_table
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.document_reader import DocumentReader, ReadCounters, check_tokenizable
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.preprocessing.tokenization import BLOCK_CHARACTERS, get_document_weight
from lexloom_jobs.preprocessing.vocabulary import compute_word_totals
from lexloom_jobs.utils.arrow_io import read_arrays, read_table, serialize_arrays, serialize_table
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

PHRASES_FILE = "phrases.json"
TOKENS_PER_TASK = 32 << 20  # about 10 million pairs


class PairShardMetadata(ReadCounters):
    blocks: list[int]  # token counts


class PhrasesMetadata(TypedDict):
    phrases: int


def create_pairs_stage(shard: Shard, corpus: CorpusSettings, tokenizer: Tokenizer) -> Stage[PairShardMetadata]:
    corpus = corpus.model_copy(update={"id_field": None})
    return Stage(
        "pairs",
        version=1,
        settings={"corpus": corpus.cache_key_fields, "tokenizer": tokenizer.cache_key_fields},
        inputs={"files": compute_shard_digest(shard)},
        compute=partial(_write_pairs, shard, corpus, tokenizer),
        precheck=partial(check_tokenizable, shard, corpus, tokenizer),
        weight=sum(split.text_bytes for split in shard),
    )


def create_phrases_stage(
    shards: Sequence[Artifact[PairShardMetadata]],
    tokenizer: Tokenizer,
    settings: PhraseSettings,
    engines: EngineManager,
) -> Stage[PhrasesMetadata]:
    # In place of its tokens, each block has its pairs.
    blocks = [
        StoredBlock(shard[f"words-{index}.arrow"], shard[f"pairs-{index}.arrow"], token_count)
        for shard in shards
        for index, token_count in enumerate(shard.metadata["blocks"])
        if token_count
    ]

    def compute(writer: ArtifactWriter) -> PhrasesMetadata:
        terms = _find_phrases(blocks, tokenizer, settings, engines, writer) if blocks else []
        writer.write_json(PHRASES_FILE, terms)
        return {"phrases": len(terms)}

    inputs = {"pairs": compute_digest(sorted(block.checksums for block in blocks))}
    return Stage("phrases", 1, {"tokenizer": tokenizer.cache_key_fields, **settings.model_dump()}, inputs, compute)


def _write_pairs(
    shard: Shard, corpus: CorpusSettings, tokenizer: Tokenizer, writer: ArtifactWriter
) -> PairShardMetadata:
    from lexloom.text.compiled_tokenizer import tokenize_with_adjacency

    reader, token_counts = DocumentReader(shard, corpus), []
    batches = batch_by_weight((text for _, text in reader), get_document_weight, BLOCK_CHARACTERS)
    for index, texts in enumerate(batches):
        words, block, is_adjacent = tokenize_with_adjacency(texts, tokenizer)
        write_word_table(index, pa.array(words, pa.large_string()), block, writer)
        _write_pair_counts(f"pairs-{index}.arrow", phrases.count_pairs(block, is_adjacent), writer)
        token_counts.append(len(block.tokens))
    return {**reader.counters, "blocks": token_counts}


def _find_phrases(
    blocks: Sequence[StoredBlock],
    tokenizer: Tokenizer,
    settings: PhraseSettings,
    engines: EngineManager,
    writer: ArtifactWriter,
) -> list[str]:
    """Return the phrases in lexicographic order, so that a change in their counts alone leaves the tokens cached."""
    with progress_range(0, 0.2):
        totals = compute_word_totals(blocks, None, engines, writer)
    # Sorted, so that ties do not depend on how the corpus is sharded.
    candidates = totals.filter(pc.greater_equal(totals["frequency"], settings.min_count)).sort_by("word")
    if not len(candidates):
        return []
    words = candidates["word"].to_pylist()
    candidates = candidates.append_column("starts_term", pa.array(phrases.find_term_prefixes(words, tokenizer)))

    scratch_writer = writer.create_child_writer()
    partitions = partition_blocks(blocks, engines.spark_slots, TOKENS_PER_TASK)
    finder = _PhraseFinder(
        scratch_writer.write("candidates.arrow", serialize_table(candidates)),
        sum(block.token_count for block in blocks),
        len(partitions),
        settings,
        scratch_writer,
    )
    with progress_range(0.2, 0.7):
        files_by_task = engines.run_on_spark([partial(finder.partition_pairs, partition) for partition in partitions])
    with progress_range(0.7, 1):
        tasks = [partial(finder.score_bucket, files) for files in zip(*files_by_task, strict=True)]
        selections = engines.run_on_spark(tasks)
    scratch_writer.discard()
    keys, _ = phrases.select_most_frequent(phrases.sum_pair_counts(selections), settings.limit)
    pairs = zip(*phrases.unpack_pairs(keys), strict=True)
    return sorted(phrases.join_phrase(words[left], words[right], tokenizer) for left, right in pairs)


@dataclass(frozen=True)
class _PhraseFinder:
    """The tasks are its bound methods. A global word id is a row of `candidates_file`."""

    candidates_file: StoredFile
    token_count: int
    bucket_count: int
    settings: PhraseSettings
    scratch_writer: ArtifactWriter

    def partition_pairs(self, blocks: Sequence[StoredBlock]) -> list[StoredFile]:
        """Return a file of partial counts for each bucket."""
        candidate_words = read_table(self.candidates_file)["word"]

        def read_candidate_pairs(block: StoredBlock) -> PairCounts:
            global_ids = look_up_ids(block.read_words(), candidate_words)
            keys, counts = _read_pair_counts(block.tokens_file)
            left_ids, right_ids = (global_ids[ids] for ids in phrases.unpack_pairs(keys))
            is_candidate = (left_ids != UNKNOWN_TOKEN_ID) & (right_ids != UNKNOWN_TOKEN_ID)
            return phrases.pack_pairs(left_ids, right_ids)[is_candidate], counts[is_candidate]

        keys, counts = phrases.sum_pair_counts(map(read_candidate_pairs, blocks))
        buckets = np.add(*phrases.unpack_pairs(keys)) % self.bucket_count
        boundaries = np.cumsum(np.bincount(buckets, minlength=self.bucket_count))[:-1]
        writer = self.scratch_writer.create_child_writer()
        return [
            _write_pair_counts(f"bucket-{bucket}.arrow", (keys[rows], counts[rows]), writer)
            for bucket, rows in enumerate(np.split(buckets.argsort(), boundaries))
        ]

    def score_bucket(self, files: Sequence[StoredFile]) -> PairCounts:
        """Return the most frequent of the bucket's pairs that are phrases."""
        candidates = read_table(self.candidates_file)
        frequencies = candidates["frequency"].to_numpy()
        keys, counts = phrases.sum_pair_counts(map(_read_pair_counts, files))
        left_ids, right_ids = phrases.unpack_pairs(keys)
        scores = phrases.compute_npmi(counts, frequencies[left_ids], frequencies[right_ids], self.token_count)
        is_phrase = (counts >= self.settings.min_count) & (scores >= self.settings.min_npmi)
        is_phrase &= ~candidates["starts_term"].to_numpy()[right_ids]
        return phrases.select_most_frequent((keys[is_phrase], counts[is_phrase]), self.settings.limit)


def _write_pair_counts(name: str, pairs: PairCounts, writer: ArtifactWriter) -> StoredFile:
    keys, counts = pairs
    arrays = {"keys": keys, "counts": counts.astype(np.min_scalar_type(counts.max(initial=0)))}
    return writer.write(name, serialize_arrays(arrays), bulk=True)


def _read_pair_counts(file: StoredFile) -> PairCounts:
    arrays = read_arrays(file)
    return arrays["keys"], arrays["counts"]
