import numpy as np
import pytest
import pytrec_eval

from lexloom.arrays import normalize_rows
from lexloom.scoring.retrieval import NO_DOCUMENT, rank_by_cosine, score_rankings

TREC_MEASURES = {"ndcg_at_10": "ndcg_cut_10", "recall_at_10": "recall_10", "recall_at_100": "recall_100"}


@pytest.mark.parametrize("seed, document_count", [(0, 7), (1, 60), (2, 400)])
def test_scores_of_chunked_documents_equal_pytrec_eval(seed, document_count):
    rng = np.random.default_rng(seed)
    document_indices = np.repeat(np.arange(document_count), rng.integers(1, 4, document_count))
    queries, rows = rng.normal(size=(30, 8)), rng.normal(size=(len(document_indices), 8))
    judgements = [
        {int(document): int(rng.integers(1, 4)) for document in rng.choice(document_count, rng.integers(1, 25))}
        for _ in queries
    ]
    actual = score_rankings(rank_by_cosine(queries, rows, document_indices), judgements)

    run = {
        str(query): {str(document): cosines[document_indices == document].max() for document in range(document_count)}
        for query, cosines in enumerate(queries @ normalize_rows(rows).T)
    }
    qrels = {str(query): {str(key): grade for key, grade in grades.items()} for query, grades in enumerate(judgements)}
    results = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut", "recall", "recip_rank"}).evaluate(run)
    for name, measure in TREC_MEASURES.items():
        np.testing.assert_allclose(actual[name], [results[query][measure] for query in qrels], atol=1e-12)
    reciprocal_ranks = np.array([results[query]["recip_rank"] for query in qrels])
    np.testing.assert_allclose(actual["mrr_at_10"], reciprocal_ranks * (reciprocal_ranks >= 0.1))


def test_zero_query_retrieves_nothing():
    assert (rank_by_cosine(np.zeros((1, 3)), np.eye(3), np.arange(3)) == NO_DOCUMENT).all()


def test_zero_document_is_not_retrieved():
    [ranking] = rank_by_cosine(np.array([[1.0, 0]]), np.array([[0.0, 0], [-1, 0]]), np.arange(2))
    assert ranking[:2].tolist() == [1, NO_DOCUMENT]
