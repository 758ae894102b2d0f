"""From text to 300-dimensional vectors, against gensim's skip-gram and MLlib's Word2Vec, on one vocabulary.

The baselines get text that is already tokenized, and gensim its faster `corpus_file` mode. Lexloom's time is that of
a full `lexloom run` on the compressed JSON Lines, which also scores and registers the space.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
from corpora import SyntheticCorpus
from gensim.models import KeyedVectors, Word2Vec
from measure import get_data_directory, measure_spark_baseline, run_pipeline
from scipy.stats import spearmanr

from lexloom.arrays import normalize_rows
from lexloom.evaluation import analogy_accuracy, evaluate_text_similarity, word_similarity
from lexloom.spaces.words import WordSpace
from lexloom_jobs.evaluation import datasets
from lexloom_jobs.readers.evaluation_sets import read_analogies
from lexloom_registry import load


def print_scores(name: str, seconds: float, space: WordSpace) -> None:
    scores = {"google-analogies": analogy_accuracy(space, datasets.load_google_analogies())["value"]}
    scores |= {label: word_similarity(space, pairs)["value"] for label, pairs in datasets.load_word_pairs().items()}
    scores["lee-50"] = evaluate_text_similarity(space, *datasets.load_lee_texts())["value"]
    with (get_data_directory("similarity") / "sts-dev.csv").open(newline="") as file:
        first, second, ratings = zip(*csv.reader(file), strict=True)
    cosines = (normalize_rows(space.embed(first)) * normalize_rows(space.embed(second))).sum(axis=1)
    scores["sts-dev"] = spearmanr(cosines, np.array(ratings, float)).statistic
    print(f"{name:<12}{seconds:7.0f} s ", *(f"{label} {score:.3f}" for label, score in scores.items()), flush=True)


def train_skip_gram(text: Path, lexloom_space: WordSpace) -> KeyedVectors:
    model = Word2Vec(vector_size=300, sg=1, window=5, min_count=1, workers=joblib.cpu_count())
    model.build_vocab_from_freq(dict(zip(lexloom_space.words, lexloom_space.frequencies.tolist(), strict=True)))
    model.train(corpus_file=str(text), total_words=sum(line.count(" ") + 1 for line in text.open()), epochs=5)
    return model.wv


def train_mllib(text: Path, lexloom_space: WordSpace) -> Path:
    measure_spark_baseline("word2vec", text, vectors := text.with_name("mllib.txt"), lexloom_space.frequencies[-1], 5)
    return vectors


BASELINES = {"skip-gram": train_skip_gram, "mllib": train_mllib}


def evaluate_log_count_svd() -> None:
    """10,000 words, log counts and L2-normalized rows of U at rank 100, on the analogies of Stanford's CS168."""
    space = {"method": "svd", "dim": 100, "weighting": "log", "power": 0, "passes": 0}
    settings = {"cooccurrence": {"vocabulary": 10_000}, "spaces": {"words": space}}
    with tempfile.TemporaryDirectory() as name:
        run_pipeline({"name": "bench", "corpus": {"path": str(get_data_directory("enwiki"))}, **settings}, Path(name))
        questions = read_analogies(get_data_directory("analogies") / "cs168.txt")
        accuracy = analogy_accuracy(load("bench-words", Path(name, "store")), questions)
    print(f"Log counts and SVD: {accuracy['value']:.3f} on {accuracy['covered']:,} of {accuracy['total']:,} analogies")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--corpora", nargs="*", default=["reuters", "imdb", "enwiki"], help="directories in LEXLOOM_DATA"
    )
    parser.add_argument("--baselines", nargs="*", choices=BASELINES, default=["skip-gram"])
    options = parser.parse_args()
    evaluate_log_count_svd()
    for source in map(get_data_directory, options.corpora):
        with tempfile.TemporaryDirectory() as name:
            work_directory = Path(name)
            settings = {
                "cooccurrence": {"min_count": 5},
                "spaces": {"words": {"method": "svd", "dim": 300, "pooling": "mean"}},
            }
            measurement, result = run_pipeline(
                {"name": "bench", "corpus": {"path": str(source)}, **settings}, work_directory
            )
            print(f"{source.name}: {result['corpus']['tokens']:,} tokens, {result['corpus']['words']:,} words")
            print_scores("Lexloom", measurement.seconds, lexloom_space := load("bench-words", work_directory / "store"))
            SyntheticCorpus(source).append_copy(text := work_directory / "text.txt", copy=0)
            for baseline in options.baselines:
                start_time = time.perf_counter()
                trained = BASELINES[baseline](text, lexloom_space)
                seconds = time.perf_counter() - start_time
                if isinstance(trained, Path):
                    trained = KeyedVectors.load_word2vec_format(trained, no_header=True)
                # All rows are L2-normalized, so that every method's mean vectors are comparable.
                vectors = normalize_rows(trained[lexloom_space.words])
                print_scores(
                    baseline,
                    seconds,
                    WordSpace(lexloom_space.words, vectors, lexloom_space.frequencies, lexloom_space.tokenizer),
                )


if __name__ == "__main__":
    main()
