"""Segments and row indexes, through whole runs on a corpus that changes."""

import hashlib
import json
import random
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from lexloom.errors import InputError, LexloomError
from lexloom_jobs.cli.main import app
from lexloom_jobs.corpus import arrow_parsers, batch_reader, shards
from lexloom_jobs.embedding import assembly, compaction, vector_table
from lexloom_jobs.embedding.vector_table import VectorTable
from lexloom_jobs.engines.manager import EngineManager
from lexloom_jobs.job import run
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_registry import load, pull, resolve
from lexloom_registry.catalog.publication import Publication
from lexloom_registry.formats import embeddings, segmented_table
from lexloom_registry.formats.embedding_files import select_segments
from lexloom_registry.formats.model_card import strip_description_files
from tests.end_to_end.doc_pages import execute_snippet, extract_code_blocks, extract_commands
from tests.end_to_end.embedding_helpers import (
    WORDS,
    generate_text,
    shrink_partitions,
    write_embedding_pipeline,
)
from tests.in_process_engines import InProcessEngines
from tests.support import get_computed_stages, publish_and_promote, write_jsonl


@pytest.fixture(autouse=True)
def use_small_partitions(monkeypatch, registry):
    shrink_partitions(monkeypatch)


def generate_documents(count):
    rng = random.Random(0)
    return [(f"d{index}", generate_text(rng)) for index in range(count)]


def write_inputs(documents, **settings):
    write_jsonl(Path("a.jsonl"), [{"id": document_id, "text": text} for document_id, text in documents])
    return write_embedding_pipeline(**settings)


def embed_documents(documents, **options):
    return run(write_inputs(documents), quiet=True, **options)


def assert_has_documents(reference, documents):
    ids, texts = map(list, zip(*documents, strict=True))
    loaded = load(reference)
    assert loaded.ids == ids
    np.testing.assert_array_equal(loaded.vectors, load("news-words").embed(texts))


def read_stored_rows(reference):
    segments = select_segments(resolve(reference).artifact.files).values()
    return pa.concat_tables(pq.read_table(file.location.uri, columns=["id"]) for file in segments)


