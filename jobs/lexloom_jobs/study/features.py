"""Encodes the sampled texts in one space: a vector each and, where a distance needs them, persistence diagrams.

A point cloud can be thousands of times larger than its diagrams, so the task that computes one also reduces it.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NotRequired, TypedDict

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import LexloomError
from lexloom.spaces import Encoding
from lexloom.topology import principal_components, rips_diagrams
from lexloom.utils.batching import batch_by_name_hash
from lexloom.utils.threads import limit_library_threads, map_threads
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.utils.arrow_io import read_arrays, serialize_arrays, write_npy
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

VECTORS_FILE, CLOUDS_FILE = "vectors.npy", "clouds.json"
_ENCODINGS_FILE = "encodings.arrow"
_CHARACTERS_PER_TASK = 50_000
_REPORTED_COMPONENT_COUNT = 3  # principal components whose explained variance is stored


@dataclass(frozen=True)
class CloudSettings:
    """How point clouds are extracted and reduced. If `landmarks` is None, no diagrams are computed."""

    layer: int | None
    pca: int | None
    landmarks: int | None


class FeaturesMetadata(TypedDict):
    truncated: int  # texts
    empty: int  # texts without a known token
    landmarks: NotRequired[int]
    largest_cloud: NotRequired[int]
    on_landmarks: NotRequired[int]  # clouds that were subsampled
    pieces: NotRequired[list[str]]  # SUBSTAGES_KEY: the paths of the encoding stages


def format_diagrams_file_name(homology: int) -> str:
    return f"h{homology}.npy"


def create_features_stage(
    space: StoredSpace, texts_file: StoredFile, cloud_settings: CloudSettings, runner: StageRunner
) -> Stage[FeaturesMetadata]:
    settings = {
        "method": space.method,
        "layer": cloud_settings.layer,
        "pca": cloud_settings.pca,
        "landmarks": cloud_settings.landmarks,
    }

    def create_batch_stage(texts: Sequence[str]) -> Stage[None]:
        inputs = {"space": space.artifact.digest, "texts": compute_digest(texts)}
        return Stage("encodings", 2, settings, inputs, partial(_encode_texts, space, texts, cloud_settings))

    def compute(writer: ArtifactWriter) -> FeaturesMetadata:
        texts = json.loads(texts_file.read())
        batches = batch_by_name_hash(texts, lambda text: len(text) / _CHARACTERS_PER_TASK, str)
        stages = list(map(create_batch_stage, batches))
        artifacts = runner.build_missing(stages, space.select_engine(runner.engines) or runner.engines.run_on_spark)
        columns = _concatenate_columns([read_arrays(artifact[_ENCODINGS_FILE]) for artifact in artifacts])
        if len(columns["vectors"]) != len(texts):
            raise LexloomError(f"Expected a vector for each of {len(texts)} texts, got {len(columns['vectors'])}.")
        return _write_features(columns, cloud_settings, writer) | {"pieces": [stage.path for stage in stages]}

    return Stage("features", 2, settings, {"space": space.artifact.digest, "texts": texts_file.entry.checksum}, compute)


def _encode_texts(space: StoredSpace, texts: Sequence[str], settings: CloudSettings, writer: ArtifactWriter) -> None:
    encodings = list(space.open().encode(texts, settings.layer))
    if not all(np.isfinite(encoding.vector).all() and np.isfinite(encoding.cloud).all() for encoding in encodings):
        raise LexloomError(f"The {space.method} model returned values that are not finite.")
    with limit_library_threads():  # one cloud is too small for multithreaded BLAS
        rows = list(map_threads(partial(_reduce_encoding, settings), encodings))
    writer.write(_ENCODINGS_FILE, serialize_arrays(_concatenate_columns(rows)))


def _concatenate_columns(chunks: Sequence[Mapping[str, Any]]) -> dict[str, Array]:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _reduce_encoding(settings: CloudSettings, encoding: Encoding) -> Metadata:
    """Return one text's entries for each column, with persistence diagrams instead of its point cloud."""
    row: Metadata = {
        "vectors": encoding.vector[None],
        "truncated": [encoding.truncated],
        "tokens": [len(encoding.cloud)],
    }
    if settings.landmarks:
        component_count = max(_REPORTED_COMPONENT_COUNT, settings.pca or 0)
        projected, variance_ratios = principal_components(encoding.cloud, component_count)
        points = projected[:, : settings.pca] if settings.pca else encoding.cloud
        diagrams = rips_diagrams(points, settings.landmarks)
        row |= {"points": [diagrams.point_count], "radii": [diagrams.covering_radius]}
        row |= {"variances": variance_ratios[None, :_REPORTED_COMPONENT_COUNT]}
        for homology, bars in enumerate((diagrams.h0, diagrams.h1)):
            row |= {f"bars{homology}": bars, f"sizes{homology}": [len(bars)]}
    return row


def _write_features(columns: dict[str, Array], settings: CloudSettings, writer: ArtifactWriter) -> FeaturesMetadata:
    write_npy(VECTORS_FILE, columns["vectors"], writer)
    metadata = FeaturesMetadata(truncated=int(columns["truncated"].sum()), empty=int((columns["tokens"] == 0).sum()))
    per_text_statistics = {}
    if settings.landmarks:
        for homology in (0, 1):
            document_indices = np.repeat(np.arange(len(columns["tokens"])), columns[f"sizes{homology}"])
            indexed_bars = np.column_stack([document_indices, columns[f"bars{homology}"]])
            write_npy(format_diagrams_file_name(homology), indexed_bars, writer)
        metadata |= {
            "landmarks": settings.landmarks,
            "largest_cloud": int(columns["points"].max()),
            "on_landmarks": int((columns["points"] > settings.landmarks).sum()),
        }
        variances = [None if np.isnan(ratios[0]) else ratios.round(4).tolist() for ratios in columns["variances"]]
        per_text_statistics = {"covering_radii": columns["radii"].tolist(), "pca_variance": variances}
    writer.write_json(CLOUDS_FILE, {**metadata, **per_text_statistics})
    return metadata
