"""A large study through `lexloom run`: H0 and H1 matrices of 200-token texts, their statistics, and the report.

A first run makes the diagrams. The matrices and all later stages are then deleted, and a second run is timed.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from corpora import sample_passages
from measure import get_data_directory, run_pipeline

MODELS = {
    "minilm": {"method": "sentence-transformer", "model": "sentence-transformers/all-MiniLM-L6-v2"},
    "gpt2": {"method": "transformer", "model": "openai-community/gpt2"},
    "svd": {"method": "svd", "dim": 100},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--space", choices=MODELS, default="minilm")
    parser.add_argument("--words", type=int, default=155, help="in each text; 155 are 200 tokens for either model")
    parser.add_argument("--once", action="store_true", help="time the first run's stages, and skip the second run")
    parser.add_argument("--output", type=Path, help="the path to copy the report to")
    options = parser.parse_args()
    distances = {f"h{degree}": {"metric": "bottleneck", "space": "clouds", "homology": degree} for degree in (0, 1)}
    with tempfile.TemporaryDirectory() as temporary_name:
        work_directory = Path(temporary_name)
        texts = sample_passages(get_data_directory("enwiki"), options.documents, [options.words])
        (work_directory / "texts.txt").write_text("\n".join(texts))
        study = {"documents": options.documents, "distances": distances}
        pipeline = {"name": "bench", "corpus": {"path": "texts.txt"}, "spaces": {"clouds": MODELS[options.space]}}
        for title in ["From text", "From the diagrams"][: 2 - options.once]:
            for kind in "piece", "distance", "geometry", "agreement", "study", "report":
                shutil.rmtree(work_directory / "store" / "stages" / kind, ignore_errors=True)
            measurement, result = run_pipeline(pipeline | {"study": study}, work_directory)
            stages = (stage for stage in result["stages"] if stage["status"] == "computed")
            print(f"{title}: {measurement.seconds:.0f} s, {measurement.peak_memory_gb:.1f} GB")
            print("  ", *(f"{stage['name']} {stage['seconds']:.1f} s," for stage in stages), flush=True)
        report = Path(result["report"])
        print(f"Report: {report.stat().st_size / 1e6:.1f} MB", json.dumps(result["correlations"]))
        if options.output:
            shutil.copy(report, options.output)


if __name__ == "__main__":
    main()
