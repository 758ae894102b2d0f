"""Infers corpus settings, for the commands that take a corpus and no pipeline file."""

import math
import statistics
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from lexloom.errors import InputError
from lexloom.settings import validate_settings
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.discovery import CorpusFile, find_files
from lexloom_jobs.corpus.document_reader import DocumentReader, identify_document, make_plain_text_error
from lexloom_jobs.corpus.field_inference import infer_id_field, infer_text_field
from lexloom_jobs.corpus.fields import Record
from lexloom_jobs.corpus.line_reader import ignore_malformed, raise_malformed
from lexloom_jobs.corpus.record_parsers import sample_records
from lexloom_jobs.corpus.shards import Split
from lexloom_registry.storage.store import Store

_MAX_SAMPLED_FILES = 8
_MAX_IN_MEMORY_TEXT_BYTES = 200e6


def infer_corpus_settings(
    path: str, overrides: dict[str, Any], store: Store, *, requires_ids: bool = True
) -> tuple[CorpusSettings, list[CorpusFile]]:
    """Infer the settings that `overrides` omits or sets to None. Raise InputError if one is ambiguous.

    An empty `id_field` selects hashed ids. So does an ambiguous one, unless `requires_ids` is set.
    """
    overrides = {key: value for key, value in overrides.items() if value is not None}
    corpus = validate_settings(CorpusSettings, {"path": path, **overrides})
    files = find_files(corpus, Path(), ignore=[store.root])
    text_files = [file for file in files if file.format == "text"]
    record_files = [file for file in files if file.format != "text"]
    if corpus.id_field and not record_files:
        raise make_plain_text_error("id_field", files[0])

    inferred: dict[str, Any] = {}
    if text_files and "unit" not in overrides:
        inferred["unit"] = _infer_unit(text_files)
    if record_files and not {"text_field", "id_field"} <= overrides.keys():
        samples = _sample_files(record_files, corpus, corpus.text_fields if "text_field" in overrides else [])
        if samples and "text_field" not in overrides:
            inferred["text_field"] = infer_text_field(samples)
        if samples and "id_field" not in overrides:
            text_fields = corpus.model_copy(update=inferred).text_fields
            try:
                inferred["id_field"] = infer_id_field(samples, text_fields, has_header=corpus.header is not False)
            except InputError:
                if requires_ids:
                    raise
    return corpus.model_copy(update={"id_field": corpus.id_field or None} | inferred), files


def read_corpus(path: str, overrides: dict[str, Any], store_uri: str | None) -> tuple[list[str], list[str]]:
    """Return the texts and the ids of a corpus that fits in memory."""
    corpus, files = infer_corpus_settings(path, overrides, Store.from_uri(store_uri), requires_ids=False)
    splits = tuple(map(Split.from_file, files))
    if sum(split.text_bytes for split in splits) > _MAX_IN_MEMORY_TEXT_BYTES:
        raise InputError(
            f"{path} contains over 200 MB of text. Fit its topics with `lexloom run`, and pass that space."
        )
    documents = [identify_document(document_id, text) for document_id, text in DocumentReader(splits, corpus)]
    if not documents:
        raise InputError(f"The corpus is empty: {path} contains no text.")
    return [text for _, _, text in documents], [document_id for document_id, _, _ in documents]


def _infer_unit(files: Sequence[CorpusFile]) -> str:
    has_many_small_files = len(files) >= 10 and statistics.median(file.stat.size for file in files) < 100_000
    return "file" if has_many_small_files else "line"


def _sample_files(
    files: Sequence[CorpusFile], corpus: CorpusSettings, text_fields: list[str]
) -> dict[CorpusFile, list[Record]]:
    """Sample files across the corpus, skipping those with no records, such as Spark's empty partitions."""
    on_malformed = ignore_malformed if corpus.allow_malformed else raise_malformed
    stride = math.ceil(len(files) / _MAX_SAMPLED_FILES)
    samples = {}
    for file in chain.from_iterable(files[offset::stride] for offset in range(stride)):
        if records := sample_records(file, corpus, text_fields, on_malformed, all_fields=True):
            samples[file] = records
        if len(samples) == _MAX_SAMPLED_FILES:
            break
    return samples
