"""Samples the study's documents: those with the smallest hashes of (seed, id), in corpus order.

The sample therefore changes little when the corpus grows. Each shard's candidates are cached, so it is read once.
"""

import hashlib
import heapq
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import TypedDict

from lexloom.errors import InputError, Setting
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.document_reader import DocumentReader, ReadCounters, check_readable, identify_document
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.execution.stage import Stage
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

TEXTS_FILE, DOCUMENTS_FILE = "texts.json", "documents.json"
MAX_DOCUMENT_CHARACTERS = 2_000_000  # bounds a document's point cloud, which has a point for each token
_RANKS_FILE = "ranks.json"
_EXCERPT_CHARACTERS = 160


class SampleMetadata(TypedDict):
    documents: int


def create_candidates_stage(shard: Shard, corpus: CorpusSettings, sample_size: int, seed: int) -> Stage[ReadCounters]:
    return Stage(
        "candidates",
        version=4,
        settings={"corpus": corpus.cache_key_fields, "size": sample_size, "seed": seed},
        inputs={"files": compute_shard_digest(shard)},
        compute=partial(_select_candidates, shard, corpus, sample_size, seed),
        precheck=partial(check_readable, shard, corpus),
    )


def create_sample_stage(shard_candidates: Sequence[Artifact[ReadCounters]], sample_size: int) -> Stage[SampleMetadata]:
    inputs = {"candidates": compute_digest([candidates.digest for candidates in shard_candidates])}
    return Stage("sample", 2, {"size": sample_size}, inputs, partial(_merge_candidates, shard_candidates, sample_size))


def select_smallest_ranks[Item](ranked_items: Iterable[tuple[str, Item]], count: int) -> list[tuple[str, Item]]:
    """Return the `count` items of smallest rank, in input order, buffering at most twice as many.

    A repeated rank sorts after all distinct ones, so duplicates of one document cannot displace other documents.
    """

    def prune_buffer(entries: list[tuple[str, Item]]) -> list[tuple[str, Item]]:
        first_indices = {rank: index for index, (rank, _) in reversed(list(enumerate(entries)))}
        sort_keys = [(first_indices[rank] != index, rank, index) for index, (rank, _) in enumerate(entries)]
        selected_indices = sorted(index for _, _, index in heapq.nsmallest(count, sort_keys))
        return [entries[index] for index in selected_indices]

    buffer: list[tuple[str, Item]] = []
    for entry in ranked_items:
        buffer.append(entry)
        if len(buffer) >= 2 * count:
            buffer = prune_buffer(buffer)
    return prune_buffer(buffer)


def _select_candidates(
    shard: Shard, corpus: CorpusSettings, sample_size: int, seed: int, writer: ArtifactWriter
) -> ReadCounters:
    def rank_document(provided_id: str | None, text: str) -> tuple[str, tuple[str, str]]:
        document_id, text_hash, text = identify_document(provided_id, text)
        # Files that each number their rows from 1 repeat ids, so a duplicate has the same id and the same text.
        return _hash_text(f"{seed}:{document_id}") + text_hash[:16], (document_id, text)

    reader = DocumentReader(shard, corpus)
    candidates = select_smallest_ranks((rank_document(*document) for document in reader), sample_size)
    writer.write_json(_RANKS_FILE, [rank for rank, _ in candidates])
    writer.write_json(DOCUMENTS_FILE, [document for _, document in candidates])
    return reader.counters


def _merge_candidates(
    shard_candidates: Sequence[Artifact[ReadCounters]], sample_size: int, writer: ArtifactWriter
) -> SampleMetadata:
    @lru_cache(maxsize=1)
    def read_documents(shard_index: int) -> list[tuple[str, str]]:
        return shard_candidates[shard_index].read_json(DOCUMENTS_FILE)

    ranked_positions = (
        (rank, (shard_index, index))
        for shard_index, candidates in enumerate(shard_candidates)
        for index, rank in enumerate(candidates.read_json(_RANKS_FILE))
    )
    selected = select_smallest_ranks(ranked_positions, sample_size)
    documents = [read_documents(shard_index)[index] for _, (shard_index, index) in selected]
    _validate_sample(documents)
    writer.write_json(TEXTS_FILE, [text for _, text in documents])

    first_rows: dict[str, int] = {}
    descriptions = []
    for row, (document_id, text) in enumerate(documents):
        descriptions.append(_describe_document(document_id, text, first_rows.setdefault(text, row)))
    writer.write_json(DOCUMENTS_FILE, descriptions)
    return {"documents": len(documents)}


def _validate_sample(documents: Sequence[tuple[str, str]]) -> None:
    if len(documents) < 2:
        raise InputError(
            t"A study needs at least 2 documents, but the corpus has only one. Check {Setting('corpus.unit')}."
        )
    for document_id, text in documents:
        if len(text) > MAX_DOCUMENT_CHARACTERS:
            raise InputError(
                t"The document {document_id[:80]} has {len(text):,} characters, "
                t"and a study takes up to {MAX_DOCUMENT_CHARACTERS:,}. "
                t"Split it, or check {Setting('corpus.unit')}."
            )


def _describe_document(document_id: str, text: str, first_copy_row: int) -> dict[str, object]:
    words = text.split()
    excerpt = " ".join(words[:_EXCERPT_CHARACTERS])
    if len(excerpt) > _EXCERPT_CHARACTERS:
        excerpt = excerpt[:_EXCERPT_CHARACTERS] + "…"
    return {"id": document_id, "words": len(words), "excerpt": excerpt, "first_copy": first_copy_row}


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
