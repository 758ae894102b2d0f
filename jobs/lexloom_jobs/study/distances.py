"""Computes a distance matrix on Spark, each pair once. Each sub-tile is a stage, so finished ones survive a crash."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypedDict

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.numerics.tiled_matrix import DEFAULT_TILE_SIZE, TileBounds, TiledMatrix, list_tile_bounds
from lexloom.utils.progress import progress_range
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.utils.arrow_io import read_npy, write_npy
from lexloom_registry.formats.study import format_tile_name, split_diagrams
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter

MATRIX_FILE = "matrix.npy"
MAX_DENSE_DOCUMENTS = 5000  # a larger matrix is stored in tiles
MAX_WORK_PER_TASK = 2e10  # a few seconds


@dataclass(frozen=True)
class _ItemType:
    """What a metric compares."""

    read_items: Callable[[StoredFile, int], Any]  # from the file and the document count
    estimate_size: Callable[[Any], float]  # the work for a pair is about the product of its two sizes


def _estimate_diagram_size(bars: Array) -> float:
    # Bars that are all born at 0 are matched in a single pass.
    return 10 + (len(bars) if bars[:, 0].any() else 3 * len(bars) ** 0.5)


_TEXTS = _ItemType(lambda file, _: json.loads(file.read()), lambda text: 20 + len(text) / 6)
_VECTORS = _ItemType(lambda file, _: read_npy(file).astype(np.float64), lambda vector: len(vector) ** 0.5)
_DIAGRAMS = _ItemType(lambda file, count: split_diagrams(read_npy(file), count), _estimate_diagram_size)
_ITEM_TYPES = {
    "levenshtein": _TEXTS,
    "normalized-levenshtein": _TEXTS,
    "cosine": _VECTORS,
    "angular": _VECTORS,
    "bottleneck": _DIAGRAMS,
}
_items_cache: dict[tuple[str, int], Any] = {}  # one entry, since a worker's consecutive tasks mostly read the same file


@dataclass(frozen=True)
class _Tile:
    bounds: TileBounds
    sub_tiles: Sequence[tuple[TileBounds, StoredFile]]


class DistanceMetadata(TypedDict):
    largest: float
    documents: int
    tile: int | None  # the tile size, unless the matrix is one dense file


def create_distance_stage(
    metric: str, items_file: StoredFile, document_count: int, runner: StageRunner
) -> Stage[DistanceMetadata]:
    """`items_file` holds what `metric` compares: a text, a vector or a diagram for each document."""
    inputs, settings = {"items": items_file.entry.checksum}, {"metric": metric, "documents": document_count}
    is_dense = document_count <= MAX_DENSE_DOCUMENTS

    def create_sub_tile_stage(bounds: TileBounds, work: float) -> Stage[None]:
        sub_tile_settings = settings | {"place": [(axis.start, axis.stop) for axis in bounds]}
        compute_sub_tile = partial(_compute_sub_tile, metric, items_file, document_count, *bounds)
        return Stage("piece", 1, sub_tile_settings, inputs, compute_sub_tile, weight=work)

    def compute(writer: ArtifactWriter) -> DistanceMetadata:
        size_offsets = _compute_size_offsets(_ITEM_TYPES[metric], items_file, document_count)
        tile_bounds = list(list_tile_bounds(document_count, DEFAULT_TILE_SIZE))
        sub_tiles_by_tile = [list(split_tile_by_work(bounds, size_offsets)) for bounds in tile_bounds]
        stages = [create_sub_tile_stage(bounds, work) for bounds, work in chain.from_iterable(sub_tiles_by_tile)]
        with progress_range(0, 0.95):
            artifacts = iter(runner.build_missing(stages, runner.engines.run_on_spark))

        tiles = [
            _Tile(bounds, [(sub_bounds, next(artifacts)[MATRIX_FILE]) for sub_bounds, _ in sub_tiles])
            for bounds, sub_tiles in zip(tile_bounds, sub_tiles_by_tile, strict=True)
        ]
        if is_dense:
            max_distance = _write_dense_matrix(tiles, document_count, writer)
        else:
            with progress_range(0.95, 1):
                results = runner.engines.run_on_spark([partial(_write_tile, tile, writer) for tile in tiles])
            for files, _ in results:
                writer.add_files(files)
            max_distance = max(tile_maximum for _, tile_maximum in results)
        return {"largest": max_distance, "documents": document_count, "tile": None if is_dense else DEFAULT_TILE_SIZE}

    return Stage("distance", 2, settings, inputs, compute)


def read_matrix(artifact: Artifact[DistanceMetadata]) -> TiledMatrix:
    def read_tile(rows: slice, columns: slice) -> Array:
        return read_npy(artifact[format_tile_name(rows, columns)])

    if tile_size := artifact.metadata["tile"]:
        return TiledMatrix(artifact.metadata["documents"], read_tile, tile_size)
    return TiledMatrix.from_matrix(read_npy(artifact[MATRIX_FILE]), DEFAULT_TILE_SIZE)


def split_tile_by_work(bounds: TileBounds, size_offsets: Array) -> Iterator[tuple[TileBounds, float]]:
    """Bisect a tile down to MAX_WORK_PER_TASK, and yield each sub-tile with its work.

    `size_offsets` are the cumulative sums of the items' sizes. Sub-tiles below the diagonal are omitted.
    """
    rows, columns = bounds
    axis_sizes = [float(size_offsets[axis.stop] - size_offsets[axis.start]) for axis in bounds]
    work = axis_sizes[0] * axis_sizes[1] / (2 if rows == columns else 1)
    divisible_axes = [index for index, axis in enumerate(bounds) if axis.stop - axis.start > 1]
    if work <= MAX_WORK_PER_TASK or not divisible_axes:
        yield bounds, work
        return
    split_axis = max(divisible_axes, key=axis_sizes.__getitem__)
    start, stop = bounds[split_axis].start, bounds[split_axis].stop
    median_index = size_offsets.searchsorted(size_offsets[start] + axis_sizes[split_axis] / 2)
    middle = int(np.clip(median_index, start + 1, stop - 1))
    first_half, second_half = slice(start, middle), slice(middle, stop)
    if rows == columns:
        sub_tiles = [(first_half, first_half), (first_half, second_half), (second_half, second_half)]
    elif split_axis == 0:
        sub_tiles = [(first_half, columns), (second_half, columns)]
    else:
        sub_tiles = [(rows, first_half), (rows, second_half)]
    for sub_tile in sub_tiles:
        yield from split_tile_by_work(sub_tile, size_offsets)


def _compute_size_offsets(item_type: _ItemType, items_file: StoredFile, document_count: int) -> Array:
    sizes = list(map(item_type.estimate_size, item_type.read_items(items_file, document_count)))
    return compute_offsets(np.ceil(sizes).astype(int))


def _write_dense_matrix(tiles: Sequence[_Tile], document_count: int, writer: ArtifactWriter) -> float:
    """Return the largest distance."""
    matrix = np.empty((document_count, document_count))
    for tile in tiles:
        (rows, columns), values = tile.bounds, _assemble_tile(*tile.bounds, tile.sub_tiles)
        matrix[rows, columns] = values
        matrix[columns, rows] = values.T
    write_npy(MATRIX_FILE, matrix, writer)
    return float(matrix.max())


def _write_tile(tile: _Tile, parent_writer: ArtifactWriter) -> tuple[dict[str, StoredFile], float]:
    """Return the tile's file by name, and its largest distance."""
    values, writer = _assemble_tile(*tile.bounds, tile.sub_tiles), parent_writer.create_child_writer()
    write_npy(format_tile_name(*tile.bounds), values, writer)
    return writer.get_stored_files(), float(values.max())


