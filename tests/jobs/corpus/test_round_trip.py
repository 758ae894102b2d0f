"""Random valid corpora, written by other libraries in varied forms, must be read back exactly."""

import bz2
import csv
import gzip
import io
import json
import lzma
from contextlib import suppress
from pathlib import Path
from random import Random

import pandas
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from lexloom.errors import InputError
from lexloom_jobs.corpus import shards
from tests.jobs.corpus.helpers import read_documents, read_texts

SEEDS = range(60)
FIELD_SETTINGS = {"id_field": "id", "label_field": "label"}
WORDS = ["ferry", "café", "text", "id", "NULL", "東京", "😀", "12", "3,5", "#tag", "it's", "\\n", "{x}", "[1]"]
SEPARATORS = [" ", " ", " ", ", ", ",", ";", "|", "\t", '"', '""', ' "', '", "', "\\", "\u2028", "\x85", "\x0c"]
COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lambda data: lzma.compress(data, preset=0)}


def generate_text(rng, separators):
    text = rng.choice(WORDS)
    for _ in range(rng.randint(1, 8)):
        text += rng.choice(separators) + rng.choice(WORDS)
    return text


def generate_records(rng):
    """Return records whose fields are in a random order, and some of whose labels are missing."""
    names = rng.sample(["id", "text", "label", "comment"], 4)
    records = []
    for index in range(rng.choice([1, 2, 5, 20])):
        values = {
            "id": rng.choice([f"00{index}", f"doc-{index}", f"{index}.0"]),
            "text": generate_text(rng, [*SEPARATORS, "\n", "\n\n"]),
            "label": rng.choice(["sport", "a, b", "NA", None]),
            "comment": generate_text(rng, SEPARATORS),
        }
        records.append({name: values[name] for name in names})
    return records


def list_documents(records):
    return [(record["id"], record["text"], record["label"]) for record in records]


def write_encoded(rng, name, content):
    """Write `content` with a random line break, encoding and compression, and return the file name."""
    content = content.replace("\n", rng.choice(["\n", "\n", "\r\n", "\r"]))
    data = content.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
    suffix = rng.choice(["", "", *COMPRESSORS])
    Path(name + suffix).write_bytes(COMPRESSORS[suffix](data))
    return name + suffix


def format_with_csv_module(rng, records, delimiter):
    buffer = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_STRINGS])
    writer = csv.DictWriter(buffer, list(records[0]), delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return buffer.getvalue()


def format_with_pandas(rng, records, delimiter):
    null_value = rng.choice(["", "NULL", "NaN", "\\N"])
    return pandas.DataFrame(records).to_csv(sep=delimiter, index=rng.choice([False, True]), na_rep=null_value)


def format_with_arrow(rng, records, delimiter):
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(pa.Table.from_pylist(records), buffer, pyarrow.csv.WriteOptions(delimiter=delimiter))
    return buffer.getvalue().decode()


@pytest.mark.parametrize("format_csv", [format_with_csv_module, format_with_pandas, format_with_arrow])
def test_csv_round_trips(format_csv):
    for rng in map(Random, SEEDS):
        records = generate_records(rng)
        delimiter = rng.choice(",;\t|")
        preamble = rng.choice(["", "", "Export of 2024\n\n", f"sep={delimiter}\n"])
        content = preamble + format_csv(rng, records, delimiter)
        name = write_encoded(rng, "a.csv", content)
        assert read_documents(name, quoting=True, **FIELD_SETTINGS) == list_documents(records), content


def test_headerless_csv_round_trips_or_is_rejected():
    """Without a header, a few rows with much punctuation may not determine the delimiter."""
    accepted_count = 0
    for rng in map(Random, SEEDS):
        records = generate_records(rng)
        _, content = format_with_csv_module(rng, records, rng.choice(",;\t|")).split("\n", 1)
        settings = {f"{name}_field": str(list(records[0]).index(name) + 1) for name in ("id", "text", "label")}
        name = write_encoded(rng, "a.csv", content)
        with suppress(InputError):
            assert read_documents(name, header=False, quoting=True, **settings) == list_documents(records), content
            accepted_count += 1
    assert accepted_count >= 0.85 * len(SEEDS)


def test_json_lines_round_trip_for_any_shard_size(monkeypatch):
    for rng in map(Random, SEEDS):
        monkeypatch.setattr(shards, "SHARD_BYTES", rng.randint(50, 1000))
        records = generate_records(rng)
        lines = [json.dumps(record, ensure_ascii=rng.choice([False, True])) for record in records]
        content = rng.choice(["\n", "\n\n"]).join(lines) + rng.choice(["", "\n"])
        name = write_encoded(rng, "a.jsonl", content)
        assert read_documents(name, **FIELD_SETTINGS) == list_documents(records), content


def test_json_array_round_trips():
    for rng in map(Random, SEEDS):
        records = generate_records(rng)
        content = json.dumps(records, indent=rng.choice([None, 0, 2, "\t"]), ensure_ascii=rng.choice([False, True]))
        name = write_encoded(rng, "a.json", content)
        assert read_documents(name, **FIELD_SETTINGS) == list_documents(records), content


def test_parquet_round_trips_for_any_shard_size(monkeypatch):
    for rng in map(Random, SEEDS[:20]):
        monkeypatch.setattr(shards, "SHARD_BYTES", rng.randint(1000, 20_000))
        records = generate_records(rng)
        compression = rng.choice(["none", "snappy", "zstd"])
        pq.write_table(pa.Table.from_pylist(records), "a.parquet", rng.randint(1, 8), compression=compression)
        assert read_documents("a.parquet", **FIELD_SETTINGS) == list_documents(records)


def test_text_lines_round_trip_for_any_shard_size(monkeypatch):
    for rng in map(Random, SEEDS):
        monkeypatch.setattr(shards, "SHARD_BYTES", rng.randint(10, 300))
        texts = [generate_text(rng, SEPARATORS) for _ in range(rng.randint(1, 15))]
        name = write_encoded(rng, "a.txt", rng.choice(["\n", "\n\n"]).join(texts))
        assert read_texts(name, format="text") == texts
