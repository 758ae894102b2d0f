"""Test accuracy of each input of the Tsetlin classifier, at its defaults, against logistic regression on tf-idf."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from corpora import load_imdb, load_reuters
from measure import run_pipeline
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from lexloom.methods.tsetlin_classifier import Settings, train
from lexloom_registry import load

SPACES = {
    "svd": {"method": "svd", "dim": 100},
    "bayes": {"method": "bayes", "words": 10_000, "positions": True, "dim": 10},
}
MEMBERS = {
    "words, one epoch": {"epochs": 1},
    "words": {},
    "joint": {"input": "joint"},
    "hypervectors": {"input": "hypervectors"},
    "hypervectors from svd": {"input": "hypervectors", "space": "svd"},
    "Bayesian A": {"input": "bayes", "space": "bayes", "positions": False},
    "Bayesian B": {"input": "bayes", "space": "bayes", "positions": True},
    "windows": {"input": "windows"},
    "tokens": {"input": "tokens"},
}
COMPOSITES = {
    "words, joint and hypervectors": ["words", "joint", "hypervectors"],
    "all eight": list(MEMBERS)[1:],
}


def train_spaces(texts: list[str], work_directory: Path) -> dict:
    (work_directory / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    pipeline = {"name": "bench", "corpus": {"path": "texts.jsonl"}, "cooccurrence": {"vocabulary": 20_000}}
    run_pipeline(pipeline | {"spaces": SPACES}, work_directory)
    return {name: load(f"bench-{name}", work_directory / "store") for name in SPACES}


def compare_classifiers(training: tuple, test: tuple, work_directory: Path) -> None:
    spaces, scores, class_names = train_spaces(training[0], work_directory), {}, np.unique(training[1])

    def print_accuracy(name: str, class_scores: np.ndarray, seconds: float | None = None) -> None:
        is_correct = (class_names[class_scores.argmax(axis=1)] == np.array(test[1])) & class_scores.any(axis=1)
        print(f"  {name}: {is_correct.mean():.4f}" + (f", {seconds:.0f} s" if seconds else ""), flush=True)

    for name, settings in MEMBERS.items():
        start_time = time.perf_counter()
        classifier = train(Settings(held_out=0, **settings), *training, spaces=spaces)
        seconds, scores[name] = time.perf_counter() - start_time, classifier.embed(test[0])
        print_accuracy(name, scores[name], seconds)
    for name, members in COMPOSITES.items():  # a composite's scores are the sum of its members'
        print_accuracy(name, sum(scores[member] for member in members))
    start_time = time.perf_counter()
    features = TfidfVectorizer(ngram_range=(1, 2), min_df=5, sublinear_tf=True)
    baseline = make_pipeline(features, LogisticRegression(C=30, max_iter=200)).fit(*training)
    seconds = time.perf_counter() - start_time
    print_accuracy("logistic regression", baseline.predict_proba(test[0]), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=["imdb", "reuters"])
    for corpus in parser.parse_args().corpora:
        print(corpus)
        with tempfile.TemporaryDirectory() as work_directory:
            compare_classifiers(
                *(load_imdb().values() if corpus == "imdb" else map(load_reuters, ("train", "test"))),
                Path(work_directory),
            )


if __name__ == "__main__":
    main()
