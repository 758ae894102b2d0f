"""`lexloom embed` against `SentenceTransformer.encode`, on short and on long texts from Wikipedia.

Whole processes are timed, with their imports and start. Lexloom's also reads the corpus, writes Parquet and
registers it. The baseline truncates a text at the model's limit, and so does Lexloom here. No text is repeated.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from corpora import sample_passages
from measure import get_data_directory, measure_command, run_command, run_pipeline

from lexloom.arrays import normalize_rows
from lexloom.pretrained.torch_backend import get_reduced_precision_dtype
from lexloom_registry import load

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BASELINE_SCRIPT = """
import json, sys, time, numpy, torch
from sentence_transformers import SentenceTransformer
model, texts, output, precision = sys.argv[1:]
model = SentenceTransformer(model)
if precision == "int8":
    torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)
else:
    model.to(getattr(torch, precision))
texts = [json.loads(line)["text"] for line in open(texts)]
started = time.perf_counter()
numpy.save(output, model.encode(texts))
print(f"{time.perf_counter() - started:.1f}")
"""


def write_corpus(path: Path, texts: list[str]) -> Path:
    path.write_text(
        "".join(json.dumps({"id": document_id, "text": text}) + "\n" for document_id, text in enumerate(texts))
    )
    return path


def format_min_cosine(vectors: np.ndarray, reference_path: Path) -> str:
    return f"min cosine {(normalize_rows(vectors) * np.load(reference_path)).sum(axis=1).min():.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", type=int, default=1_000_000, help="in each of the two corpora")
    options = parser.parse_args()
    reduced_precision = str(
        get_reduced_precision_dtype("cuda" if torch.cuda.is_available() else "cpu") or torch.float32
    ).removeprefix("torch.")
    with tempfile.TemporaryDirectory() as temporary_name:
        work_directory = Path(temporary_name)
        space = {"method": "sentence-transformer", "model": MODEL, "long_texts": "truncate"}
        run_pipeline({"name": "bench", "spaces": {"model": space}}, work_directory)
        store = work_directory / "store"
        for kind, word_counts in ("short", range(8, 33)), ("long", range(120, 260)):
            texts = sample_passages(
                get_data_directory("enwiki"), int(options.words / np.mean(word_counts) * 1.01), word_counts
            )
            corpus = write_corpus(work_directory / f"{kind}.jsonl", texts[: len(texts) * 100 // 101])
            measurement, result = run_command("embed", "bench-model", corpus, "--store", store)
            vectors = load(result["registered"]["vectors"], store).vectors
            print(
                f"{len(vectors):,} {kind} texts: lexloom embed {measurement.seconds:.0f} s,",
                f"{measurement.peak_memory_gb:.1f} GB",
                flush=True,
            )
            for precision in dict.fromkeys(["float32", reduced_precision]):
                baseline = measure_command(
                    [
                        sys.executable,
                        "-c",
                        BASELINE_SCRIPT,
                        MODEL,
                        corpus,
                        work_directory / f"{precision}.npy",
                        precision,
                    ]
                )
                ratio = f"{baseline.seconds / measurement.seconds:.2f} times Lexloom's"
                similarity = format_min_cosine(
                    np.load(work_directory / f"{precision}.npy"), work_directory / "float32.npy"
                )
                encode_time = f"encode alone {baseline.output.strip()} s"
                print(
                    f"  baseline in {precision}: {baseline.seconds:.0f} s, {ratio}; {encode_time}; {similarity}",
                    flush=True,
                )
            print(f"  Lexloom in {reduced_precision}: {format_min_cosine(vectors, work_directory / 'float32.npy')}")

            model, start_time = load("bench-model", store), time.perf_counter()
            model.embed(texts[: len(vectors)], "auto")
            print(f"  space.embed alone: {time.perf_counter() - start_time:.1f} s")
            incremental, result = run_command("embed", "bench-model", write_corpus(corpus, texts), "--store", store)
            print(f"  with 1% more: {incremental.seconds:.0f} s, {result['embeddings']['vectors']}", flush=True)


if __name__ == "__main__":
    main()
