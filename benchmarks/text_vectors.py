"""Static text vectors against BM25, potion-base-8M and MiniLM: retrieval, similarity, typos and speed.

`scifact` and `titles` are whole `lexloom run` commands.
"""

import argparse
import csv
import random
import string
import tempfile
import time
from pathlib import Path

import joblib
import numpy as np
from corpora import SyntheticCorpus, read_records, sample_passages
from measure import get_data_directory, run_pipeline
from scipy.stats import spearmanr

from lexloom.arrays import find_top_k_indices, normalize_rows
from lexloom.methods import static
from lexloom.scoring.retrieval import score_rankings
from lexloom.spaces.words import WordSpace
from lexloom_jobs.cli.ranking_format import format_rankings
from lexloom_registry import load

POTION = {"method": "static", "model": "minishlab/potion-base-8M"}
MINILM = {"method": "sentence-transformer", "model": "sentence-transformers/all-MiniLM-L6-v2", "long_texts": "truncate"}
CORPUS_SPACES = {"mean": {"method": "svd", "pooling": "mean"}, "svd": {"method": "svd"}, "static": {"method": "static"}}


def run_timed(label: str, pipeline: dict, directory: Path) -> dict:
    measurement, result = run_pipeline(pipeline, directory)
    stages = [f"{stage['name']} {stage['seconds']:.0f}" for stage in result["stages"] if stage["seconds"] >= 1]
    print(f"{label}: {measurement.seconds:.0f} s, {measurement.cpu_seconds:.0f} CPU s, ", end="")
    print(f"{measurement.peak_memory_gb:.1f} GB ({', '.join(stages)})", flush=True)
    return result


def measure_scifact(directory: Path) -> None:
    source = get_data_directory("scifact")
    corpus = {"path": str(source / "corpus.jsonl.zst"), "text_field": ["title", "text"], "id_field": "_id"}
    search = {"task": "retrieval", "queries": str(source / "queries.jsonl"), "qrels": str(source / "qrels/test.tsv")}
    student = {"method": "static", "teacher": "minilm"}
    for label, spaces, embeddings in (
        ("static, with its vectors", {"static": CORPUS_SPACES["static"]}, {"static-docs": {"space": "static"}}),
        ("MiniLM, with its vectors", {"minilm": MINILM}, {"docs": {"space": "minilm"}}),
        ("Its student", {"minilm": MINILM, "student": student}, {}),
    ):
        run_timed(label, {"name": "scifact", "corpus": corpus, "spaces": spaces, "embeddings": embeddings}, directory)
    spaces = CORPUS_SPACES | {"potion": POTION, "minilm": MINILM, "student": student}
    pipeline = {"name": "scifact", "corpus": corpus, "spaces": spaces, "embeddings": {"docs": {"space": "minilm"}}}
    print(format_rankings(run_timed("All", pipeline | {"evaluations": {"search": search}}, directory)["evaluations"]))

    judgements: dict[str, dict[int, float]] = {}
    for query_id, document_id, grade in list(csv.reader((source / "qrels/test.tsv").open(), delimiter="\t"))[1:]:
        judgements.setdefault(query_id, {})[int(document_id)] = float(grade)
    queries = {record["_id"]: record["text"] for record in read_records(source / "queries.jsonl")}
    docs, store = load("scifact-docs", directory / "store"), directory / "store"
    for name in "minilm", "student":
        hits = docs.search([queries[query_id] for query_id in judgements], k=10, space=load(f"scifact-{name}", store))
        rankings = np.array([[int(hit.id) for hit in query_hits] for query_hits in hits])
        score = score_rankings(rankings, list(judgements.values()))["ndcg_at_10"].mean()
        print(f"Queries by {name}, on MiniLM's vectors: {score:.4f}")


def measure_titles(name: str, directory: Path) -> None:
    """A title is the query, and is removed from the evaluated text. Training does not read the titles' field."""
    path = get_data_directory(name) / "*.jsonl.zst"
    pipeline = {
        "name": name,
        "corpus": {"path": str(path), "id_field": "id"},
        "spaces": {"svd": CORPUS_SPACES["svd"], "static": CORPUS_SPACES["static"], "potion": POTION},
        "evaluations": {"titles": {"task": "retrieval", "query_field": "title"}},
    }
    print(format_rankings(run_timed(name, pipeline, directory)["evaluations"]), flush=True)


def measure_similarity(spaces: dict) -> None:
    with (get_data_directory("similarity") / "sts-dev.csv").open(newline="") as file:
        first, second, ratings = zip(*csv.reader(file), strict=True)
    for name, space in spaces.items():
        cosines = np.vecdot(normalize_rows(space.embed(first)), normalize_rows(space.embed(second)))
        print(f"STS, development split, {name}: {spearmanr(cosines, np.array(ratings, float)).statistic:.3f}")


