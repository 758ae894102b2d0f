import json
import os
import pty
import re
import signal
import subprocess
import uuid
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest

from lexloom.errors import InputError
from lexloom_jobs.config.loader import read_pipeline
from lexloom_jobs.job import run
from lexloom_jobs.tools.pipeline_template import write_pipeline_template
from tests.in_process_engines import IN_PROCESS_COMMAND
from tests.support import (
    CLI_COMMAND,
    load_news_documents,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    write_pipeline,
)

pytestmark = pytest.mark.long

SVD_SPACES = {"words": {"method": "svd", "dim": 2}}


@pytest.fixture
def list_spawned_processes(monkeypatch):
    """A function that lists the live processes that this test has started."""
    test_id = uuid.uuid4().hex
    monkeypatch.setenv("LEXLOOM_TEST", test_id)

    def list_processes():
        processes = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("LEXLOOM_TEST") == test_id and process.pid != os.getpid():
                    processes.append(process)
        return processes

    return list_processes


@pytest.fixture
def without_java(monkeypatch):
    monkeypatch.setenv("JAVA_HOME", "/nowhere")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"spaces": {"words": {"method": "svd", "dims": 3}}}, "spaces.words.dims: unknown key"),
        ({"corpus": {"path": "missing"}}, "no files found at"),
        ({"corpus": {"path": "empty.txt"}}, "The corpus is empty"),
        ({"corpus": {"path": "a.jsonl", "text_field": "body"}}, "a.jsonl, line 1: no field 'body'"),
        (
            {"spaces": {**SVD_SPACES, "m": {"method": "transformer", "model": "no/such-model"}}},
            "spaces.m: Unknown model",
        ),
    ],
)
def test_invalid_input_is_rejected_before_an_engine_starts(tmp_path, monkeypatch, without_java, settings, message):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "empty.txt").touch()
    (tmp_path / "a.jsonl").write_text('{"text": "one two"}')
    pipeline_path = write_pipeline(tmp_path, **{"corpus": {"path": "a.jsonl"}, "spaces": SVD_SPACES} | settings)
    assert message in run_cli_expecting_error("run", pipeline_path)


def test_missing_java_exits_with_status_1(tmp_path, without_java):
    (tmp_path / "a.txt").write_text("one two")
    result = run_cli("run", write_pipeline(tmp_path, corpus={"path": "a.txt"}, spaces=SVD_SPACES), expected_status=1)
    assert "Spark needs Java 17" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a b c"}\n{"text": "d\n', "a.jsonl, line 2: invalid JSON"),
        ('{"text": "..."}\n{"text": " "}\n', "holds no words"),
        ('{"text": "a b c"}\n', "spaces.wide: dim is 9, but the vocabulary has only 3 words"),
    ],
)
def test_invalid_corpus_leaves_no_model_or_process(registry, tmp_path, list_spawned_processes, content, message):
    (tmp_path / "a.jsonl").write_text(content)
    spaces = {**SVD_SPACES, "wide": {"method": "svd", "dim": 9}}
    assert message in run_cli_expecting_error(
        "run", write_pipeline(tmp_path, corpus={"path": "a.jsonl"}, spaces=spaces)
    )
    assert list_spawned_processes() == []
    client = registry.client
    assert client.search_registered_models() == []
    runs = client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])
    # The resource estimate parses the start of each file, before an MLflow run is created.
    assert [run.info.status for run in runs] == ([] if "line 2" in message else ["FAILED"])


