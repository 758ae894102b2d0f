"""Collects the chunks of an evaluation's texts by their hashes, and splits only the texts that no stage has split."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array
from lexloom.text.chunking import CHUNKER_VERSION, ChunkSettings, split_into_chunks
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.embedding.chunks import get_chunk_key_fields, load_cached_token_counter
from lexloom_jobs.embedding.documents import hash_texts
from lexloom_jobs.engines.base import Engine
from lexloom_jobs.task_evaluation.vector_lookup import match_hashes
from lexloom_registry.formats.hashes import view_hash_bytes, wrap_hashes
from lexloom_registry.storage.manifest import compute_digest

_TASK_CHARACTERS = 8_000_000


class ChunkLookup:
    """Texts are hashed as they are, since NFC can move the offsets."""

    def __init__(self, texts: Sequence[str], space: StoredSpace, settings: ChunkSettings) -> None:
        self._texts, self._space, self._settings = texts, space, settings
        self._hashes = hash_texts(pa.array(texts, pa.large_string()))
        self._bounds_by_index: dict[int, Array] = {}  # (chunks, 2) for each text that has been split
        self.chunker_digest = compute_digest([CHUNKER_VERSION, *get_chunk_key_fields(space, settings)])

    @property
    def missing_texts(self) -> dict[int, str]:
        return {index: text for index, text in enumerate(self._texts) if index not in self._bounds_by_index}

    def fill_by_hash(self, arrays: Mapping[str, Array]) -> None:
        """Take chunks from the `to_arrays` of a lookup with the same `chunker_digest`."""
        bounds = _group_bounds(arrays["chunk_bounds"], arrays["text_indices"], len(arrays["text_hashes"]))
        indices, source_indices = match_hashes(self._hashes, wrap_hashes(arrays["text_hashes"].tobytes()))
        self._bounds_by_index |= zip(indices.tolist(), map(bounds.__getitem__, source_indices), strict=True)

    def split_missing_texts(self, engine: Engine | None) -> None:
        texts = self.missing_texts
        batches = batch_by_weight(texts.values(), len, _TASK_CHARACTERS)
        tasks = [partial(_split_batch, batch, self._space, self._settings) for batch in batches]
        results = engine(tasks) if engine else [task() for task in tasks]
        self._bounds_by_index |= zip(texts, (bounds for result in results for bounds in result), strict=True)

    def list_passages(self) -> list[str]:
        return [
            text[start:end]
            for index, text in enumerate(self._texts)
            for start, end in self._bounds_by_index[index].tolist()
        ]

    def to_arrays(self) -> dict[str, Array]:
        bounds = [self._bounds_by_index[index] for index in range(len(self._texts))]
        return {
            "text_hashes": view_hash_bytes(self._hashes),
            "text_indices": np.arange(len(bounds)).repeat(list(map(len, bounds))),
            "chunk_bounds": np.concatenate(bounds),
        }


def _split_batch(texts: Sequence[str], space: StoredSpace, settings: ChunkSettings) -> list[Array]:
    spans = split_into_chunks(texts, settings, load_cached_token_counter(space))
    return _group_bounds(np.column_stack([spans.starts, spans.ends]), spans.text_indices, len(texts))


def _group_bounds(bounds: Array, text_indices: Array, text_count: int) -> list[Array]:
    return np.split(bounds, text_indices.searchsorted(np.arange(1, text_count)))