def mutate_documents(documents, rng):
    """Apply one kind of change to a tenth or a half of the documents."""
    documents = list(documents)
    operation = rng.choice(["edit", "delete", "insert", "copy", "repeat", "rename", "empty", "shuffle"])
    if operation == "shuffle":
        rng.shuffle(documents)
    for _ in range(len(documents) // rng.choice([2, 10])):
        index, new_id = rng.randrange(len(documents)), f"n{rng.random()}"
        match operation:
            case "edit":
                documents[index] = documents[index][0], generate_text(rng)
            case "delete":
                del documents[index]
            case "insert":
                documents.insert(index, (new_id, generate_text(rng)))
            case "copy":
                documents.append((new_id, documents[index][1]))
            case "repeat":
                documents.append(documents[index])
            case "rename":
                documents[index] = new_id, documents[index][1]
            case "empty":
                documents[index] = documents[index][0], "ξ" * (3 + index % 5)
    return documents


@pytest.mark.parametrize("seed", range(2))
def test_every_version_of_a_changing_corpus_equals_a_direct_embedding(seed, monkeypatch):
    monkeypatch.setattr(compaction, "_MAX_MERGED_FRACTION", 0.5)
    monkeypatch.setattr(compaction, "_SMALL_SEGMENT_FRACTION", 8)
    monkeypatch.setattr(segmented_table, "MAX_CACHED_BYTES", 4000)
    rng, documents, previous_texts = random.Random(seed), generate_documents(300), set()
    for run_index in range(10):
        result = embed_documents(documents, compact=run_index % 5 == 4)
        counts, texts = result["embeddings"]["docs"], {text for _, text in documents}
        assert_has_documents(result["registered"]["docs"], documents)
        assert counts["embedded"] <= len(texts - previous_texts)
        assert counts["empty"] == sum(text.startswith("ξξξ") for _, text in documents)
        assert len(read_stored_rows(result["registered"]["docs"])) <= 2 * len(texts)
        if run_index % 4 == 3:
            collect_garbage(keep=0)
        documents, previous_texts = mutate_documents(documents, rng), texts


def test_merged_segments_are_not_merged_again_from_an_older_version(monkeypatch):
    monkeypatch.setattr(compaction, "_MAX_MERGED_FRACTION", 0.9)
    monkeypatch.setattr(compaction, "_SMALL_SEGMENT_FRACTION", 0.7)
    monkeypatch.setattr(compaction, "_MIN_MERGED_SEGMENTS", 3)
    rng, documents, new_counts = random.Random(1), generate_documents(100), []
    for run_index in range(6):
        new_counts.append(embed_documents(documents)["embeddings"]["docs"]["new_parts"])
        documents += [(f"n{run_index}", generate_text(rng))]
    assert new_counts == [1, 1, 1, 1, 2, 1]


def test_spark_gives_the_files_of_the_driver(monkeypatch):
    documents = generate_documents(200)
    embed_documents(documents)
    shutil.copytree(".lexloom", "spark")
    documents = [*documents[:100], *documents[100::3], ("copy", documents[1][1]), *generate_documents(240)[200:]]
    embed_documents(documents)
    monkeypatch.setattr(assembly, "MAX_DRIVER_ROWS", 0)
    embed_documents(documents, store="spark")
    expected, actual = (resolve("news-docs/2", store).artifact.shared_paths for store in (".lexloom", "spark"))
    assert actual == expected


def test_scattered_edit_stores_only_the_edited_rows():
    documents = generate_documents(1000)
    embed_documents(documents)
    documents[::100] = [(document_id, f"{text} the") for document_id, text in documents[::100]]
    assert embed_documents(documents)["embeddings"]["docs"]["embedded"] == 10
    old_segments, new_segments = (select_segments(resolve(f"news-docs/{number}").artifact.files) for number in (1, 2))
    assert old_segments.items() < new_segments.items()
    assert (len(read_stored_rows("news-docs/2")), resolve("news-docs/2").artifact.metadata["dead_rows"]) == (1010, 10)
    assert not list(Path(".lexloom/stages").rglob("*.parquet"))


def test_unchanged_shard_is_not_read(monkeypatch):
    documents = generate_documents(300)
    pipeline_path = write_inputs([], corpus={"path": "corpus", "id_field": "id"})
    write_jsonl(Path("corpus/a.jsonl"), [{"id": document_id, "text": text} for document_id, text in documents])
    run(pipeline_path, quiet=True)
    write_jsonl(Path("corpus/b.jsonl"), [{"id": "copy", "text": documents[0][1]}])
    read_shards, send_document_keys = [], assembly.send_document_keys

    def record_shard(job, shard_index, payloads):
        read_shards.extend(split.file.location.name for split in job.shards[shard_index].shard)
        return send_document_keys(job, shard_index, payloads)

    monkeypatch.setattr(assembly, "send_document_keys", record_shard)
    assert run(pipeline_path, quiet=True)["embeddings"]["docs"]["embedded"] == 0
    assert read_shards == ["b.jsonl"]
    assert_has_documents("news-docs", [*documents, ("copy", documents[0][1])])


def test_unchanged_corpus_computes_nothing():
    pipeline_path = write_inputs(generate_documents(300))
    run(pipeline_path, quiet=True)
    assert get_computed_stages(run(pipeline_path, quiet=True)) == set()


def test_gc_deletes_only_the_files_of_deleted_versions():
    documents = generate_documents(300)
    for corpus in documents, [*documents, ("new", "the police")], documents[1:]:
        embed_documents(corpus)
    expected_names = resolve("news-docs/1").artifact.shared_paths | resolve("news-docs/3").artifact.shared_paths
    Path(".lexloom/runs/shared/.writing-0").write_text("left by a killed run")
    assert collect_garbage(keep=0)["versions"] == ["news-docs/2"]
    assert {path.name for path in Path(".lexloom/runs/shared").iterdir()} == expected_names


def test_held_run_loses_no_vectors():
    documents = generate_documents(300)
    embed_documents(documents)
    assert embed_documents(documents[:20])["held"]
    collect_garbage(keep=0)
    assert embed_documents([*documents, ("new", "the police")])["embeddings"]["docs"]["embedded"] == 1


def test_interrupted_run_keeps_its_segments_for_a_changed_corpus(monkeypatch):
    documents, row_counts, commit_vectors = generate_documents(300), [], VectorTable.commit_vectors

    def commit_twice(table, name, keys, vectors):
        if len(row_counts) == 2:
            raise LexloomError("interrupted")
        row_counts.append(len(keys))
        return commit_vectors(table, name, keys, vectors)

    with monkeypatch.context() as patch, suppress(LexloomError):
        patch.setattr(VectorTable, "commit_vectors", commit_twice)
        embed_documents(documents)
    documents.insert(0, ("new", "the police"))
    assert embed_documents(documents)["embeddings"]["docs"]["embedded"] == len(documents) - sum(row_counts) < 300
    assert_has_documents("news-docs", documents)


@pytest.mark.parametrize("min_split_bytes", [0, 1 << 20], ids=["arrow", "python"])
def test_file_that_changes_during_a_run_leaves_no_wrong_vectors(monkeypatch, min_split_bytes):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1 << 20)
    monkeypatch.setattr(arrow_parsers, "MIN_SPLIT_BYTES", min_split_bytes)
    for module in arrow_parsers, batch_reader:
        monkeypatch.setattr(module, "BATCH_BYTES", 2000)
    documents, store_new_rows = generate_documents(301), assembly.store_new_rows

    def shift_corpus_and_store(*arguments):
        write_inputs(documents[1:])
        return store_new_rows(*arguments)

    with monkeypatch.context() as patch, pytest.raises(LexloomError, match="changed while it was being read"):
        patch.setattr(assembly, "store_new_rows", shift_corpus_and_store)
        embed_documents(documents[:-1])
    embed_documents(documents[1:])
    assert_has_documents("news-docs", documents[1:])


