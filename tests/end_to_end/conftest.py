import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from playwright.sync_api import sync_playwright

from tests.support import CLI_COMMAND, load_news_documents, run_cli, write_jsonl, write_pipeline

MARKUP_INJECTION = "</script><img src=x onerror=alert(1)> <a href='http://127.0.0.1:9/'>link</a> {{ 7 * 7 }} "


@dataclass
class Job:
    directory: Path
    settings: dict
    texts: list
    result: dict
    log: str

    @property
    def store(self):
        return self.directory / "store"


@pytest.fixture(scope="session")
def job(tmp_path_factory, tiny_models):
    """One run of everything, which pytest's workers share. No test may change it."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "job"
    with FileLock(directory.with_suffix(".lock")):
        if not (result_path := directory.with_suffix(".json")).exists():
            result_path.write_text(json.dumps(run_full_pipeline(directory, tiny_models)))
    return Job(directory, *json.loads(result_path.read_text()))


def run_full_pipeline(directory, tiny_models):
    """Run it through the CLI, with its network calls traced where strace is installed."""
    texts = [MARKUP_INJECTION + load_news_documents()[0], *load_news_documents()[1:59], "Qqq zzz"]
    write_jsonl(
        directory / "corpus" / "news.jsonl", [{"id": f"<b>{index}", "text": text} for index, text in enumerate(texts)]
    )
    settings = {
        "corpus": {"path": "corpus", "id_field": "id"},
        "cooccurrence": {"vocabulary": 1000},
        "spaces": {
            "words": {"method": "svd", "dim": 24},
            "w2v": {"method": "word2vec", "dim": 16},
            "gpt2": {"method": "transformer", "model": str(tiny_models / "gpt2")},
            "sbert": {"method": "sentence-transformer", "model": str(tiny_models / "sbert"), "long_texts": "truncate"},
        },
        "study": {
            "landmarks": 150,
            "distances": {
                "edit": {"metric": "levenshtein"},
                "w2v-h0": {"metric": "bottleneck", "space": "w2v", "homology": 0},
                "gpt2-h1": {"metric": "bottleneck", "space": "gpt2", "homology": 1},
                "sbert": {"metric": "cosine", "space": "sbert"},
            },
        },
    }
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto,sendmmsg", "-o", directory / "trace"]
    command = [*trace, *CLI_COMMAND] if shutil.which("strace") else CLI_COMMAND
    result = run_cli(
        "run", write_pipeline(directory, **settings), "--store", directory / "store", "--json", command=command
    )
    return settings, texts, json.loads(result.stdout), result.stderr


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("no Chromium or Chrome is on PATH")
    with sync_playwright() as playwright:
        # The browser's own background services get no address for any host.
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])
