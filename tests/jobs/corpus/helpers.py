"""Writes and reads small corpora."""

import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.discovery import find_files
from lexloom_jobs.corpus.document_reader import DocumentReader
from lexloom_jobs.corpus.shards import plan_shards
from tests.support import write_jsonl

TEXTS = [f'Café {number}, "quoted"; and\u2028so on' + " more" * (number % 7) for number in range(60)]

ON_LOCAL_AND_S3 = pytest.mark.parametrize(
    "root", ["local", pytest.param("s3", marks=pytest.mark.engine)], indirect=True
)


def plan_corpus(path, **settings):
    corpus = CorpusSettings(path=str(path), **settings)
    return corpus, plan_shards(find_files(corpus, Path()), corpus.unit, corpus.encoding)


def read_texts(path, **settings):
    corpus, corpus_shards = plan_corpus(path, **settings)
    return [text for shard in corpus_shards for _, text in DocumentReader(shard, corpus)]


def read_documents(path, **settings):
    corpus, corpus_shards = plan_corpus(path, **settings)
    return [document for shard in corpus_shards for document in DocumentReader(shard, corpus).iter_labeled()]


def write_and_read(name, content, **settings):
    Path(name).write_bytes(content)
    return read_texts(name, **settings)


def write_records(name, records):
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(records), name)
    else:
        write_jsonl(Path(name), records)
    return name


def serialize_texts(extension):
    if extension == "parquet":
        pq.write_table(pa.table({"id": range(len(TEXTS)), "text": TEXTS}), sink := io.BytesIO(), row_group_size=7)
        return sink.getvalue()
    if extension == "csv":
        csv.writer(sink := io.StringIO()).writerows([("id", "text"), *enumerate(TEXTS)])
        return sink.getvalue().encode()
    format_line = str if extension == "txt" else lambda text: json.dumps({"text": text}, ensure_ascii=False)
    return "\n".join(map(format_line, TEXTS)).encode()
