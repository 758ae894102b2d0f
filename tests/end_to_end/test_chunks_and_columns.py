"""`chunks`, `columns` and `dim` of an `embeddings` entry, through whole runs."""

import datetime
import json
import random
import shutil
from decimal import Decimal
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from lexloom.errors import InputError
from lexloom_jobs.cli.main import app
from lexloom_jobs.corpus import arrow_parsers
from lexloom_jobs.embedding import assembly
from lexloom_jobs.job import run
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_jobs.preprocessing import shard_step
from lexloom_jobs.task_evaluation import vector_lookup, vectors, workflow
from lexloom_registry import load, resolve
from lexloom_registry.exports import export
from tests.end_to_end.embedding_helpers import (
    embed_records,
    generate_text,
    pull_table,
    shrink_partitions,
    write_embedding_pipeline,
)
from tests.support import write_jsonl

CHUNKS = {"size": 20, "overlap": 4}


@pytest.fixture(autouse=True)
def use_small_partitions(monkeypatch, registry):
    shrink_partitions(monkeypatch)


@pytest.fixture(params=[0, 1 << 20], ids=["arrow", "python"])
def use_each_parser(request, monkeypatch):
    monkeypatch.setattr(arrow_parsers, "MIN_SPLIT_BYTES", request.param)


def generate_records(count, paragraph_count=1):
    rng = random.Random(0)

    def generate_paragraph():
        return " ".join(f"{generate_text(rng)}." for _ in range(rng.randint(1, 4)))

    return [
        {"id": f"d{index}", "text": "\n\n".join(generate_paragraph() for _ in range(paragraph_count)), "views": index}
        for index in range(count)
    ]


def embed_file(path, columns, **corpus):
    pipeline = write_embedding_pipeline({"columns": columns}, corpus={"path": path} | corpus)
    return pull_table(run(pipeline, quiet=True)["registered"]["docs"]).select(columns)


def extract_vectors(table):
    return np.array(table["vector"].to_pylist(), np.float32)


def test_each_chunk_has_its_passage_vector_and_document_fields():
    records = generate_records(40, paragraph_count=3)
    counts = embed_records(records, chunks=CHUNKS, columns=["views", "text"])["embeddings"]["docs"]
    table = pull_table("news-docs")
    assert table.column_names == ["id", "text_hash", "vector", "chunk", "start", "end", "views", "text"]
    assert (counts["documents"], counts["rows"]) == (40, len(table)) and len(table) > 120
    rows_by_id = {key: list(rows) for key, rows in groupby(table.to_pylist(), lambda row: row["id"])}
    assert list(rows_by_id) == [record["id"] for record in records]
    for record in records:
        for number, row in enumerate(rows_by_id[record["id"]]):
            expected = number, record["views"], record["text"][row["start"] : row["end"]]
            assert (row["chunk"], row["views"], row["text"]) == expected
    np.testing.assert_array_equal(extract_vectors(table), load("news-words").embed(table["text"].to_pylist()))


def test_offsets_slice_the_source_in_every_script(data):
    lines = [line for path in sorted((data / "xquad").glob("*.jsonl*")) for line in read_lines(path)[:12]]
    texts = ["\ufeff e\u0301 🙂 " + json.loads(line)["text"] for line in lines]
    embed_records([{"id": index, "text": text} for index, text in enumerate(texts)], chunks=CHUNKS, columns=["text"])
    rows = pull_table("news-docs/1").to_pylist()
    assert {row["id"] for row in rows} == set(map(str, range(120)))
    assert [row["text"] for row in rows] == [texts[int(row["id"])][row["start"] : row["end"]] for row in rows]


def read_lines(path):
    from smart_open import open

    with open(path, encoding="utf-8") as file:
        return list(file)


