"""`lexloom embed` on all of Wikipedia with a model that costs nothing, against `tokenizers` alone.

Rates are tokens for each CPU second. The library's rate and the token count come from every 40th article.
`tokenizing.py` checks that the ids are identical.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import transformers
from corpora import iter_texts
from corpus_embedding import print_measurement, write_documents
from measure import get_data_directory, measure_command, run_pipeline
from tokenizing import TOKENIZERS, save_zero_cost_model

from lexloom_registry import load

SAMPLE_STRIDE = 40


class ActorMonitor:
    """Samples the CPU seconds of the actors, and kills one once the store has `kill_at` segments."""

    def __init__(self, store: Path, kill_at: int | None) -> None:
        self._store, self._kill_at, self.cpu_seconds = store, kill_at, {}

    def __call__(self, driver: psutil.Process) -> None:
        actors = [child for child in driver.children(recursive=True) if "TaskActor" in " ".join(child.cmdline())]
        self.cpu_seconds |= {actor.pid: sum(actor.cpu_times()[:2]) for actor in actors}
        if self._kill_at and len(list(self._store.glob("stages/embeddings-*/*/manifest.json"))) >= self._kill_at:
            print(f"  Killing an actor after {self._kill_at} segments")
            actors[0].kill()
            self._kill_at = None


def measure_library(model_directory: Path, texts: list[str]) -> tuple[int, float]:
    """Return the number of tokens, and the CPU seconds."""
    backend = transformers.AutoTokenizer.from_pretrained(model_directory).backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    start_time = time.process_time()
    encodings = backend.encode_batch_fast(texts, add_special_tokens=False)
    return sum(map(len, encodings)), time.process_time() - start_time


def benchmark_tokenizer(name: str, corpus_path: Path, texts: list[str], kill_at: int | None) -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory, sample = Path(directory_name), texts[::SAMPLE_STRIDE]
        store, model_directory = directory / "store", directory / "model"
        save_zero_cost_model(name, model_directory)
        run_pipeline({"name": "a", "spaces": {"model": {"method": "transformer", "model": "model"}}}, directory)
        sample_token_count, library_seconds = measure_library(model_directory, sample)
        token_count = sample_token_count * sum(map(len, texts)) / sum(map(len, sample))
        monitor = ActorMonitor(store, kill_at)
        arguments = ["embed", "a-model", corpus_path, "--name", "b", "--store", store, "--precision", "float32"]
        measurement = measure_command([sys.executable, "-m", "lexloom_jobs", *arguments], monitor)
        expected = load("a-model", store).embed(sample)
        np.testing.assert_allclose(load("b-vectors", store).vectors[::SAMPLE_STRIDE], expected, atol=1e-5)
    print_measurement(f"{name}, {token_count / 1e6:.0f} M tokens", measurement)
    library_rate = sample_token_count / library_seconds
    print(f"  tokenizers alone: {library_rate / 1e6:.2f} M tokens a second")
    for scope, seconds in ("the whole command", measurement.cpu_seconds), ("actors", sum(monitor.cpu_seconds.values())):
        print(f"  {scope}: {token_count / seconds / 1e6:.2f} M, {token_count / seconds / library_rate:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="", help="only the tokenizers whose name contains this")
    parser.add_argument("--kill-at", type=int, help="kill an actor after this many segments")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    texts = [text for text in iter_texts(get_data_directory("enwiki")) if text.strip()]
    with tempfile.TemporaryDirectory() as directory:
        write_documents(corpus_path := Path(directory, "a.jsonl"), texts)
        for name, *_ in TOKENIZERS.values():
            if options.tokenizer in name:
                benchmark_tokenizer(name, corpus_path, texts, options.kill_at)


if __name__ == "__main__":
    main()
