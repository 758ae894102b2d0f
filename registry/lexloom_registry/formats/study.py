"""A stored study."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from lexloom.arrays import Array, load_memory_mapped
from lexloom.errors import LexloomError
from lexloom.numerics.tiled_matrix import TiledMatrix
from lexloom_registry.storage.location import lock_directory

STUDY_KIND = "study"
_SUMMARY_FILE = "study.json"


@dataclass(frozen=True, eq=False)
class Study:
    """The results of comparing distances on a sample of documents, as `load` returns them.

    Attributes:
        ids: The document ids, in the order of the matrix rows.
        distances: For each distance, a matrix of shape (documents, documents). A large one is a `TiledMatrix`,
            which reads tiles on demand, and raises LexloomError if its directory has been pulled again.
        coordinates: For each distance, the classical MDS coordinates, of shape (documents, 2).
        diagrams: For each bottleneck distance, the persistence diagram of each document, of shape (bars, 2).
        clouds: Statistics of the point clouds.
        correlations: The agreement statistics of the pairs of distances.
    """

    ids: list[str] = field(repr=False)
    distances: dict[str, Array | TiledMatrix] = field(repr=False)
    coordinates: dict[str, Array] = field(repr=False)
    diagrams: dict[str, list[Array]] = field(repr=False)
    clouds: dict[str, dict[str, Any]] = field(repr=False)
    correlations: list[dict[str, Any]]

    @classmethod
    def open(cls, directory: Path) -> Self:
        summary = json.loads((directory / _SUMMARY_FILE).read_bytes())
        ids = [document["id"] for document in summary["documents"]]
        distances, coordinates, diagrams = {}, {}, {}
        for name, entry in summary["distances"].items():
            distances[name] = _open_matrix(directory, name, len(ids), entry.get("tile"))
            coordinates[name] = np.array(entry["coordinates"])
            diagrams_path = directory / format_diagrams_name(name)
            if diagrams_path.exists():
                diagrams[name] = split_diagrams(load_memory_mapped(diagrams_path), len(ids))
        return cls(ids, distances, coordinates, diagrams, summary["clouds"], summary["correlations"])


def format_tile_name(rows: slice, columns: slice) -> str:
    return f"{rows.start}-{columns.start}.npy"


def format_diagrams_name(distance_name: str) -> str:
    return f"{distance_name}+diagrams.npy"


def split_diagrams(bars: Array, document_count: int) -> list[Array]:
    """Split sorted rows of (document index, birth, death) into one (bars, 2) array for each document."""
    document_indices = np.ascontiguousarray(bars[:, 0])
    return np.split(bars[:, 1:], document_indices.searchsorted(np.arange(1, document_count)))


def _open_matrix(directory: Path, name: str, size: int, tile_size: int | None) -> Array | TiledMatrix:
    if tile_size is None:
        return load_memory_mapped(directory / f"{name}.npy")
    # There are too many tiles to keep open, so each read must detect a later pull into this directory.
    summary_path = directory / _SUMMARY_FILE
    initial_mtime_ns = summary_path.stat().st_mtime_ns

    def read_tile(rows: slice, columns: slice) -> Array:
        with lock_directory(directory):
            if summary_path.stat().st_mtime_ns != initial_mtime_ns:
                raise LexloomError(f"{directory} was pulled again. Load the study again.")
            return load_memory_mapped(directory / name / format_tile_name(rows, columns))

    return TiledMatrix(size, read_tile, tile_size)
