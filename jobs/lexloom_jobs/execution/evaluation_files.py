"""Reads the files that an evaluation names, so that a malformed one fails before any work."""

import heapq
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from xxhash import xxh3_64_intdigest

from lexloom.evaluation import RatedPairs
from lexloom_jobs.config.evaluations import EvaluationSettings
from lexloom_jobs.corpus.discovery import CorpusFile, find_text_file
from lexloom_jobs.readers.judgements import Judgements, read_judgements
from lexloom_jobs.readers.text_pairs import read_text_pairs
from lexloom_registry.storage.manifest import compute_digest


@dataclass(frozen=True)
class EvaluationFiles:
    files: list[CorpusFile]
    judgements: Judgements | None = None  # of at most `max_queries` queries
    pairs: RatedPairs = ()

    @cached_property
    def digest(self) -> str:
        """A hash of the parsed contents, so that saving a file again computes nothing."""
        return compute_digest([self.pairs, self.judgements and [self.judgements.texts, self.judgements.grades]])

    @cached_property
    def judged_ids(self) -> list[str]:
        """The sorted ids of the judged documents, relevant or not."""
        return sorted(set().union(*self.judgements.grades.values())) if self.judgements else []


def compute_sampling_rank(item_id: str, seed: int) -> int:
    """Return a uniform 64-bit hash. A sample is the items of smallest rank, so it changes little when others join."""
    return xxh3_64_intdigest(item_id.encode(), seed)


def read_evaluation_files(settings: EvaluationSettings, base_directory: Path) -> EvaluationFiles:
    files = [find_text_file(path, base_directory) for path in (settings.path, settings.qrels, settings.queries) if path]
    if not files:
        return EvaluationFiles(files)
    if settings.path:
        return EvaluationFiles(files, pairs=read_text_pairs(files[0]))
    judgements = read_judgements(files[0], files[1] if len(files) > 1 else None)
    query_ids = heapq.nsmallest(
        settings.max_queries, judgements.texts, key=lambda query_id: compute_sampling_rank(query_id, settings.seed)
    )
    texts = {query_id: judgements.texts[query_id] for query_id in query_ids}
    grades = {query_id: judgements.grades[query_id] for query_id in query_ids}
    return EvaluationFiles(files, replace(judgements, texts=texts, grades=grades))
