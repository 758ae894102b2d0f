import json
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lexloom_jobs.cli.main import app
from lexloom_registry import resolve
from tests.pipelines import run_pipeline
from tests.support import load_news_documents, write_jsonl

pytestmark = pytest.mark.slow

OUTPUT_DIRECTORY = Path("my vectors")  # the printed command must quote it


def invoke_cli(*arguments, expected_status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == expected_status, result.output
    return result


def invoke_embed(document_count, *options, expected_status=0):
    write_jsonl(Path("a.jsonl"), [{"text": text} for text in load_news_documents()[:document_count]])
    arguments = ["embed", "news-words", "a.jsonl", "--name", "a", "--store", "store", *options]
    return invoke_cli(*arguments, expected_status=expected_status)


def invoke_blocked_embed(*options):
    """Embed a corpus that has shrunk by more than gates.corpus_drop."""
    return invoke_embed(5, "--output", str(OUTPUT_DIRECTORY), *options, expected_status=3)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def store_template(empty_store, tmp_path_factory):
    directory = tmp_path_factory.mktemp("embed")
    shutil.copytree(empty_store, directory / "store")
    with chdir(directory):
        run_pipeline(load_news_documents()[:20], "store", only=["words"])
    return directory / "store"


@pytest.fixture(autouse=True)
def store(store_template, tmp_path):
    return shutil.copytree(store_template, tmp_path / "store")


@pytest.fixture
def previous_pull():
    invoke_embed(20, "--output", str(OUTPUT_DIRECTORY))
    return read_files(OUTPUT_DIRECTORY)


def test_promoted_version_replaces_previous_pull(previous_pull):
    result = invoke_embed(21, "--output", str(OUTPUT_DIRECTORY))
    assert f"Pulled: {OUTPUT_DIRECTORY}" in result.stdout
    assert resolve(OUTPUT_DIRECTORY).reference == "a-vectors/2"


def test_blocked_version_leaves_previous_pull_unchanged(previous_pull):
    result = invoke_blocked_embed()
    assert read_files(OUTPUT_DIRECTORY) == previous_pull
    assert f"Left {OUTPUT_DIRECTORY} unchanged, because a-vectors/2 was not promoted" in result.stdout
    assert "Pulled:" not in result.output


def test_blocked_version_does_not_create_output_directory():
    invoke_embed(20)
    invoke_blocked_embed()
    assert not OUTPUT_DIRECTORY.exists()


def test_printed_command_pulls_blocked_version(previous_pull):
    program, *arguments = shlex.split(invoke_blocked_embed().stdout.partition("To pull it: ")[2])
    assert program == "lexloom"
    invoke_cli(*arguments)
    assert resolve(OUTPUT_DIRECTORY).reference == "a-vectors/2"


def test_json_mode_reports_skipped_pull_on_stderr(previous_pull):
    result = invoke_blocked_embed("--json")
    assert list(json.loads(result.stdout)["held"]) == ["vectors"]
    assert "lexloom pull a-vectors/2 'my vectors' --store store" in result.stderr
    assert read_files(OUTPUT_DIRECTORY) == previous_pull


def test_embed_prints_fields_once():
    result = invoke_embed(20)
    assert (result.stdout.count("Fields: text from 'text'"), result.stderr.count("Fields:")) == (1, 0)


def test_json_mode_reports_fields_in_result_and_on_stderr():
    result = invoke_embed(20, "--json")
    assert json.loads(result.stdout)["fields"]["text_field"] == "text"
    assert result.stderr.count("Fields: text from 'text'") == 1
