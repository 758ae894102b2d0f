"""Finds a title or a label in a corpus, from which `init` can write an evaluation that will run."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched, chain, islice

from lexloom.errors import InputError
from lexloom.scoring.classification import FOLD_COUNT
from lexloom.scoring.query_removal import remove_query
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.fields import iter_leaves, normalize_field_name
from lexloom_jobs.corpus.line_reader import ignore_malformed
from lexloom_jobs.corpus.record_parsers import SAMPLE_RECORD_COUNT, sample_records
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.task_evaluation.sampling import Population, PopulationReader, SampledDocument

_QUERY_NAMES = "title", "headline", "question", "questions", "query", "subject", "heading", "summary"
_LABEL_NAMES = "label", "labels", "category", "class", "section", "topic", "topics", "genre", "intent", "sentiment"
_MIN_QUERY_COUNT = 10
_MAX_SAMPLED_FILES = 8
_MAX_SCANNED_DOCUMENTS = 50_000  # a corpus may be sorted by its label


def propose_evaluations(corpus: CorpusSettings, files: Sequence[CorpusFile]) -> dict[str, str]:
    """Return `query_field` and `label_field`, as far as a field has such a name and suitable values."""
    if any(file.format == "text" for file in files):
        return {}
    files = files[:: math.ceil(len(files) / _MAX_SAMPLED_FILES)]
    samples = (sample_records(file, corpus, corpus.text_fields, ignore_malformed, all_fields=True) for file in files)
    fields = dict.fromkeys(name for record in chain.from_iterable(samples) for name, _ in iter_leaves(record))
    proposals: dict[str, str] = {}
    for key, names, is_suitable in (
        ("query_field", _QUERY_NAMES, _has_queries),
        ("label_field", _LABEL_NAMES, _has_labels),
    ):
        for field in (
            field for name in names for field in fields if normalize_field_name(field).split(".")[-1] == name
        ):
            with suppress(InputError):  # a field of objects is unsuitable, and a run reports a malformed record
                if is_suitable(_iter_documents(corpus, files, Population(0, field, is_label=key == "label_field"))):
                    proposals[key] = field
                    break
    return proposals


def _iter_documents(
    corpus: CorpusSettings, files: Sequence[CorpusFile], population: Population
) -> Iterator[SampledDocument]:
    for file in files:
        documents = PopulationReader((Split.from_file(file),), corpus, population)
        yield from (document for _, document in islice(documents, _MAX_SCANNED_DOCUMENTS // len(files)))


def _has_queries(documents: Iterator[SampledDocument]) -> bool:
    """A query identifies its document, so most are distinct."""
    queries = [
        document.annotations[0]
        for document in islice(documents, SAMPLE_RECORD_COUNT)
        if document.annotations and remove_query(document.text, document.annotations[0])
    ]
    return len(set(queries)) >= max(_MIN_QUERY_COUNT, len(queries) / 2)


def _has_labels(documents: Iterator[SampledDocument]) -> bool:
    label_by_text_hash: dict[int, str] = {}
    for batch in batched(documents, SAMPLE_RECORD_COUNT, strict=False):
        label_by_text_hash |= {
            hash(document.text): document.annotations[0] for document in batch if document.annotations
        }
        counts = Counter(label_by_text_hash.values())
        if len(counts) > max(SAMPLE_RECORD_COUNT, len(label_by_text_hash)) / 2:
            return False
        if sum(count >= FOLD_COUNT for count in counts.values()) >= 2:
            return True
    return False