@pytest.mark.parametrize("unit", ["file", "line"])
def test_offsets_of_plain_text_count_its_indentation(unit, use_each_parser):
    source = "  \t" + generate_records(1, paragraph_count=5)[0]["text"].replace("\n", " ") + "\n"
    Path("a.txt").write_text(source)
    corpus = {"path": "a.txt", "unit": unit}
    run(write_embedding_pipeline({"chunks": CHUNKS, "columns": ["text"]}, corpus=corpus), quiet=True)
    run(write_embedding_pipeline(corpus=corpus), quiet=True)
    rows = pull_table("news-docs/1").to_pylist()
    assert [row["text"] for row in rows] == [source[row["start"] : row["end"]] for row in rows]
    assert {row["id"] for row in rows} == set(load("news-docs/2").ids)


def test_editing_one_paragraph_embeds_only_the_chunks_near_it():
    records = generate_records(1, paragraph_count=300)
    assert embed_records(records, chunks=CHUNKS)["embeddings"]["docs"]["embedded"] > 300
    paragraphs = records[0]["text"].split("\n\n")
    paragraphs[20] = f"The police said so. {paragraphs[20]}"
    records[0]["text"] = "\n\n".join(paragraphs)
    assert 1 <= embed_records(records, chunks=CHUNKS)["embeddings"]["docs"]["embedded"] <= 6


def test_changed_column_embeds_nothing_and_stores_one_row():
    records = generate_records(300)
    embed_records(records, columns=["views"])
    records[150]["views"] = -1
    counts = embed_records(records, columns=["views"])["embeddings"]["docs"]
    assert (counts["embedded"], counts["new_parts"]) == (0, 0)
    old_files, new_files = (resolve(f"news-docs/{number}").artifact.files for number in (1, 2))
    [segment] = [new_files[path] for path in new_files.keys() - old_files.keys() if "segments/" in path]
    assert pq.read_table(segment.location.uri)["views"].to_pylist() == [-1]
    assert pull_table("news-docs")["views"].to_pylist() == [record["views"] for record in records]


def test_added_column_embeds_nothing():
    records = generate_records(100)
    embed_records(records)
    assert embed_records(records, columns=["views"])["embeddings"]["docs"]["embedded"] == 0


def test_changed_column_type_waits_for_promotion():
    records = generate_records(20)
    embed_records(records, columns=["views"])
    records[0]["views"] = 0.5
    assert "column_types.views from int64 to double" in embed_records(records, columns=["views"])["held"]["docs"][0]


def test_misspelt_nested_field_is_rejected_beside_a_null_parent():
    records = [{"id": 1, "text": "the police", "meta": meta} for meta in ({"page": 1}, None)]
    with pytest.raises(InputError, match=r"no record of the corpus has the field 'meta\.pgae'"):
        embed_records(records, columns=["meta.pgae"])


def test_unchanged_corpus_gives_no_new_version():
    records, entry = generate_records(100), {"chunks": CHUNKS, "columns": ["views"], "dim": 2}
    assert [embed_records(records, **entry)["registered"]["docs"] for _ in range(2)] == ["news-docs/1"] * 2


def test_parquet_columns_keep_their_types():
    columns = {
        "small": pa.array([1, None], pa.int16()),
        "time": pa.array([1, 2], pa.timestamp("us", "UTC")),
        "clock": pa.array([1001, None], pa.time64("ns")),
        "day": pa.array([datetime.date(2020, 1, 2), None]),
        "price": pa.array([Decimal("1.10"), None], pa.decimal128(6, 2)),
        "tags": pa.array([["a"], []]),
        "raw": pa.array([b"\xff", b""]),
        "meta": pa.array([{"page": 1}, None]),
    }
    section = pa.array(["a", "b"]).dictionary_encode()
    pq.write_table(pa.table({"text": ["the police", "he said"], "section": section} | columns), "a.parquet")
    assert embed_file("a.parquet", [*columns, "section"]) == pa.table(columns | {"section": ["a", "b"]})


def test_member_of_a_parquet_struct_keeps_its_type():
    meta = pa.array([{"page": 1}], pa.struct({"page": pa.int8()}))
    pq.write_table(pa.table({"text": ["the police"], "meta": meta}), "a.parquet")
    assert embed_file("a.parquet", ["meta.page"]) == pa.table({"meta.page": pa.array([1], pa.int8())})


