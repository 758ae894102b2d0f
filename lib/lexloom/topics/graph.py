"""Builds the k-nearest-neighbor graph of the texts by cosine similarity, one tile of pairs at a time."""

from functools import partial
from typing import Any

import numpy as np
from numba import njit, uint64
from scipy.sparse import csr_array, issparse

from lexloom.arrays import Array, find_top_k_indices
from lexloom.errors import InputError
from lexloom.text.blocks import partition_range
from lexloom.utils.parallel_map import Arrays, ParallelMap, map_jobs_on_threads

MAX_PRODUCTS = 6e10  # above this, the posting lists of frequent terms are truncated to their largest weights
MAX_DENSE_TEXTS = 200_000
_TEXTS_PER_TILE = 1 << 16  # the accumulators of a tile fit in the CPU cache
_PRODUCTS_PER_JOB = 3e9
_DENSE_TILE_CELLS = 1 << 24
_RECALL_SAMPLE_SIZE = 500
_CSR_FIELDS = "data", "indices", "indptr"


def build_neighbor_graph(features: Any, neighbor_count: int, parallel_map: ParallelMap) -> tuple[csr_array, float]:
    """Return the cosines between neighbors, symmetrized by maximum, and the recall of the search.

    `features` is a sparse or dense matrix with L2-normalized rows.
    """
    text_count = features.shape[0]
    neighbor_count = min(neighbor_count, text_count - 1)
    is_approximate = False
    if issparse(features):
        document_frequencies = np.bincount(features.indices, minlength=features.shape[1]).astype(float)
        max_postings = _choose_max_postings(document_frequencies)
        is_approximate = max_postings < document_frequencies.max()
        arrays = _pack_matrix(features, "query") | _pack_matrix(_truncate_postings(features, max_postings), "index")
        search = partial(_search_sparse, features.shape[1], neighbor_count)
        product_count = _count_products(document_frequencies, max_postings)
    elif text_count > MAX_DENSE_TEXTS:
        raise InputError(
            f"A second-order graph supports at most {MAX_DENSE_TEXTS:,} texts, got {text_count:,}. Lower `texts`."
        )
    else:
        arrays = {"features": features}
        search = partial(_search_dense, neighbor_count)
        product_count = 4 * text_count**2
    jobs = partition_range(text_count, min(text_count, 2 * int(1 + product_count / (2 * _PRODUCTS_PER_JOB))))
    if product_count <= _PRODUCTS_PER_JOB:  # threads finish a small graph before an engine could start
        parallel_map = map_jobs_on_threads
    results = [
        (np.array(result["neighbors"]), np.array(result["cosines"])) for result in parallel_map(search, arrays, jobs)
    ]
    neighbors, cosines = map(np.concatenate, zip(*results, strict=True))
    recall = 1.0
    if is_approximate:
        _rescore_neighbors(features, neighbors, cosines)
        recall = _estimate_recall(features, cosines)
    row_offsets = neighbor_count * np.arange(text_count + 1)
    graph = csr_array((cosines.ravel().clip(0), neighbors.ravel(), row_offsets), (text_count, text_count))
    graph.eliminate_zeros()
    return graph.maximum(graph.T).tocsr(), recall


def _count_products(document_frequencies: Array, max_postings: int) -> float:
    return float(document_frequencies @ np.minimum(document_frequencies, max_postings))


def _choose_max_postings(document_frequencies: Array) -> int:
    """Return a posting list length that keeps the search within `MAX_PRODUCTS`."""
    max_postings = int(document_frequencies.max())
    while _count_products(document_frequencies, max_postings) > MAX_PRODUCTS and max_postings > 1:
        max_postings = max_postings * 9 // 10
    return max_postings


def _truncate_postings(features: csr_array, max_postings: int) -> csr_array:
    """Return a copy that retains the `max_postings` largest weights of each column."""
    columns = features.tocsc()
    for term in np.flatnonzero(np.diff(columns.indptr) > max_postings):
        weights = columns.data[columns.indptr[term] : columns.indptr[term + 1]]
        weights[np.argsort(-weights, kind="stable")[max_postings:]] = 0
    columns.eliminate_zeros()
    return columns.tocsr()


def _rescore_neighbors(features: csr_array, neighbors: Array, cosines: Array) -> None:
    """Replace the positive `cosines`, which came from truncated posting lists, with exact values in place."""
    for rank in range(neighbors.shape[1]):
        cosines[:, rank] = features.multiply(features[neighbors[:, rank]]).sum(axis=1) * (cosines[:, rank] > 0)


def _estimate_recall(features: csr_array, cosines: Array) -> float:
    """Compare with an exact search on a sample. A result that ties with a true neighbor counts as correct."""
    text_count, neighbor_count = cosines.shape
    sample = np.unique(np.linspace(0, text_count - 1, _RECALL_SAMPLE_SIZE).astype(int))
    exact_cosines = _find_neighbors(features[sample], sample, features, neighbor_count)["cosines"]
    is_correct = (cosines[sample] > 0) & (cosines[sample] >= exact_cosines[:, -1:] - 1e-5)
    return float(is_correct.sum() / max(1, (exact_cosines > 0).sum()))


