"""Full runs, from files to a registered 300-dimensional space, each compared with its `--dry-run` estimate."""

import argparse
import itertools
import json
import tempfile
from pathlib import Path

import pyarrow as pa
from corpora import SyntheticCorpus
from counting import measure_lexloom_counting, print_measurement
from measure import get_data_directory, run_pipeline

from lexloom_registry import resolve

TINY_FILE_COUNT = 100_000


def measure_full_run(title: str, corpus: Path, memory: float | None = None) -> None:
    pipeline = {"name": "bench", "corpus": {"path": str(corpus)}, "spaces": {"words": {"method": "svd"}}}
    pipeline["resources"] = {"memory": memory}
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        _, estimate = run_pipeline(pipeline, work_directory, "--dry-run")
        measurement, result = run_pipeline(pipeline, work_directory)
        stored_bytes = sum(file.stat().st_size for file in (work_directory / "store").rglob("*"))
        [counts] = work_directory.glob("store/stages/counts/*/manifest.json")
        vectors_checksum = resolve("bench-words", work_directory / "store").artifact["vectors.npy"].entry.sha256
        cell_count = json.loads(counts.read_text())["facts"]["stored_cells"]
    print(f"{title}: {measurement.seconds:.0f} s, {cell_count:,} cells, vectors {vectors_checksum[:12]}")
    print("  ", *(f"{stage['name']} {stage['seconds']:.1f} s," for stage in result["stages"]))
    print("  ", *(f"{name} {score:.3f}" for name, score in result["scores"]["words"].items()))
    print(f"   tokens {result['corpus']['tokens']:,}, estimated {estimate['corpus']['tokens']:,}")
    print(f"   memory {measurement.peak_memory_gb:.1f} GB, estimated {estimate['needs']['memory'] / 1e9:.1f}")
    estimated_bytes = sum(stage["stored"] for stage in estimate["stages"])
    print(
        f"   stored {stored_bytes / 1e9:.2f} GB, estimated {estimated_bytes / 1e9:.2f} and the version's copy",
        flush=True,
    )


def measure_file_layouts(text: Path) -> None:
    """Count the same text as one compressed file, and as many tiny ones."""
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        with pa.output_stream(work_directory / "one.txt.zst") as stream:
            stream.write(text.read_bytes())
        print_measurement(
            "One zstd file", measure_lexloom_counting(work_directory / "one.txt.zst", work_directory / "packed")
        )

        words = text.read_text().split()
        boundaries = [len(words) * file // TINY_FILE_COUNT for file in range(TINY_FILE_COUNT + 1)]
        files = [work_directory / "tiny" / f"{number // 1000}" / f"{number}.txt" for number in range(TINY_FILE_COUNT)]
        for file, (start, stop) in zip(files, itertools.pairwise(boundaries), strict=True):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(" ".join(words[start:stop]))
        del words
        print_measurement(
            f"{TINY_FILE_COUNT:,} files", measure_lexloom_counting(work_directory / "tiny", work_directory / "small")
        )
        for file in files[::100]:
            file.write_text(file.read_text() + " changed")
        print_measurement(
            "After 1% of them changed", measure_lexloom_counting(work_directory / "tiny", work_directory / "small")
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="*", default=[100, 1000], help="sizes of synthetic corpora")
    parser.add_argument("--corpora", type=Path, help="a directory that caches the tokenized corpora")
    parser.add_argument("--memory", type=float, help="only run the synthetic corpora, with this memory limit in GB")
    options = parser.parse_args()
    source = get_data_directory("enwiki")
    with tempfile.TemporaryDirectory() as name:
        wikipedia, corpora_directory = SyntheticCorpus(source), (options.corpora or Path(name)).resolve()
        for millions in options.millions:
            measure_full_run(
                f"{millions} million tokens, synthetic",
                wikipedia.get_or_create_file(millions, corpora_directory),
                options.memory,
            )
        if not options.memory:
            measure_full_run("Wikipedia", source)
            measure_file_layouts(wikipedia.get_or_create_file(None, corpora_directory))


if __name__ == "__main__":
    main()
