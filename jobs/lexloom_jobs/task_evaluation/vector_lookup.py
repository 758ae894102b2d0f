"""Collects the vectors of an evaluation's texts by their hashes, from wherever they already exist."""

import unicodedata
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.embedding.documents import hash_texts
from lexloom_jobs.engines.manager import EngineManager
from lexloom_registry.formats.hashes import parse_hashes, view_hash_bytes, wrap_hashes
from lexloom_registry.formats.segments import extract_vectors, read_columns
from lexloom_registry.storage.artifact import StoredFile

MAX_DRIVER_SEGMENT_BYTES = 1 << 28  # the driver reads this many before Spark would have started
_SEGMENT_BYTES_PER_TASK = 1 << 29


class VectorLookup:
    """Has a row for each distinct text, in NFC and hashed as in a version of embeddings."""

    def __init__(self, texts: Sequence[str], dim: int) -> None:
        normalized_texts = [unicodedata.normalize("NFC", text) for text in texts]
        self.texts = list(dict.fromkeys(normalized_texts))
        row_by_text = {text: row for row, text in enumerate(self.texts)}
        self.rows = np.array([row_by_text[text] for text in normalized_texts], np.int64)  # of each of `texts`
        self.hashes = hash_texts(pa.array(self.texts, pa.large_string()))
        self.vectors = np.zeros((len(self.texts), dim), np.float32)
        self._is_missing = np.ones(len(self.texts), bool)

    @property
    def missing_rows(self) -> Array:
        return np.flatnonzero(self._is_missing)

    def fill_rows(self, rows: Array, vectors: Array) -> None:
        self.vectors[rows], self._is_missing[rows] = vectors, False

    def fill_by_hash(self, hash_bytes: Array, vectors: Array) -> None:
        """Take the vectors of the missing texts among those with `hash_bytes` (rows, HASH_BYTES)."""
        rows, source_rows = match_hashes(self.hashes, wrap_hashes(hash_bytes.tobytes()))
        is_needed = self._is_missing[rows]
        self.fill_rows(rows[is_needed], vectors[source_rows[is_needed]])

    def fill_from_segments(self, segments: Sequence[StoredFile], engines: EngineManager) -> None:
        if not segments or not self._is_missing.any():
            return
        missing_hashes = self.hashes.filter(self._is_missing)
        if sum(file.entry.size for file in segments) <= MAX_DRIVER_SEGMENT_BYTES:
            results = [_read_matching_vectors(segments, missing_hashes)]
        else:
            batches = batch_by_weight(segments, lambda file: file.entry.size, _SEGMENT_BYTES_PER_TASK)
            results = engines.run_on_spark(
                [partial(_read_matching_vectors, batch, missing_hashes) for batch in batches]
            )
        for matches in results:
            for hash_bytes, vectors in matches:
                self.fill_by_hash(hash_bytes, vectors)


def match_hashes(hashes: pa.Array, source_hashes: pa.Array) -> tuple[Array, Array]:
    """Return the indices of the `hashes` that are among `source_hashes`, and their indices there."""
    source_indices = pc.index_in(hashes, source_hashes).fill_null(-1).to_numpy()
    indices = np.flatnonzero(source_indices >= 0)
    return indices, source_indices[indices]


def _read_matching_vectors(segments: Sequence[StoredFile], hashes: pa.Array) -> list[tuple[Array, Array]]:
    """Return hash bytes and vectors for each segment with a match. Of any other, only the hashes are transferred."""
    matches = []
    for file in segments:
        indices, rows = match_hashes(hashes, parse_hashes(read_columns(file, ["text_hash"])["text_hash"]))
        if len(rows):
            matches.append((view_hash_bytes(hashes)[indices], extract_vectors(read_columns(file, ["vector"]))[rows]))
    return matches