def test_json_columns_get_one_type_for_the_whole_corpus(use_each_parser):
    records = [{"text": "the police", "score": 1, "seen": True, "day": "2020-01-02"} for _ in range(400)]
    records[-1] |= {"score": 0.5, "late": ["a"], "meta": {"page": 3}}
    write_jsonl(Path("a.jsonl"), records)
    table = embed_file("a.jsonl", ["score", "seen", "day", "late", "meta.page"])
    assert table.schema.types == [pa.float64(), pa.bool_(), pa.string(), pa.list_(pa.string()), pa.int64()]
    assert [list(row.values()) for row in table.take([0, 399]).to_pylist()] == [
        [1.0, True, "2020-01-02", None, None],
        [0.5, True, "2020-01-02", ["a"], 3],
    ]


def test_later_csv_file_makes_a_column_text():
    Path("corpus").mkdir()
    for name, cell in ("a", "1.10"), ("b", "x"):
        Path(f"corpus/{name}.csv").write_text("text,value\n" + f"the police,{cell}\n" * 600)
    assert set(embed_file("corpus", ["value"])["value"].to_pylist()) == {"1.10", "x"}


def test_without_chunks_each_text_field_is_carried_as_it_is():
    write_jsonl(Path("a.jsonl"), [{"title": "Police", "text": "he said"}])
    table = embed_file("a.jsonl", ["title", "text"], text_field=["title", "text"])
    assert table.to_pylist() == [{"title": "Police", "text": "he said"}]


@pytest.mark.parametrize("odd_index", [1, 399], ids=["same shard", "other shard"])
def test_column_with_two_types_is_rejected(odd_index):
    records = generate_records(400)
    records[odd_index]["views"] = "many"
    with pytest.raises(InputError, match=r"embeddings\.docs\.columns: .*'views'"):
        embed_records(records, columns=["views"])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"chunks": {"size": 20, "overlap": 20}}, "overlap=20 and size=20"),
        ({"columns": ["view"]}, "no record of the corpus has the field 'view'. Did you mean 'views'"),
        ({"columns": ["vector"]}, "reserved"),
        ({"columns": ["start"], "chunks": CHUNKS}, "reserved"),
        ({"columns": ["views", "Views"]}, "twice"),
        ({"dim": 5}, "embeddings.bad.dim: 5 exceeds the 4 dimensions"),
    ],
)
def test_bad_setting_is_rejected_before_any_entry_is_embedded(entry, message):
    write_jsonl(Path("a.jsonl"), generate_records(10))
    entries = {"good": {"space": "words"}, "bad": {"space": "words"} | entry}
    with pytest.raises(InputError, match=message):
        run(write_embedding_pipeline(embeddings=entries), quiet=True)
    assert not list(Path(".lexloom").rglob("segment.parquet"))


def test_dim_truncates_and_renormalizes():
    records = generate_records(50)
    embed_records(records, dim=2)
    leading = load("news-words").embed([record["text"] for record in records])[:, :2]
    np.testing.assert_allclose(load("news-docs").vectors, leading / np.linalg.norm(leading, axis=1)[:, None], atol=1e-6)
    assert resolve("news-docs").compatibility == f"{resolve('news-words').compatibility}-2"


def test_dim_reports_the_neighbors_that_remain_also_after_a_small_update():
    from sklearn.neighbors import NearestNeighbors

    records = generate_records(50)
    embed_records(records, dim=3)
    vectors = load("news-words").embed([record["text"] for record in records])
    neighbors = [
        NearestNeighbors(metric="cosine").fit(rows).kneighbors(None, 10)[1] for rows in (vectors, vectors[:, :3])
    ]
    expected = np.mean([len({*full} & {*truncated}) / 10 for full, truncated in zip(*neighbors, strict=True)])
    counts = embed_records([*records, {"id": "new", "text": "the police"}], dim=3)["embeddings"]["docs"]
    assert (counts["neighbors_kept"], counts["neighbor_sample"]) == (pytest.approx(expected, abs=1e-3), 50)
    assert expected < 0.95


