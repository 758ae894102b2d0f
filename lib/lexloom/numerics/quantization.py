"""Vector quantization, and its effect on nearest-neighbour recall."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from lexloom.arrays import Array, compute_mean_overlap, find_top_k_indices, normalize_rows

VectorEncoding = Literal["float32", "int8", "binary"]

_MAX_QUERIES = 500
_MAX_CANDIDATES = 100_000
_NEIGHBOR_COUNT = 10


def quantize_vectors(vectors: Array, encoding: VectorEncoding) -> dict[str, Array]:
    """Return the encoded `vector`, and for int8 also each row's `scale` factor. In binary, a positive value is 1."""
    if encoding == "binary":
        return {"vector": np.packbits(vectors > 0, axis=1)}
    if encoding == "int8":
        scale = np.maximum(vectors.max(axis=1), -vectors.min(axis=1)) / np.float32(127)
        return {"vector": np.rint(vectors / np.where(scale > 0, scale, 1)[:, None]).astype(np.int8), "scale": scale}
    return {"vector": vectors}


def round_trip_vectors(vectors: Array, encoding: VectorEncoding) -> Array:
    """Quantize `vectors` and decode them to float32. Only directions are restored, not norms."""
    quantized = quantize_vectors(vectors, encoding)["vector"]
    if encoding == "binary":
        quantized = np.unpackbits(quantized, axis=1, count=vectors.shape[1]).view(np.int8) * 2 - 1
    return quantized.astype(np.float32)


def compute_neighbor_recall(vectors: Array, encoding: VectorEncoding) -> float:
    """Return `compute_transform_recall` for quantization."""
    return (
        1.0
        if encoding == "float32"
        else compute_transform_recall(vectors, partial(round_trip_vectors, encoding=encoding))
    )


def compute_transform_recall(vectors: Array, transform: Callable[[Array], Array]) -> float:
    """Return recall@10 after `transform`, for up to 500 evenly spaced queries among the first 100,000 rows."""
    vectors = vectors[:_MAX_CANDIDATES]
    nonzero_rows = np.flatnonzero(vectors.any(axis=1))
    neighbor_count = min(_NEIGHBOR_COUNT, len(vectors) - 1)
    if not neighbor_count or not len(nonzero_rows):
        return 1.0
    stride = -(-len(nonzero_rows) // _MAX_QUERIES)
    query_rows = nonzero_rows[::stride]

    def find_neighbors(candidates: Array) -> Array:
        unit_vectors = normalize_rows(candidates)
        return find_top_k_indices(unit_vectors[query_rows] @ unit_vectors.T, neighbor_count, query_rows)

    return compute_mean_overlap(find_neighbors(vectors), find_neighbors(transform(vectors)))
