"""Node classification on Cora from each kind of MPO graph embedding, against DeepWalk on the same walks."""

import csv
import time

import numpy as np
from gensim.models import Word2Vec
from measure import get_data_directory
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

from lexloom.arrays import normalize_rows
from lexloom.methods import mpo_graph
from lexloom.mpo.graphs import sample_random_walks
from lexloom.training_inputs import GraphInput
from lexloom.utils.threads import get_thread_count
from lexloom_jobs.corpus.discovery import find_text_file
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.readers.edge_list import read_edges


def print_accuracy(name: str, start_time: float, vectors: np.ndarray, labels: list[str]) -> None:
    """Print the mean accuracy over ten splits, at the best of three regularization strengths."""
    seconds, scores = time.perf_counter() - start_time, []
    for train_fraction in 0.1, 0.5:
        splits = StratifiedShuffleSplit(10, train_size=train_fraction, random_state=0)
        models = (LogisticRegression(C=strength, max_iter=1000) for strength in (1, 10, 100))
        best = max(cross_val_score(model, normalize_rows(vectors), labels, cv=splits).mean() for model in models)
        scores.append(f"{best:.3f} from {train_fraction:.0%}")
    print(f"{name:<12}{seconds:5.0f} s ", *scores, flush=True)


def main() -> None:
    directory = get_data_directory("cora")
    graph = read_edges(Split.from_file(find_text_file("edges.tsv", directory)), "utf-8", None)
    with (directory / "nodes.tsv").open(newline="") as file:
        labels_by_node = {row["node"]: row["label"] for row in csv.DictReader(file, delimiter="\t")}
    labels = [labels_by_node[node] for node in graph.nodes]
    for kind in "limit", "walks":
        start_time, settings = time.perf_counter(), mpo_graph.Settings(path="edges.tsv", kind=kind)
        space = mpo_graph.train(settings, GraphInput(graph))
        print_accuracy(kind, start_time, space.vectors[[space.row(node) for node in graph.nodes]], labels)

    start_time = time.perf_counter()
    block = sample_random_walks(graph, settings.walks, settings.walk_length, directed=False, seed=settings.seed)
    walks = [walk.tolist() for walk in np.split(np.array(graph.nodes)[block.tokens], block.offsets[1:-1])]
    model = Word2Vec(walks, vector_size=128, window=10, sg=1, min_count=0, workers=get_thread_count())
    print_accuracy("DeepWalk", start_time, model.wv[graph.nodes], labels)


if __name__ == "__main__":
    main()