def restore_sigint_handler():
    """A shell starts background jobs with SIGINT ignored, and child processes inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def assert_engines_listen_on_loopback(processes):
    listeners = {
        (process.name(), connection.laddr.ip)
        for process in processes
        for connection in process.net_connections()
        if connection.status == "LISTEN"
    }
    assert {"java", "raylet", "gcs_server"} <= {name for name, _ in listeners}
    assert all(ip_address(ip.removeprefix("::ffff:")).is_loopback for _, ip in listeners), listeners


@pytest.mark.parametrize(
    ("log_pattern", "signal_number"), [("tokens: started", signal.SIGTERM), ("w2v.*%", signal.SIGINT)]
)
def test_engines_listen_on_loopback_and_stop_on_signal(
    registry, tmp_path, list_spawned_processes, log_pattern, signal_number
):
    (tmp_path / "a.txt").write_text("\n".join(load_news_documents()))
    spaces = {"w2v": {"method": "word2vec", "epochs": 10_000}}
    command = [*CLI_COMMAND, "run", write_pipeline(tmp_path, corpus={"path": "a.txt"}, spaces=spaces)]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=restore_sigint_handler
    ) as process:
        try:
            next(line for line in process.stderr if re.search(log_pattern, line))
            if signal_number == signal.SIGINT:
                descendants = psutil.Process(process.pid).children(recursive=True)
                assert_engines_listen_on_loopback(descendants)
        finally:
            os.killpg(process.pid, signal_number)  # as a terminal does
        assert process.wait(60) == 128 + signal_number
        assert process.stderr.read().strip() == ""
    assert list_spawned_processes() == []
    if signal_number == signal.SIGINT:
        assert not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in descendants)
    assert registry.describe_models() == []


def test_generated_pipeline_runs_with_progress_bars_on_a_terminal(tmp_path):
    (tmp_path / "news.txt").write_text("\n".join(load_news_documents()[:30]))
    run_cli("init", "news.txt")
    reader_fd, terminal_fd = pty.openpty()
    command = [*IN_PROCESS_COMMAND, "run", "pipeline.yaml"]
    with subprocess.Popen(command, stderr=terminal_fd, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal_fd)
        output = b""
        with suppress(OSError):  # Linux signals the end of a pty with EIO
            while chunk := os.read(reader_fd, 65536):
                output += chunk
    assert process.returncode == 0
    assert "━" in output.decode() and "✓ counts" in output.decode()
    names = [model["name"] for model in run_cli_json("list")["models"]]
    assert names == ["news-docs", "news-study", "news-texts", "news-words"]


def test_malformed_records_are_logged_up_to_the_limit(registry, in_process_engines, tmp_path, monkeypatch):
    monkeypatch.setattr("lexloom_jobs.corpus.shards.SHARD_BYTES", 8000)
    lines = [json.dumps({"text": text}) for text in load_news_documents()[:20]]
    lines[2], lines[17] = '{"text": "cut sh', '{"body": "misnamed"}'
    (tmp_path / "news.jsonl").write_text("\n".join(lines))

    def run_with_limit(max_malformed):
        corpus = {"path": "news.jsonl", "allow_malformed": max_malformed}
        return run(write_pipeline(tmp_path, corpus=corpus, spaces={"t": {"method": "topics", "dim": 2}}), quiet=True)

    with pytest.raises(InputError, match=r"corpus\.allow_malformed, which is 1"):
        run_with_limit(1)
    result = run_with_limit(2)
    log_entries = list(map(json.loads, Path(result["malformed"]).read_text().splitlines()))
    assert (result["corpus"]["documents"], result["corpus"]["malformed"]) == (18, 2)
    assert [(entry["line"], entry["record"].strip()) for entry in log_entries] == [(3, lines[2]), (18, lines[17])]
    with pytest.raises(InputError, match="which is 0"):  # also when the shards are cached
        run_with_limit(0)


@pytest.fixture
def unsegmented_corpus(tmp_path):
    (tmp_path / "news.txt").write_text("我们今天下午去公园散步。\n他们昨天晚上在家里看电影。", "utf-8")
    return "news.txt"


def test_unsegmented_script_requires_tokenizer_setting(unsegmented_corpus, tmp_path):
    with pytest.raises(InputError, match=r"tokenizer\.characters"):
        run(write_pipeline(tmp_path, corpus={"path": unsegmented_corpus}, spaces=SVD_SPACES), quiet=True)


def test_init_enables_character_tokens_for_unsegmented_script(unsegmented_corpus, tmp_path):
    write_pipeline_template(unsegmented_corpus, tmp_path / "pipeline.yaml", {})
    assert read_pipeline(tmp_path / "pipeline.yaml").tokenizer.characters