@pytest.mark.parametrize("file_prefix", ["segments/", "rows/"])
def test_run_replaces_a_deleted_file(file_prefix):
    documents = generate_documents(300)
    embed_documents(documents)
    files = resolve("news-docs").artifact.files
    next(file for path, file in files.items() if path.startswith(file_prefix)).location.remove()
    assert embed_documents(documents)["registered"]["docs"] == "news-docs/1"
    assert_has_documents("news-docs", documents)


def test_run_reuses_the_vectors_of_format_1(registry):
    documents = [*generate_documents(300), ("unknown", "ξξξ")]
    embed_documents(documents, store="old")
    pull("news-docs", "old-docs", "old")
    artifact = strip_description_files(resolve("./old-docs").artifact)
    inputs = artifact.manifest.inputs | {"documents": "a hash of format 1"}
    manifest = artifact.manifest.model_copy(update={"key": "old", "inputs": inputs, "pulled_from": None})
    publish_and_promote(registry, {"news-docs": Publication(manifest, artifact.files)})
    counts = embed_documents(documents[1:])["embeddings"]["docs"]
    assert (counts["embedded"], counts["new_parts"], counts["empty"]) == (0, 0, 1)
    assert_has_documents("news-docs/2", documents[1:])


def test_compaction_without_dead_rows_registers_nothing():
    documents = generate_documents(300)
    embed_documents(documents)
    references = [
        embed_documents(documents[1:], compact=compact)["registered"]["docs"] for compact in (False, True, True, False)
    ]
    assert references == ["news-docs/2", "news-docs/3", "news-docs/3", "news-docs/3"]


@pytest.fixture
def edited_documents():
    """The documents of a champion that has dead rows, a repeated text and a repeated id."""
    documents = generate_documents(300)
    embed_documents(documents)
    documents = [*documents[5:], ("copy", documents[7][1]), (documents[8][0], "cafe\u0301 police")]
    embed_documents(documents)
    return documents


def test_pull_gives_parts_with_the_live_rows_in_corpus_order(edited_documents):
    pull("news-docs", "pulled")
    table = pq.read_table("pulled/vectors")
    assert table.column_names == ["id", "text_hash", "vector"]
    assert table["text_hash"][-1].as_py() == hashlib.sha256("café police".encode()).hexdigest()[:32]
    assert json.loads(Path("pulled/manifest.json").read_text())["format"] == 1
    assert_has_documents("./pulled", edited_documents)


def test_repeated_pull_rewrites_nothing(edited_documents):
    pull("news-docs", "pulled")
    inode = Path("pulled/vectors/part-000000.parquet").stat().st_ino
    pull("news-docs", "pulled")
    assert Path("pulled/vectors/part-000000.parquet").stat().st_ino == inode


def test_pull_keeps_a_users_file_with_the_name_of_a_part(edited_documents):
    path = Path("pulled/vectors/part-000000.parquet")
    path.parent.mkdir(parents=True)
    path.write_text("user data")
    with pytest.raises(InputError, match="which no pull put there"):
        pull("news-docs", "pulled")
    assert path.read_text() == "user data"