def generate_typos(space: WordSpace, count: int) -> dict[str, str]:
    """Map strings outside the vocabulary to the words that they are one random edit from."""
    generator, words_by_typo = random.Random(0), {}
    words = [word for word in space.words[:20_000] if len(word) >= 4 and word.isascii() and word.isalpha()]
    while len(words_by_typo) < count:
        word, letter = generator.choice(words), generator.choice(string.ascii_lowercase)
        head, tail = word[: (index := generator.randrange(len(word)))], word[index:]
        typo = head + generator.choice([tail[1:], letter + tail, letter + tail[1:], tail[1:2] + tail[0] + tail[2:]])
        if typo not in space:
            words_by_typo[typo] = word
    return words_by_typo


def measure_typos(directory: Path) -> None:
    """Both train on IMDB with one vocabulary. FastText has its defaults, apart from the dimension."""
    from gensim.models import FastText

    source = get_data_directory("imdb")
    settings = {"cooccurrence": {"min_count": 5}, "spaces": {"svd": {"method": "svd", "dim": 100}}}
    run_timed("svd", {"name": "imdb", "corpus": {"path": str(source)}, **settings}, directory)
    space = load("imdb-svd", directory / "store")
    SyntheticCorpus(source).append_copy(text := directory / "text.txt", copy=0)
    start_time, model = time.perf_counter(), FastText(vector_size=100, min_count=1, workers=joblib.cpu_count())
    model.build_vocab_from_freq(dict(zip(space.words, space.frequencies.tolist(), strict=True)))
    model.train(corpus_file=str(text), total_words=sum(line.count(" ") + 1 for line in text.open()), epochs=5)
    print(f"FastText: {time.perf_counter() - start_time:.0f} s")
    words_by_typo = generate_typos(space, 2000)
    typos, expected_rows = list(words_by_typo), np.array(list(map(space.row, words_by_typo.values())))
    for name, queries, vectors in (
        ("Lexloom", space.embed(typos), space.vectors),
        ("FastText", model.wv[typos], model.wv[space.words]),
    ):
        nearest_rows = find_top_k_indices(queries @ normalize_rows(vectors).T, 10)
        recall = (nearest_rows == expected_rows[:, None]).any(axis=1).mean()
        print(f"{name}: the right word is among the 10 nearest for {recall:.1%}")


def measure_speed(word_space: WordSpace) -> None:
    """Each round has new texts, so no cache has seen them. Neither side truncates."""
    from model2vec import StaticModel

    baseline, published = StaticModel.from_pretrained(POTION["model"]), static.load(static.PublishedSettings(**POTION))
    functions = {
        "model2vec": lambda texts: baseline.encode(texts, max_length=None),
        "a word space": word_space.with_vectors(word_space.vectors[:, : baseline.dim].copy()).embed,
        "potion in Lexloom": published.embed,
    }
    for label, count, word_counts in ("Short", 100_000, range(5, 25)), ("Long", 15_000, range(100, 300)):
        texts, seconds = sample_passages(get_data_directory("enwiki"), 6 * count, word_counts), {}
        for start in range(0, len(texts), count):
            for name, embed in functions.items():
                start_time = time.perf_counter()
                embed(texts[start : start + count])
                seconds.setdefault(name, []).append(time.perf_counter() - start_time)
        rates = {name: count / np.median(times[1:]) for name, times in seconds.items()}  # the first round warms up
        print(
            f"{label} texts a second:",
            *(f"{name} {rate:,.0f} ({rate / rates['model2vec']:.2f}x);" for name, rate in rates.items()),
        )
    for name, embed in functions.items():
        start_time = time.perf_counter()
        for text in texts[:2000]:
            embed([text[:80]])
        print(f"One query, {name}: {(time.perf_counter() - start_time) / 2000 * 1e6:.0f} µs")
    difference = np.abs(published.embed(texts[:5000]) - functions["model2vec"](texts[:5000])).max()
    print(f"Largest difference from model2vec: {difference:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=["scifact", "reuters", "enwiki", "sts", "typos", "speed"])
    parser.add_argument("--directory", type=Path, help="keeps the store; `sts` and `speed` need `enwiki` to have run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = options.directory or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        for benchmark in options.benchmarks:
            if benchmark == "scifact":
                measure_scifact(directory)
            elif benchmark == "typos":
                measure_typos(directory)
            elif benchmark == "speed":
                measure_speed(load("enwiki-svd", directory / "store"))
            elif benchmark == "sts":
                spaces = {name: load(f"enwiki-{name}", directory / "store") for name in ("svd", "static", "potion")}
                measure_similarity({"mean": spaces["svd"].with_pooling("mean")} | spaces)
            else:
                measure_titles(benchmark, directory)


if __name__ == "__main__":
    main()
