"""The main job on 66 million tokens of Wikipedia: time, peak memory and scores."""

import tempfile
from pathlib import Path

from measure import get_data_directory, run_pipeline


def main() -> None:
    pipeline = {
        "name": "wikipedia",
        "corpus": {"path": str(get_data_directory("enwiki")), "id_field": "id"},
        "cooccurrence": {"vocabulary": 100_000, "window": 5},
        "spaces": {
            "words": {"method": "svd", "dim": 300},
            "gpt2": {"method": "transformer", "model": "openai-community/gpt2"},
            "sbert": {"method": "sentence-transformer", "model": "sentence-transformers/all-MiniLM-L6-v2"},
        },
        "study": {"documents": 100},
    }
    with tempfile.TemporaryDirectory() as work_directory:
        first_run, result = run_pipeline(pipeline, Path(work_directory))
        cached_run, _ = run_pipeline(pipeline, Path(work_directory))
    for stage in result["stages"]:
        print(f"{stage['name']:<24}{stage['seconds']:8.1f} s")
    print(f"{result['corpus']['tokens']:,} tokens in {first_run.seconds:.0f} s and {first_run.peak_memory_gb:.1f} GB")
    print(f"Again, with everything cached: {cached_run.seconds:.1f} s")
    for space, scores in result["scores"].items():
        print(space, {name: round(score, 3) for name, score in scores.items()})


if __name__ == "__main__":
    main()
