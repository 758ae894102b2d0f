"""Searches the rows of a version of embeddings for query vectors."""

import errno
import logging
import threading
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array
from lexloom.numerics.cosine_search import VectorBlock, search_blocks
from lexloom_registry.client.column_values import convert_for_python
from lexloom_registry.client.hits import Hit
from lexloom_registry.client.row_filter import RowFilter
from lexloom_registry.client.search_rows import CopiedRows, StoredRows
from lexloom_registry.formats.attributes import CHUNK_SCHEMA
from lexloom_registry.formats.embedding_rows import EmbeddingRows

log = logging.getLogger(__name__)

_NO_SPACE_ERRORS = errno.ENOSPC, errno.EDQUOT
_MIN_COMPILED_VALUES = 1 << 24  # only repeated searches of this many values make up for loading numba


class Searcher:
    """The first search streams the version, which suits a command. The second makes a local copy for a service."""

    def __init__(self, rows: EmbeddingRows, preloaded: tuple[pa.ChunkedArray, Array] | None) -> None:
        self._rows = rows
        self._source: StoredRows | CopiedRows = StoredRows(rows, preloaded)
        self._has_searched, self._should_copy = False, True
        self._lock = threading.Lock()

    def search(self, queries: Array, k: int, row_filter: RowFilter) -> list[list[Hit]]:
        hits: list[list[Hit]] = [[] for _ in queries]
        if not queries.any():
            return hits
        source = self._select_source()
        is_large = self._rows.row_count * self._rows.dim >= _MIN_COMPILED_VALUES
        matches = search_blocks(
            queries,
            _iter_blocks(source, row_filter),
            min(k, self._rows.row_count),
            use_compiled_kernel=is_large and isinstance(source, CopiedRows),
        )
        if not len(matches):
            return hits
        positions, row_indices = np.unique(matches["position"], return_inverse=True)
        table = source.take(positions)
        values = {name: convert_for_python(table[name]).to_pylist() for name in table.column_names}
        ids, has_chunks = values.pop("id"), "chunk" in self._rows.key_columns
        chunks, starts, ends = (values.pop(name) if has_chunks else [None] * len(ids) for name in CHUNK_SCHEMA.names)
        for (query, score), row in zip(matches[["query", "score"]].tolist(), row_indices.tolist(), strict=True):
            columns = {name: column[row] for name, column in values.items()}
            hits[query].append(Hit(ids[row], score, chunks[row], starts[row], ends[row], columns))
        return hits

    def _select_source(self) -> StoredRows | CopiedRows:
        with self._lock:
            if self._has_searched and self._should_copy:
                try:
                    self._source = CopiedRows(self._source.iter_batches(self._rows.attribute_names))
                except OSError as error:
                    if error.errno not in _NO_SPACE_ERRORS:
                        raise
                    log.warning("TMPDIR has no space for a copy of the embeddings, so every search reads the store.")
                self._should_copy = False
            self._has_searched = True
            return self._source


def _iter_blocks(source: StoredRows | CopiedRows, row_filter: RowFilter) -> Iterator[VectorBlock]:
    start = 0
    for batch in source.iter_batches([name for name in row_filter.column_names if name != "id"]):
        mask = batch.is_nonzero & row_filter.compute_mask(batch.table)
        yield VectorBlock(start, batch.vectors, mask, partial(_hash_ids, batch.table["id"]))
        start += len(mask)


def _hash_ids(ids: pa.ChunkedArray, rows: Array) -> Array:
    """A 64-bit hash needs no table of all ids, and a collision would matter only among one query's best rows."""
    return np.fromiter(map(hash, ids.take(rows).to_pylist()), np.int64, len(rows))
