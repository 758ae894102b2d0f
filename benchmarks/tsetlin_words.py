"""Word similarity of the interpretable spaces on Wikipedia, against word2vec and a binarised svd, on one vocabulary."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from measure import get_data_directory, run_pipeline

from lexloom.evaluation import word_similarity
from lexloom_jobs.evaluation.datasets import load_word_pairs
from lexloom_registry import load

METHODS = "bayes", "tsetlin", "svd", "word2vec"


def main() -> None:
    pipeline = {
        "name": "bench",
        "corpus": {"path": str(get_data_directory("enwiki"))},
        "cooccurrence": {"vocabulary": 10_000},
    }
    with tempfile.TemporaryDirectory() as work_directory:
        result = run_pipeline(
            pipeline | {"spaces": {method: {"method": method} for method in METHODS}}, Path(work_directory)
        )[1]
        print(*(f"{stage['name']} {stage['seconds']:.0f} s," for stage in result["stages"]))
        spaces = {method: load(f"bench-{method}", Path(work_directory, "store")) for method in METHODS}
        spaces["svd, signs only"] = replace(spaces["svd"], vectors=np.sign(spaces["svd"].vectors))
        for method, space in spaces.items():
            scores = {dataset: word_similarity(space, pairs) for dataset, pairs in load_word_pairs().items()}
            print(
                method,
                *(f"{dataset} {score['value']:.3f} ({score['covered']} pairs)" for dataset, score in scores.items()),
            )
        print(*(rule["text"] for rule in spaces["tsetlin"].rules("river", 5)), sep="\n")


if __name__ == "__main__":
    main()
