"""Simulates spaces whose quality is known: equal noise levels give equally good spaces."""

import numpy as np

from lexloom.arrays import normalize_rows
from lexloom.scoring.classification import VARIANCE_INFLATION, predict_out_of_fold
from lexloom.scoring.retrieval import rank_by_cosine, score_rankings
from lexloom.scoring.significance import ItemScores, compare_systems


def generate_retrieval_systems(rng, noise_levels, query_count=40):
    """Each space sees the same documents and queries through independent noise."""
    documents = rng.normal(size=(query_count, 8))
    queries = documents + rng.uniform(0, 2, (query_count, 1)) * rng.normal(size=documents.shape)
    for noise in noise_levels:
        vectors = [rows + noise * rng.normal(size=rows.shape) for rows in (queries, documents)]
        rankings = rank_by_cosine(*vectors, np.arange(query_count))
        yield ItemScores(score_rankings(rankings, [{index: 1} for index in range(query_count)])["ndcg_at_10"])


def generate_similarity_systems(rng, noise_levels, pair_count=40):
    """The systems' similarities have different scales, as the cosines of different spaces do."""
    left, right = rng.normal(size=(2, pair_count, 4))
    ratings = (3 * np.vecdot(normalize_rows(left), normalize_rows(right))).round()
    for index, noise in enumerate(noise_levels):
        vectors = [normalize_rows(rows + noise * rng.normal(size=rows.shape)) for rows in (left, right)]
        yield ItemScores(np.exp((1 + 3 * index) * np.vecdot(*vectors)), ratings)


def generate_classification_systems(rng, noise_levels, document_count=60):
    labels = rng.permutation(document_count) % 2
    documents = np.eye(8)[labels] + 0.3 * rng.normal(size=(document_count, 8))
    for noise in noise_levels:
        predictions, _ = predict_out_of_fold(
            normalize_rows(documents + noise * rng.normal(size=documents.shape)), labels
        )
        yield ItemScores((predictions == labels).astype(float), variance_inflation=VARIANCE_INFLATION)


def count_significant_trials(generate_systems, noise_levels, trial_count):
    rng = np.random.default_rng(0)
    trials = (dict(enumerate(generate_systems(rng, noise_levels))) for _ in range(trial_count))
    return sum(any(comparison["significant"] for comparison in compare_systems(systems)) for systems in trials)
