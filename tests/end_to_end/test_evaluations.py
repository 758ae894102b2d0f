"""Evaluations in a run and in the commands: their output, the versions' metadata, MLflow and erasure."""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from lexloom.errors import InputError
from lexloom_jobs.cli.formatting import format_run_summary
from lexloom_jobs.cli.main import app
from lexloom_jobs.job import run
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_jobs.task_evaluation import chunk_lookup
from lexloom_registry import pull, resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.storage.store import Store
from tests.jobs.task_evaluation.helpers import (
    PAIRS,
    SEARCH,
    SECTIONS,
    TITLES,
    generate_records,
    get_qrels,
    write_inputs,
)
from tests.support import get_computed_stages, write_jsonl

pytestmark = pytest.mark.slow

SETTINGS = {
    "spaces": {name: {"method": "imported", "path": f"{name}.vec"} for name in ("good", "poor")},
    "evaluations": {"search": SEARCH, "sections": SECTIONS, "titles": TITLES, "pairs": PAIRS},
    "qrels": get_qrels() | {"q0": {"doc-0": 1, "absent-document": 1}},
}
SEARCH_OPTIONS = "--qrels", "qrels.tsv", "--queries", "queries.jsonl"


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def get_system(result, evaluation, name):
    return next(row for row in result["evaluations"][evaluation]["ranking"] if row["name"] == name)


@pytest.fixture(scope="module")
def first_run(empty_store, tmp_path_factory):
    directory = tmp_path_factory.mktemp("evaluations")
    shutil.copytree(empty_store, directory / ".lexloom")
    with chdir(directory):
        write_inputs(**SETTINGS)
        return directory, run("pipeline.yaml", quiet=True)


@pytest.fixture
def result(first_run, monkeypatch):
    """The result of the first run, with its store as the default store."""
    monkeypatch.chdir(first_run[0])
    return first_run[1]


@pytest.mark.parametrize("name", SETTINGS["evaluations"])
def test_json_has_an_interval_for_each_space_and_the_baseline(result, name):
    for score in result["scores"]["good"][name], result["scores"]["poor"][name], result["baselines"][name]:
        assert -1 <= score["low"] < score["value"] < score["high"] <= 1


def test_standard_scores_stay_plain_numbers(result):
    assert isinstance(result["scores"]["good"]["wordsim-353"], float | None)


def test_text_output_ranks_the_spaces_and_shows_missing_ids(result):
    lines = format_run_summary(result, None).strip().splitlines()
    assert [line.split()[0] for line in lines[:5]] == ["search:", "Space", "BM25", "good", "poor"]
    assert lines[6] == "  Judged documents missing from the corpus: 1, such as 'absent-document'"


def test_version_records_its_scores(result):
    entry = resolve("news-good").artifact.metadata["evaluations"]["search"]
    assert entry.items() >= result["scores"]["good"]["search"].items()


def test_version_names_no_document(result, tmp_path):
    pull("news-good", tmp_path / "pulled")
    text = "".join((tmp_path / "pulled" / name).read_text() for name in ("manifest.json", "README.md"))
    assert "ndcg_at_10" in text and "doc-" not in text and "absent-document" not in text


@pytest.mark.parametrize("command", ["show", "history"])
def test_commands_print_the_recorded_score(result, command):
    assert f"{result['scores']['good']['search']['value']:.3f}" in invoke_cli(command, "news-good")


def test_mlflow_run_has_the_scores(result):
    metrics = Registry(Store.from_uri()).client.get_run(result["run_id"]).data.metrics
    assert metrics["scores.good.search.low"] == result["scores"]["good"]["search"]["low"]
    assert metrics["baselines.pairs.value"] == result["baselines"]["pairs"]["value"]


def test_later_evaluation_reuses_the_vectors_of_the_first(result):
    assert [get_system(result, name, "good")["embedded"] for name in ("search", "sections")] == [60, 0]


def test_second_run_computes_nothing(result):
    assert not get_computed_stages(run("pipeline.yaml", quiet=True))


def test_pipeline_of_only_versions_scores_them_alike(result):
    pipeline = {"name": "check", "versions": {"old": "news-good"}, "evaluations": {"pairs": PAIRS}}
    Path("check.yaml").write_text(json.dumps(pipeline))
    assert invoke_cli("run", "check.yaml", "--json")["scores"] == {"old": {"pairs": result["scores"]["good"]["pairs"]}}


def test_evaluate_command_gives_the_scores_of_a_run(result):
    fields = "--query-field", "title", "--label-field", "section"
    arguments = "news-good", "--corpus", "corpus.jsonl", *SEARCH_OPTIONS, *fields, "--pairs", "pairs.tsv"
    names = {"search": "search", "titles": "titles", "labels": "sections", "pairs.tsv": "pairs"}
    expected = {name: result["scores"]["good"][run_name] for name, run_name in names.items()}
    assert invoke_cli("evaluate", *arguments, "--json")["scores"] == expected


