"""The texts, queries and expected answers of an evaluation, which every space and the baseline are scored on."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from typing import NotRequired, Self, TypedDict

from lexloom.errors import InputError, Setting
from lexloom.evaluation import RatedPairs
from lexloom.scoring.classification import FOLD_COUNT
from lexloom.scoring.query_removal import remove_query
from lexloom.text.labels import check_labels
from lexloom_jobs.readers.judgements import Judgements
from lexloom_jobs.task_evaluation.sampling import SampledDocument
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter

MAX_MISSING_EXAMPLES = 5
_DATASET_FILE = "dataset.json"


class DatasetCounts(TypedDict, total=False):
    documents: int
    queries: int
    labels: int
    pairs: int
    missing_documents: int  # judged, but not in the corpus
    skipped_queries: int  # none of whose relevant documents is in the corpus
    skipped_documents: int  # with no text besides the query, or with a label of fewer documents than folds


class DatasetMetadata(TypedDict):
    counts: DatasetCounts
    texts: int
    characters: int
    missing_examples: NotRequired[list[int]]  # indices into the judged ids, since an erased id must not be stored


@dataclass(frozen=True)
class Dataset:
    """An item is a query, a labelled text or a pair. Each field after `texts` is empty for the other tasks."""

    texts: list[str]
    ids: list[str] = field(default_factory=list)  # of each text
    document_indices: list[int] = field(default_factory=list)  # of each text, ascending; texts may share a document
    query_ids: list[str] = field(default_factory=list)
    queries: list[str] = field(default_factory=list)
    judgements: list[list[tuple[int, float]]] = field(default_factory=list)  # relevant documents, with their grades
    labels: list[str] = field(default_factory=list)
    pairs: list[tuple[int, int, float]] = field(default_factory=list)  # two text indices and a rating

    @classmethod
    def read(cls, artifact: Artifact[DatasetMetadata]) -> Self:
        return cls(**artifact.read_json(_DATASET_FILE))

    def write(self, counts: DatasetCounts, writer: ArtifactWriter) -> DatasetMetadata:
        writer.write_json(_DATASET_FILE, {entry.name: getattr(self, entry.name) for entry in fields(self)})
        return DatasetMetadata(counts=counts, texts=len(self.texts), characters=sum(map(len, self.texts)))


def write_judged_dataset(
    sample: Sequence[SampledDocument], judgements: Judgements, judged_ids: Sequence[str], writer: ArtifactWriter
) -> DatasetMetadata:
    """Judgements of missing documents are dropped, since no space could retrieve those."""
    # Tied scores go to the first row, and trec_eval gives them to the greatest id.
    documents = sorted(sample, key=lambda document: document.id, reverse=True)
    ids = [document.id for document in documents]
    index_by_id = _number_distinct_ids(ids)
    relevant_by_query = {
        query_id: relevant
        for query_id, grades in judgements.grades.items()
        if (
            relevant := [(index_by_id[key], grade) for key, grade in grades.items() if grade > 0 and key in index_by_id]
        )
    }
    missing_indices = [index for index, document_id in enumerate(judged_ids) if document_id not in index_by_id]
    if not relevant_by_query:
        raise InputError(
            t"No relevant document is in the corpus. The judgements have ids such as "
            t"{judged_ids[missing_indices[0]][:80]!r}, and the corpus such as {ids[0][:80]!r}. "
            t"Check {Setting('corpus.id_field')}, and whether the judged documents have left the corpus."
        )
    dataset = Dataset(
        [document.text for document in documents],
        ids,
        [index_by_id[document_id] for document_id in ids],
        query_ids=list(relevant_by_query),
        queries=[judgements.texts[query_id] for query_id in relevant_by_query],
        judgements=list(relevant_by_query.values()),
    )
    counts = DatasetCounts(
        queries=len(relevant_by_query),
        documents=len(index_by_id),
        missing_documents=len(missing_indices),
        skipped_queries=len(judgements.grades) - len(relevant_by_query),
    )
    return dataset.write(counts, writer) | {"missing_examples": missing_indices[:MAX_MISSING_EXAMPLES]}


def write_query_field_dataset(
    sample: Sequence[SampledDocument], max_queries: int, writer: ArtifactWriter
) -> DatasetMetadata:
    """Equal texts are one document, and equal queries are one query, to which each of their documents is relevant."""
    index_by_text: dict[str, int] = {}
    ids: list[str] = []
    grades_by_query: dict[str, dict[int, float]] = {}
    skipped_count = 0
    for document in sample:
        text = unicodedata.normalize("NFC", document.text)
        for query in document.annotations:
            text = remove_query(text, query)
        if not text:
            skipped_count += 1
            continue
        if (index := index_by_text.setdefault(text, len(ids))) == len(ids):
            ids.append(document.id)
        for query in document.annotations:
            grades_by_query.setdefault(query, {})[index] = 1
    if not grades_by_query:
        raise InputError(t"No document has a text besides its query. Check {Setting('corpus.text_field')}.")
    queries = list(islice(grades_by_query, max_queries))
    dataset = Dataset(
        list(index_by_text),
        ids,
        list(range(len(ids))),
        query_ids=[ids[next(iter(grades_by_query[query]))] for query in queries],
        queries=queries,
        judgements=[list(grades_by_query[query].items()) for query in queries],
    )
    return dataset.write(
        DatasetCounts(queries=len(queries), documents=len(ids), skipped_documents=skipped_count), writer
    )


def write_labelled_dataset(sample: Sequence[SampledDocument], writer: ArtifactWriter) -> DatasetMetadata:
    document_by_text: dict[str, SampledDocument] = {}
    for document in sample:  # a copy in another fold would reveal the label
        document_by_text.setdefault(unicodedata.normalize("NFC", document.text), document)
    labelled_ids = dict.fromkeys((document.annotations[0], document.id) for document in document_by_text.values())
    label_counts = Counter(label for label, _ in labelled_ids)
    labels = {label for label, count in label_counts.items() if count >= FOLD_COUNT}
    if len(labels) < 2 <= len(label_counts):
        raise InputError(
            f"Cross-validation needs two labels with at least {FOLD_COUNT} distinct texts and ids each, "
            f"got {len(labels)} among {len(label_counts):,} labels of {len(document_by_text):,} texts."
        )
    check_labels(list(labels or label_counts))
    documents = [document for document in document_by_text.values() if document.annotations[0] in labels]
    ids = [document.id for document in documents]
    index_by_id = _number_distinct_ids(ids)
    dataset = Dataset(
        [document.text for document in documents],
        ids,
        [index_by_id[document_id] for document_id in ids],
        labels=[document.annotations[0] for document in documents],
    )
    skipped_count = len(document_by_text) - len(documents)
    counts = DatasetCounts(documents=len(documents), labels=len(labels), skipped_documents=skipped_count)
    return dataset.write(counts, writer)


def write_pairs_dataset(pairs: RatedPairs, writer: ArtifactWriter) -> DatasetMetadata:
    texts = list(dict.fromkeys(text for pair in pairs for text in pair[:2]))
    index_by_text = {text: index for index, text in enumerate(texts)}
    dataset = Dataset(
        texts, pairs=[(index_by_text[left], index_by_text[right], rating) for left, right, rating in pairs]
    )
    return dataset.write(DatasetCounts(pairs=len(pairs)), writer)


def _number_distinct_ids(ids: Sequence[str]) -> dict[str, int]:
    return {document_id: index for index, document_id in enumerate(dict.fromkeys(ids))}