def _pack_matrix(matrix: csr_array, name: str) -> dict[str, Array]:
    return {f"{name}-{field}": getattr(matrix, field) for field in _CSR_FIELDS}


def _unpack_matrix(arrays: Arrays, name: str, column_count: int) -> csr_array:
    data, indices, indptr = (arrays[f"{name}-{field}"] for field in _CSR_FIELDS)
    return csr_array((data, indices, indptr), (len(indptr) - 1, column_count))


def _search_sparse(term_count: int, neighbor_count: int, arrays: Arrays, band: range) -> Arrays:
    queries = _unpack_matrix(arrays, "query", term_count)[band.start : band.stop]
    return _find_neighbors(queries, np.array(band), _unpack_matrix(arrays, "index", term_count), neighbor_count)


def _find_neighbors(queries: csr_array, query_ids: Array, index: csr_array, neighbor_count: int) -> Arrays:
    """`query_ids` gives each query's row in `index`, which is excluded from its neighbors."""
    neighbors = np.zeros((len(query_ids), neighbor_count), np.int32)
    cosines = np.zeros((len(query_ids), neighbor_count), np.float32)
    for start in range(0, index.shape[0], _TEXTS_PER_TILE):
        tile = index[start : start + _TEXTS_PER_TILE].tocsc()
        postings = tile.indptr.astype(np.int64), tile.indices.astype(np.uint16), tile.data
        query_arrays = queries.indptr.astype(np.int64), queries.indices.astype(np.int32), queries.data.copy()
        _search_tile(*query_arrays, query_ids, *postings, start, tile.shape[0], neighbors, cosines)
    return {"neighbors": neighbors, "cosines": cosines}


@njit(cache=True, nogil=True)
def _search_tile(
    query_offsets: Array,
    terms: Array,
    weights: Array,
    query_ids: Array,
    posting_offsets: Array,
    posting_texts: Array,
    posting_weights: Array,
    tile_start: int,
    tile_size: int,
    neighbors: Array,
    cosines: Array,
) -> None:
    """Merge the tile's texts into each query's `neighbors` and `cosines`, in descending order of cosine."""
    sums = np.zeros(tile_size, np.float32)
    candidates = np.empty(tile_size + 1, np.uint16)
    for query in range(len(query_ids)):
        kth_cosine = cosines[query, -1]
        candidate_count = uint64(0)
        for cell in range(query_offsets[query], query_offsets[query + 1]):
            weight = weights[cell]
            for posting in range(uint64(posting_offsets[terms[cell]]), uint64(posting_offsets[terms[cell] + 1])):
                old_sum = sums[posting_texts[posting]]
                new_sum = old_sum + weight * posting_weights[posting]
                sums[posting_texts[posting]] = new_sum
                if new_sum > kth_cosine and old_sum <= kth_cosine:  # sums only increase, so a text is added once
                    candidates[candidate_count] = posting_texts[posting]
                    candidate_count += uint64(1)
        for text in candidates[:candidate_count]:
            rank = cosines.shape[1] - 1
            if sums[text] > cosines[query, rank] and tile_start + text != query_ids[query]:
                while rank and cosines[query, rank - 1] < sums[text]:
                    cosines[query, rank], neighbors[query, rank] = cosines[query, rank - 1], neighbors[query, rank - 1]
                    rank -= 1
                cosines[query, rank], neighbors[query, rank] = sums[text], tile_start + text
        # Reset the sums: all of them if many were written, or else only those.
        posting_count = 0
        for cell in range(query_offsets[query], query_offsets[query + 1]):
            posting_count += posting_offsets[terms[cell] + 1] - posting_offsets[terms[cell]]
        if 8 * posting_count > tile_size:
            sums[:] = 0
            continue
        for cell in range(query_offsets[query], query_offsets[query + 1]):
            for posting in range(uint64(posting_offsets[terms[cell]]), uint64(posting_offsets[terms[cell] + 1])):
                sums[posting_texts[posting]] = 0


def _search_dense(neighbor_count: int, arrays: Arrays, band: range) -> Arrays:
    features = arrays["features"]
    neighbors = []
    cosines = []
    for query_ids in np.array_split(np.array(band), 1 + len(band) * len(features) // _DENSE_TILE_CELLS):
        tile = features[query_ids] @ features.T
        tile[np.arange(len(query_ids)), query_ids] = -1
        neighbors.append(find_top_k_indices(tile, neighbor_count))
        cosines.append(np.take_along_axis(tile, neighbors[-1], axis=1))
    return {"neighbors": np.concatenate(neighbors), "cosines": np.concatenate(cosines)}
