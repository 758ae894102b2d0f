"""Ranks documents for queries, and scores the rankings as trec_eval does."""

from collections.abc import Mapping, Sequence

import numpy as np

from lexloom.arrays import Array
from lexloom.numerics.cosine_search import VectorBlock, normalize_with_mask, search_blocks

RANKING_DEPTH = 100
NO_DOCUMENT = -1  # pads a ranking with fewer than RANKING_DEPTH documents
_CUTOFF = 10
_DISCOUNTS = 1 / np.log2(np.arange(_CUTOFF) + 2)


def rank_by_cosine(query_vectors: Array, row_vectors: Array, document_indices: Array) -> Array:
    """Return the best documents for each query, as int32 (queries, RANKING_DEPTH). Ties go to the first row.

    Args:
        query_vectors: (queries, dim). A zero vector retrieves nothing.
        row_vectors: (rows, dim). A zero vector is never retrieved.
        document_indices: (rows,): the document of each row. A document scores as its best row.
    """
    unit_vectors, mask = normalize_with_mask(np.ascontiguousarray(row_vectors, np.float32))
    block = VectorBlock(0, unit_vectors, mask, document_indices.astype(np.int64).__getitem__)
    matches = search_blocks(query_vectors, [block], RANKING_DEPTH)
    rankings = np.full((len(query_vectors), RANKING_DEPTH), NO_DOCUMENT, np.int32)
    ranks = np.arange(len(matches)) - np.searchsorted(matches["query"], matches["query"])
    rankings[matches["query"], ranks] = matches["group"]
    return rankings


def score_rankings(rankings: Array, judgements: Sequence[Mapping[int, float]]) -> dict[str, Array]:
    """Return each query's `ndcg_at_10`, `recall_at_10`, `recall_at_100` and `mrr_at_10`.

    Args:
        rankings: (queries, RANKING_DEPTH): document indices, best first.
        judgements: For each query, the positive grade of each relevant document. It must not be empty.
    """
    gains, ideal_gains = np.zeros(rankings.shape), np.zeros((len(rankings), _CUTOFF))
    for index, (ranking, grades) in enumerate(zip(rankings.tolist(), judgements, strict=True)):
        gains[index] = [grades.get(document, 0) for document in ranking]
        top_grades = sorted(grades.values(), reverse=True)[:_CUTOFF]
        ideal_gains[index, : len(top_grades)] = top_grades
    is_relevant, relevant_counts = gains > 0, np.array(list(map(len, judgements)))
    return {
        "ndcg_at_10": (gains[:, :_CUTOFF] @ _DISCOUNTS) / (ideal_gains @ _DISCOUNTS),
        "recall_at_10": is_relevant[:, :_CUTOFF].sum(axis=1) / relevant_counts,
        "recall_at_100": is_relevant.sum(axis=1) / relevant_counts,
        "mrr_at_10": (is_relevant[:, :_CUTOFF] / np.arange(1, _CUTOFF + 1)).max(axis=1),
    }