def test_large_version_is_read_in_batches_on_demand(edited_documents, monkeypatch):
    expected = load("news-docs")
    monkeypatch.setattr(embeddings, "MAX_PRELOADED_BYTES", 0)
    shutil.move(".lexloom/runs/shared", "hidden")
    loaded = load("news-docs")
    shutil.move("hidden", ".lexloom/runs/shared")
    ids, vectors = zip(*loaded.iter_batches(), strict=True)
    assert (len(loaded), max(map(len, ids))) == (len(edited_documents), 70)
    assert list(np.concatenate(ids)) == expected.ids
    np.testing.assert_array_equal(np.concatenate(vectors), expected.vectors)


def test_documented_snippet_iterates_over_all_documents(edited_documents, capsys):
    execute_snippet(*extract_code_blocks("docs/embeddings.md", "python"))
    assert capsys.readouterr().out == f"{len(edited_documents)} ({len(edited_documents)}, 4)\n"


def test_modifying_a_batch_leaves_the_version_unchanged(edited_documents):
    loaded = load("news-docs")
    for _, vectors in loaded.iter_batches():
        vectors[:] = 0
    assert loaded.vectors.any()


def test_corrupt_segment_is_rejected(edited_documents):
    file = next(iter(select_segments(resolve("news-docs").artifact.files).values()))
    file.location.write(file.read()[:-9] + b"\0" * 9)
    with pytest.raises(LexloomError, match="does not match its checksum"):
        load("news-docs")
    with pytest.raises(LexloomError, match="does not match its checksum"):
        embed_documents(edited_documents[1:])


def measure_store_bytes():
    return sum(path.stat().st_size for path in Path(".lexloom/runs/shared").iterdir())


def test_dry_run_estimates_a_scattered_edit(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1 << 20)
    monkeypatch.setattr(vector_table, "SEGMENT_BYTES", 1 << 25)
    vectors = np.random.default_rng(0).normal(size=(len(WORDS), 100)).round(3)
    lines = (" ".join(map(str, [word, *vector])) for word, vector in zip(WORDS, vectors, strict=True))
    Path("words.vec").write_text("\n".join(lines))
    documents = generate_documents(20_000)
    embed_documents(documents)
    documents[::50] = [(document_id, f"{text} the") for document_id, text in documents[::50]]
    steps = {step["name"]: step for step in embed_documents(documents, dry_run=True)["stages"]}
    previous_bytes = measure_store_bytes()
    embed_documents(documents)
    assert steps["embeddings.docs"]["stored"] == pytest.approx(measure_store_bytes() - previous_bytes, rel=1 / 3)


def find_traces(needles):
    """Return the files of the store that contain a needle, in their bytes or in a Parquet column."""
    paths = []
    for path in filter(Path.is_file, Path(".lexloom").rglob("*")):
        data = path.read_bytes()
        if data.startswith(b"PAR1"):
            data += str(pq.read_table(path).to_pydict()).encode()
        if any(needle.encode() in data for needle in needles):
            paths.append(str(path))
    return paths


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0
    return json.loads(result.stdout)


def test_documented_commands_erase_a_removed_document(monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 1 << 20)
    monkeypatch.setattr(EngineManager, "run_on_spark", InProcessEngines.run_on_spark)
    documents = generate_documents(60)
    secret_text = "the police said xylograph"
    needles = "customer-4711", "renamed-4711", "xylograph", hashlib.sha256(secret_text.encode()).hexdigest()[:32]
    settings = {
        "spaces": {"words": {"method": "imported", "path": "words.vec"}, "svd": {"method": "svd", "dim": 4}},
        "study": {"documents": 100, "permutations": 9, "distances": {"edit": {"metric": "levenshtein"}}},
    }
    # The second removed id shares its text with a document that stays.
    pipeline_path = write_inputs([(needles[0], secret_text), (needles[1], documents[0][1]), *documents], **settings)
    run(pipeline_path, quiet=True)
    run(pipeline_path, quiet=True, only=["svd"])
    assert len(find_traces(needles)) > 5
    write_inputs(documents, **settings)

    run_arguments, promote_arguments, gc_arguments = extract_commands("docs/embeddings.md")[-3:]
    for reference in invoke_cli(*run_arguments)["registered"].values():
        invoke_cli(*(argument.replace("news-docs/3", reference) for argument in promote_arguments))
    invoke_cli(*gc_arguments)
    assert find_traces(needles) == []
    assert_has_documents("news-docs", documents)