def test_compact_erases_the_old_value_of_a_column():
    records = [record | {"email": f"{record['id']}@example.org"} for record in generate_records(100)]
    embed_records(records, columns=["email"])
    records[7]["email"] = None
    embed_records(records, columns=["email"])
    reference = embed_records(records, columns=["email"], compact=True)["registered"]["docs"]
    assert CliRunner().invoke(app, ["promote", reference, "--baseline"]).exit_code == 0
    collect_garbage(keep=0)
    tables = [pq.read_table(path) for path in Path(".lexloom/runs/shared").iterdir()]
    emails = {email for table in tables if "email" in table.column_names for email in table["email"].to_pylist()}
    assert emails == {record["email"] for record in records}


def test_pulled_copy_loads_with_its_columns():
    embed_records(generate_records(40, paragraph_count=2), chunks=CHUNKS, columns=["views"])
    expected = pull_table("news-docs")
    for docs in load("news-docs"), load("./pulled"):
        assert len(docs) == len(expected)
        assert pa.concat_tables(docs.iter_tables(["views", "id"])) == expected.select(["views", "id"])
    assert resolve("./pulled").artifact.manifest.format > 1


def test_exports_tell_chunks_apart():
    embed_records(generate_records(2, paragraph_count=3), chunks=CHUNKS, columns=["views"])
    expected = pull_table("news-docs")
    export("news-docs", "a.parquet")
    export("news-docs", "a.glove")
    assert pq.read_table("a.parquet").to_pylist() == expected.drop_columns("text_hash").to_pylist()
    labels = [line.split()[0] for line in Path("a.glove").read_text().splitlines()]
    assert labels == [f"{row['id']}#{row['chunk']}" for row in expected.to_pylist()]


def test_embed_command_takes_chunks_columns_and_dim():
    embed_records(generate_records(30, paragraph_count=2))
    options = "--chunk-size 20 --chunk-overlap 4 --column views --dim 2 --name b"
    output = CliRunner().invoke(app, f"embed news-words a.jsonl {options}").stdout
    assert "30 documents in" in output and "views (int64)" in output and "nearest neighbours" in output
    assert resolve("b-vectors").artifact.manifest.settings.items() >= {"columns": ["views"], "dim": 2}.items()


@pytest.mark.engine
def test_spark_gives_the_chunks_and_scores_of_the_driver(monkeypatch):
    shutil.copytree(".lexloom", "spark")
    records = generate_records(60, paragraph_count=2)
    write_jsonl(Path("a.jsonl"), [record | {"title": record["text"].partition(".")[0]} for record in records])
    pipeline = write_embedding_pipeline(
        {"chunks": CHUNKS, "columns": ["views", "text"]},
        evaluations={"titles": {"task": "retrieval", "query_field": "title", "documents": 30}},
    )
    driver_result = run(pipeline, quiet=True)
    for module, name in (
        (shard_step, "_MAX_DRIVER_SHARDS"),
        (assembly, "MAX_DRIVER_ROWS"),
        (vectors, "MAX_DRIVER_CHARACTERS"),
        (vectors, "MAX_DRIVER_SPLIT_CHARACTERS"),
        (vector_lookup, "MAX_DRIVER_SEGMENT_BYTES"),
        (workflow, "MAX_DRIVER_TEXTS"),
    ):
        monkeypatch.setattr(module, name, 0)
    spark_result = run(pipeline, "spark", quiet=True)
    expected, actual = (pa.concat_tables(load("news-docs", store).iter_tables()) for store in (".lexloom", "spark"))
    assert actual == expected
    assert spark_result["scores"]["words"]["titles"] == driver_result["scores"]["words"]["titles"]
    assert spark_result["baselines"] == driver_result["baselines"]
