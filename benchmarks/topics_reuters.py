"""Clusters the Reuters stories of 2 to 10 classes drawn at random, and their titles, against scikit-learn.

Each time includes tokenization. The baselines use Lexloom's stems and stop words, and both tf weightings.
"""

import argparse
import time
from collections import Counter, defaultdict

import numpy as np
from corpora import load_reuters
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from lexloom.methods import topics
from lexloom.text.stems import load_stop_words
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.text.tokenizer import Tokenizer
from lexloom.topics.terms import StemVocabulary, build_count_matrix
from lexloom.training_inputs import DocumentInput

CLASS_COUNT = 30  # the largest, as in Cai et al. 2008


def cluster_with_lexloom(algorithm: str, texts: list[str], cluster_count: int, seed: int) -> np.ndarray:
    space = topics.train(topics.Settings(dim=cluster_count, algorithm=algorithm, seed=seed), DocumentInput(texts))
    clusters = np.zeros(len(texts), int)  # a text with no term joins the first cluster
    clusters[list(map(int, space.ids))] = space.mixtures.argmax(axis=1)
    return clusters


def cluster_with_scikit_learn(name: str, texts: list[str], cluster_count: int, seed: int) -> np.ndarray:
    stems, block = StemVocabulary.fit(
        TokenizedTexts.from_texts(texts, Tokenizer()), "english", load_stop_words("english"), 50_000, 2
    )
    counts = build_count_matrix(block, len(stems.stems))
    if name == "LDA":
        return LatentDirichletAllocation(cluster_count, random_state=seed).fit_transform(counts).argmax(axis=1)
    rows = TfidfTransformer(sublinear_tf="log" in name).fit_transform(counts)
    if "NMF" in name:
        return NMF(cluster_count, max_iter=1000, random_state=seed).fit_transform(rows).argmax(axis=1)
    return KMeans(cluster_count, n_init=10, random_state=seed).fit_predict(rows)


def score_clusters(true_labels: list[str], clusters: np.ndarray) -> tuple[float, float]:
    table = contingency_matrix(true_labels, clusters)
    correct_count = table[linear_sum_assignment(table, maximize=True)].sum()
    return correct_count / len(true_labels), normalized_mutual_info_score(true_labels, clusters, average_method="max")


def iter_cases(seeds: range):
    stories, labels = load_reuters()
    largest = [label for label, _ in Counter(labels).most_common(CLASS_COUNT)]
    for seed in seeds:
        for cluster_count in range(2, 11):
            sampled_classes = set(
                np.random.default_rng([seed, cluster_count]).choice(largest, cluster_count, replace=False)
            )
            texts, true_labels = zip(
                *(pair for pair in zip(stories, labels, strict=True) if pair[1] in sampled_classes), strict=True
            )
            yield "stories", list(texts), true_labels, cluster_count, seed
            yield "titles", [text.partition("\n")[0] for text in texts], true_labels, cluster_count, seed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="from 0; the defaults were chosen on seeds from 100")
    methods = dict.fromkeys(["lapplsi", "plsi", "lsi"], cluster_with_lexloom)
    methods |= dict.fromkeys(["LDA", "NMF", "NMF, log tf", "k-means", "k-means, log tf"], cluster_with_scikit_learn)
    cluster_with_lexloom("lapplsi", load_reuters()[0][:1000], 2, 0)  # loads the kernels
    results = defaultdict(list)
    for kind, texts, true_labels, cluster_count, seed in iter_cases(range(parser.parse_args().seeds)):
        for name, cluster in methods.items():
            start_time = time.perf_counter()
            clusters = cluster(name, texts, cluster_count, seed)
            results[kind, name].append((time.perf_counter() - start_time, *score_clusters(true_labels, clusters)))
    for (kind, name), rows in results.items():
        seconds, accuracy, nmi = np.mean(rows, axis=0)
        print(f"{kind}, {name}: accuracy {accuracy:.3f}, NMI {nmi:.3f}, {seconds:.3f} s")


if __name__ == "__main__":
    main()