def _assemble_tile(rows: slice, columns: slice, sub_tiles: Sequence[tuple[TileBounds, StoredFile]]) -> Array:
    tile = np.empty((rows.stop - rows.start, columns.stop - columns.start))
    for (sub_rows, sub_columns), file in sub_tiles:
        values = read_npy(file)
        row_slice = slice(sub_rows.start - rows.start, sub_rows.stop - rows.start)
        column_slice = slice(sub_columns.start - columns.start, sub_columns.stop - columns.start)
        tile[row_slice, column_slice] = values
        if rows == columns:
            tile[column_slice, row_slice] = values.T
    return tile


def _compute_sub_tile(
    metric: str, items_file: StoredFile, document_count: int, rows: slice, columns: slice, writer: ArtifactWriter
) -> None:
    from lexloom import distances

    cache_key = items_file.entry.checksum, document_count
    if cache_key not in _items_cache:
        _items_cache.clear()
        _items_cache[cache_key] = _ITEM_TYPES[metric].read_items(items_file, document_count)
    items = _items_cache[cache_key]
    matrix_functions: dict[str, Callable[[Any, Any], Array]] = {
        "levenshtein": distances.levenshtein_matrix,
        "normalized-levenshtein": distances.normalized_levenshtein_matrix,
        "cosine": distances.cosine_matrix,
        "angular": distances.angular_matrix,
        "bottleneck": distances.bottleneck_matrix,
    }
    column_items = None if rows == columns else items[columns]
    write_npy(MATRIX_FILE, matrix_functions[metric](items[rows], column_items), writer)