def test_evaluate_command_scores_word_pairs_by_their_word_vectors(result, tmp_path):
    (tmp_path / "words.csv").write_text("sydney,australia,8\nsydney,the,1\nsydney,qqq,2\n")
    [score] = invoke_cli("evaluate", "news-good", "--pairs", str(tmp_path / "words.csv"), "--json")["scores"].values()
    assert (score["covered"], score["total"]) == (2, 3)


def test_evaluate_command_on_a_pulled_space_creates_no_store(result, tmp_path, monkeypatch):
    pull("news-good", tmp_path / "pulled")
    monkeypatch.chdir(tmp_path)
    write_inputs()
    assert "tf-idf baseline" in invoke_cli("evaluate", "pulled", "--pairs", "pairs.tsv")
    assert not Path(".lexloom").exists()


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--label-field", "section"], "--corpus goes with"),
        (["--corpus", "corpus.jsonl", "--queries", "queries.jsonl"], "--queries needs --qrels"),
        (["--corpus", "corpus.jsonl", "--label-field", "secton"], "--label-field: No document has a value"),
        (["--corpus", "corpus.jsonl", "--id-field", "", *SEARCH_OPTIONS], "needs --id-field"),
        (["--pairs", "pairs.tsv", "--language", "klingon"], "--language: should be"),
    ],
)
def test_evaluate_command_names_the_invalid_option(result, arguments, message):
    with pytest.raises(InputError, match=message):
        invoke_cli("evaluate", "news-good", *arguments)


def test_evaluate_command_without_a_task_names_the_options_for_a_model(result, monkeypatch):
    monkeypatch.setattr("lexloom.methods.has_word_vectors", lambda kind: False)
    with pytest.raises(InputError, match=r"no word vectors.* Give --pairs"):
        invoke_cli("evaluate", "news-good")


def test_compare_command_ranks_with_speed_and_size(result, in_process_engines):
    output = invoke_cli("compare", "corpus.jsonl", "news-poor", "news-good", "--documents", "4", *SEARCH_OPTIONS)
    header, _, first_row, _ = output.partition("search: retrieval")[2].splitlines()[1:5]
    assert "Size" in header and "Texts/s" in header
    assert first_row.split()[0] == "news-good" and first_row.endswith("news-poor")


@pytest.mark.parametrize("chunk_size, split_counts", [(16, [1]), (20, [61, 1])])
def test_next_run_splits_only_new_texts_unless_the_chunk_size_changes(registry, chunk_size, split_counts, monkeypatch):
    def write_chunked_inputs(record_count, vectors_path, size):
        write_inputs(
            generate_records(record_count),
            spaces={"good": {"method": "imported", "path": vectors_path}},
            embeddings={"docs": {"space": "good", "chunks": {"size": size}}},
            evaluations={"search": SEARCH},
        )

    write_chunked_inputs(60, "poor.vec", 16)
    run("pipeline.yaml", quiet=True)
    write_chunked_inputs(61, "good.vec", chunk_size)
    monkeypatch.setattr(chunk_lookup, "split_into_chunks", split := Mock(wraps=chunk_lookup.split_into_chunks))
    system = get_system(run("pipeline.yaml", quiet=True), "search", "good")
    assert [len(call.args[0]) for call in split.call_args_list] == split_counts  # the champion keeps its size
    assert system["embedded"] == 0  # so each chunk equals one of `docs`


def test_next_run_embeds_only_the_new_document(registry):
    write_inputs(evaluations={"search": SEARCH})
    run("pipeline.yaml", quiet=True)
    write_jsonl(Path("corpus.jsonl"), generate_records(61))
    assert get_system(run("pipeline.yaml", quiet=True), "search", "good")["embedded"] == 1


def test_partial_run_keeps_the_dim_of_the_embeddings(registry):
    write_inputs(evaluations={"search": SEARCH}, embeddings={"docs": {"space": "good", "dim": 5}})
    assert get_system(run("pipeline.yaml", only=["good"], quiet=True), "search", "good")["dim"] == 5


def test_erased_judged_document_leaves_the_store(registry):
    def list_files_with_document():
        return [path for path in Path(".lexloom").rglob("*") if path.is_file() and b"zyzzyva" in path.read_bytes()]

    records = [{"id": "zyzzyva-id", "text": "A zyzzyva."}, *generate_records()]
    write_inputs(records, get_qrels() | {"q0": {"zyzzyva-id": 1}}, evaluations={"search": SEARCH})
    run("pipeline.yaml", quiet=True)
    assert list_files_with_document()
    write_jsonl(Path("corpus.jsonl"), records[1:])
    run("pipeline.yaml", quiet=True)
    collect_garbage(keep=0)
    assert list(map(str, list_files_with_document())) == []


def test_bad_label_field_stops_the_run_before_training(registry):
    write_inputs(evaluations={"sections": SECTIONS | {"label_field": "secton"}})
    with pytest.raises(InputError, match="secton"):
        run("pipeline.yaml", quiet=True)
    assert not Path(".lexloom/stages/space").exists()
