"""Samples an evaluation's documents: those whose ids have the smallest hashes, and every judged one.

A first pass counts each shard's documents by level, the number of leading zero bits of the hash. The counts give the
level from which a second pass has to keep documents. That level changes only when the corpus doubles or halves, so
both passes stay cached for an unchanged shard, and the store holds a few times the sample, not a copy of the corpus.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from lexloom.errors import InputError
from lexloom.text.html import strip_html
from lexloom.text.labels import normalize_label
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.document_reader import DocumentReader, ReadCounters, check_readable, identify_document
from lexloom_jobs.corpus.fields import MISSING, FieldError, convert_to_string
from lexloom_jobs.corpus.shards import Shard, compute_shard_digest
from lexloom_jobs.execution.evaluation_files import compute_sampling_rank
from lexloom_jobs.execution.stage import Stage
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.concurrency import map_requests

CANDIDATE_FACTOR = 2  # candidates for each sampled document, since some may be duplicates
_RANK_BITS = 64
_EXCLUDING_LEVEL = _RANK_BITS + 1
_CANDIDATES_FILE = "candidates.json"


class SampledDocument(NamedTuple):
    rank: int
    id: str
    text: str
    annotations: tuple[str, ...]  # its label, or its queries


@dataclass(frozen=True)
class Population:
    """What determines the rank and the annotations of each document."""

    seed: int
    field: str | None = None
    is_label: bool = False


@dataclass(frozen=True)
class SampleSize:
    """The sample is the union of these many of all documents, and of those with annotations."""

    document_count: int
    annotated_count: int


class LevelCounts(ReadCounters):
    levels: list[int]  # the number of documents at each level
    annotated_levels: list[int]
    multilabel: int  # documents with several labels, which count as not annotated
    fields: str  # for an error message


def create_level_counts_stage(shard: Shard, corpus: CorpusSettings, population: Population) -> Stage[LevelCounts]:
    return Stage(
        "evaluation-levels",
        version=1,
        settings={"corpus": corpus.cache_key_fields, **asdict(population)},
        inputs={"files": compute_shard_digest(shard)},
        compute=partial(_count_levels, shard, corpus, population),
        precheck=partial(check_readable, shard, corpus),
    )


def select_min_levels(shard_counts: Sequence[LevelCounts], size: SampleSize) -> tuple[int, int]:
    """Return the highest levels that leave enough candidates, among all documents and among the annotated ones."""
    return (
        _select_min_level([counts["levels"] for counts in shard_counts], size.document_count),
        _select_min_level([counts["annotated_levels"] for counts in shard_counts], size.annotated_count),
    )


def create_candidates_stage(
    shard: Shard,
    corpus: CorpusSettings,
    population: Population,
    min_levels: tuple[int, int],
    judged_ids: Collection[str],
    judged_ids_digest: str,
) -> Stage[None]:
    return Stage(
        "evaluation-candidates",
        version=1,
        settings={"corpus": corpus.cache_key_fields, **asdict(population), "levels": list(min_levels)},
        inputs={"files": compute_shard_digest(shard), "judged": judged_ids_digest},
        compute=partial(_select_candidates, shard, corpus, population, min_levels, judged_ids),
    )


def read_sample(
    shard_candidates: Sequence[Artifact[None]], size: SampleSize, judged_ids: Collection[str]
) -> list[SampledDocument]:
    """Return the distinct documents of the sample, by ascending rank."""
    rows = chain.from_iterable(map_requests(lambda artifact: artifact.read_json(_CANDIDATES_FILE), shard_candidates))
    candidates = sorted({SampledDocument(rank, key, text, tuple(values)) for rank, key, text, values in rows})
    annotated = islice((document for document in candidates if document.annotations), size.annotated_count)
    judged = (document for document in candidates if document.id in judged_ids)
    return sorted({*candidates[: size.document_count], *annotated, *judged})


def _select_min_level(histograms: Sequence[list[int]], sample_size: int) -> int:
    if not sample_size:
        return _EXCLUDING_LEVEL
    candidate_count = 0
    for level in reversed(range(max(map(len, histograms)))):
        candidate_count += sum(histogram[level] for histogram in histograms if level < len(histogram))
        if candidate_count >= CANDIDATE_FACTOR * sample_size:
            return level
    return 0


class PopulationReader:
    def __init__(self, shard: Shard, corpus: CorpusSettings, population: Population) -> None:
        self._shard, self._population, self._strips_html = shard, population, corpus.strip_html
        self.reader = DocumentReader(shard, corpus, [population.field] if population.field else [])
        self.multilabel_count = 0

    def __iter__(self) -> Iterator[tuple[int, SampledDocument]]:
        """Yield each document with its level."""
        for split in self._shard:
            for provided_id, text, *values in self.reader.iter_split_with_values(split):
                try:
                    annotations = self._parse_annotations(values[0]) if values else ()
                except FieldError as error:
                    raise InputError(t"{split.file.location}: {error}.", path=split.file.location) from error
                document_id = provided_id or identify_document(None, text)[0]
                rank = compute_sampling_rank(document_id, self._population.seed)
                yield _RANK_BITS - rank.bit_length(), SampledDocument(rank, document_id, text, annotations)

    def _parse_annotations(self, value: Any) -> tuple[str, ...]:
        items = value if isinstance(value, list) else [] if value is MISSING else [value]
        texts = (convert_to_string(item, self._population.field or "") for item in items)
        if not self._population.is_label:
            texts = (strip_html(text) if self._strips_html else text for text in texts)
            return tuple(dict.fromkeys(unicodedata.normalize("NFC", text.strip()) for text in texts if text.strip()))
        labels = tuple(dict.fromkeys(filter(None, map(normalize_label, texts))))
        self.multilabel_count += len(labels) > 1
        return labels if len(labels) == 1 else ()


def _count_levels(shard: Shard, corpus: CorpusSettings, population: Population, writer: ArtifactWriter) -> LevelCounts:
    documents = PopulationReader(shard, corpus, population)
    counts = Counter((level, bool(document.annotations)) for level, document in documents)
    levels = range(1 + max((level for level, _ in counts), default=0))
    return {
        **documents.reader.counters,
        "levels": [counts[level, False] + counts[level, True] for level in levels],
        "annotated_levels": [counts[level, True] for level in levels],
        "multilabel": documents.multilabel_count,
        "fields": documents.reader.last_field_names,
    }


def _select_candidates(
    shard: Shard,
    corpus: CorpusSettings,
    population: Population,
    min_levels: tuple[int, int],
    judged_ids: Collection[str],
    writer: ArtifactWriter,
) -> None:
    min_level, min_annotated_level = min_levels
    candidates = dict.fromkeys(
        document
        for level, document in PopulationReader(shard, corpus, population)
        if level >= min_level or (document.annotations and level >= min_annotated_level) or document.id in judged_ids
    )
    writer.write_json(_CANDIDATES_FILE, list(candidates))
