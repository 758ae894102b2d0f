"""Exact top-k search by cosine over a stream of vectors, with at most one result for each group of rows.

A float32 matrix product only selects candidates, because BLAS rounds a row differently depending on its position in
the matrix. Each candidate is scored again in float64. So equal vectors tie exactly, and the results depend neither on
the block boundaries, nor on the other queries, nor on the threads.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from lexloom.arrays import Array
from lexloom.utils.threads import limit_blas_threads, map_threads

_MATCH_DTYPE = np.dtype([("query", np.int32), ("score", np.float32), ("position", np.int64), ("group", np.int64)])
_QUERY_BATCH_SIZE = 1024
_MAX_TILE_BYTES = 1 << 23  # of vectors, and also of scores
_MAX_TILE_ROWS = 8192
_RESCORE_BATCH_VALUES = 1 << 16
_MIN_DENSE_FRACTION = 0.75  # of a tile's rows; below it, copying the selected rows is faster than multiplying all
_INITIAL_THRESHOLD = -2  # below every cosine, and above the -inf of an excluded row


@dataclass(frozen=True)
class VectorBlock:
    """Consecutive rows of the searched matrix."""

    start: int  # the position of the first row
    vectors: Array  # C-contiguous float32 (rows, dim), L2-normalized
    mask: Array  # bool (rows,): whether a row may match
    get_groups: Callable[[Array], Array]  # maps row indices in this block to int64 group labels


def normalize_with_mask(vectors: Array) -> tuple[Array, Array]:
    """Return the L2-normalized rows, and whether each has a direction. A zero or non-finite row becomes zeros."""
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    mask = np.isfinite(norms) & (norms > 0)
    unit_vectors = vectors / np.where(mask, norms, 1)[:, None]
    unit_vectors[~mask] = 0
    return unit_vectors, mask


def search_blocks(queries: Array, blocks: Iterable[VectorBlock], k: int, *, use_compiled_kernel: bool = False) -> Array:
    """Find the `k` groups nearest to each query, in one pass over `blocks`.

    Besides the results, it needs memory only for a few tiles in each thread.

    Args:
        queries: (queries, dim). A zero or non-finite query matches nothing.
        blocks: The rows to search, in any order. They are not read if no query can match.
        k: The maximum number of results for each query. A group counts once, with its best row.
        use_compiled_kernel: Gives the same results faster, once numba is loaded, which takes most of a second.

    Returns:
        A structured array with the fields `query` (an index into `queries`), `score` (the cosine), `position` and
        `group`. It is sorted by query, then by descending score, then by position.
    """
    unit_queries, mask = normalize_with_mask(np.ascontiguousarray(queries, np.float32))
    indices = np.flatnonzero(mask)
    if not len(indices):
        return np.empty(0, _MATCH_DTYPE)
    batches = np.array_split(indices, -(-len(indices) // _QUERY_BATCH_SIZE))
    selectors = [_TopKSelector(unit_queries[batch], k, use_compiled_kernel) for batch in batches]
    tile_size = min(_MAX_TILE_ROWS, _MAX_TILE_BYTES // (4 * max(queries.shape[1], len(batches[0]))))

    def scan_tile(tile: tuple[VectorBlock, Array]) -> None:
        for selector in selectors:
            selector.scan_rows(*tile)

    with limit_blas_threads():
        for _ in map_threads(scan_tile, _iter_tiles(blocks, tile_size)):
            pass
    results = [selector.merge_pending() for selector in selectors]
    for batch, matches in zip(batches, results, strict=True):
        matches["query"] = batch[matches["query"]]
    return np.concatenate(results)


def _iter_tiles(blocks: Iterable[VectorBlock], tile_size: int) -> Iterator[tuple[VectorBlock, Array]]:
    for block in blocks:
        rows = np.flatnonzero(block.mask)
        for start in range(0, len(rows), tile_size):
            yield block, rows[start : start + tile_size]


class _TopKSelector:
    """The best matches so far of a batch of queries. Several threads may call `scan_rows`."""

    def __init__(self, queries: Array, k: int, use_compiled_kernel: bool) -> None:
        self._k = k
        self._query_columns = np.ascontiguousarray(queries.T)
        self._queries = queries
        # Bounds the difference between the rounding errors of two float32 dot products of unit vectors.
        self._margin = np.float32(2 * (queries.shape[1] + 2) * np.finfo(np.float32).eps)
        self._thresholds = np.full(len(queries), _INITIAL_THRESHOLD, np.float32)  # each query's k-th best score
        self._matches = np.empty(0, _MATCH_DTYPE)
        self._pending: list[Array] = []
        self._pending_count = 0
        self._lock = threading.Lock()
        self._panels = None
        if use_compiled_kernel and len(queries) > 1:  # one query is limited by memory bandwidth
            from lexloom.numerics.threshold_product import ColumnPanels

            self._panels = ColumnPanels(self._query_columns)

    def scan_rows(self, block: VectorBlock, rows: Array) -> None:
        # Past this count, it is faster to prune the candidates than to score them all again.
        max_count = min(2 * self._k, len(rows)) * len(self._queries)
        thresholds = self._thresholds - self._margin  # a stale threshold only admits more candidates
        candidates = self._panels.find_entries(block.vectors, rows, thresholds, max_count) if self._panels else None
        if candidates is None:
            candidates = self._find_pruned_candidates(block, rows, thresholds, max_count)
        if candidates.size:
            self._add_candidates(block, *candidates)

    def merge_pending(self) -> Array:
        """Return the best matches of all rows scanned so far, and raise the thresholds to them."""
        matches = np.concatenate([self._matches, *self._pending])
        matches = matches[np.lexsort((matches["position"], -matches["score"], matches["query"]))]
        matches = matches[_mark_first_of_each_group(matches)]
        ranks = np.arange(len(matches)) - np.searchsorted(matches["query"], matches["query"])
        last_matches = matches[ranks == self._k - 1]
        self._thresholds[last_matches["query"]] = last_matches["score"]
        self._matches, self._pending, self._pending_count = matches[ranks < self._k], [], 0
        return self._matches

    def _find_pruned_candidates(self, block: VectorBlock, rows: Array, thresholds: Array, max_count: int) -> Array:
        """Return the rows and the queries (2, candidates) whose approximate score may be in the top k."""
        rows, scores = self._multiply_rows(block, rows)
        is_candidate = scores >= thresholds
        if np.count_nonzero(is_candidate) > max_count:
            has_candidate = is_candidate.any(axis=1)
            rows, scores = rows[has_candidate], scores[has_candidate]
            bounds = _compute_lower_bounds(scores, block.get_groups(rows), self._k)
            is_candidate = scores >= np.maximum(bounds - self._margin, thresholds)
        row_indices, query_indices = np.divmod(np.flatnonzero(is_candidate), len(self._queries))
        return np.stack([rows[row_indices], query_indices])

    def _multiply_rows(self, block: VectorBlock, rows: Array) -> tuple[Array, Array]:
        """Return a superset of `rows`, and its approximate scores (rows, queries), with -inf for the added rows."""
        start, stop = rows[0], rows[-1] + 1
        if len(rows) < _MIN_DENSE_FRACTION * (stop - start):
            return rows, block.vectors[rows] @ self._query_columns
        scores = block.vectors[start:stop] @ self._query_columns
        scores[~block.mask[start:stop]] = -np.inf
        return np.arange(start, stop), scores

    def _add_candidates(self, block: VectorBlock, rows: Array, query_indices: Array) -> None:
        candidates = np.empty(len(rows), _MATCH_DTYPE)
        candidates["query"], candidates["position"] = query_indices, block.start + rows
        distinct_rows, inverse = np.unique(rows, return_inverse=True)
        candidates["group"] = block.get_groups(distinct_rows)[inverse]
        batch_size = max(1, _RESCORE_BATCH_VALUES // block.vectors.shape[1])
        for start in range(0, len(rows), batch_size):
            batch = slice(start, start + batch_size)
            cosines = np.vecdot(block.vectors[rows[batch]], self._queries[query_indices[batch]], dtype=np.float64)
            candidates["score"][batch] = np.clip(cosines, -1, 1)
        with self._lock:
            self._pending.append(candidates)
            self._pending_count += len(candidates)
            if 2 * self._pending_count >= len(self._matches):  # amortizes the cost of sorting
                self.merge_pending()


def _compute_lower_bounds(scores: Array, groups: Array, k: int) -> Array:
    """Return the score that each entry of `scores` (rows, queries) needs to be its group's best and in the top `k`."""
    _, inverse, counts = np.unique(groups, return_inverse=True, return_counts=True)
    maxima, bounds = scores, np.full(scores.shape[1], -np.inf, np.float32)
    if len(counts) < len(groups):
        maxima = np.maximum.reduceat(scores[np.argsort(inverse)], np.cumsum(counts) - counts)
        bounds = maxima[inverse]
    return np.maximum(bounds, np.partition(maxima, -k, axis=0)[-k]) if k <= len(counts) else bounds


def _mark_first_of_each_group(matches: Array) -> Array:
    order = np.lexsort((matches["group"], matches["query"]))  # stable
    queries, groups = matches["query"][order], matches["group"][order]
    is_first = np.ones(len(matches), bool)
    is_first[order[1:]] = (queries[1:] != queries[:-1]) | (groups[1:] != groups[:-1])
    return is_first
