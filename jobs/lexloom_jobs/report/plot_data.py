"""The data behind a study's plots, downsampled so that the report's size is bounded."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from lexloom.arrays import Array
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.utils.rounding import round_values

if TYPE_CHECKING:
    from lexloom.agreement import MatrixSummary

_MAX_POINTS_PER_PLOT = 10_000
_MAX_TOTAL_POINTS = 120_000
_MAX_HEAT_MAP_ROWS = 150
_MAX_TOTAL_CELLS = 250_000
_MAX_ID_BYTES = 60
_MAX_EXCERPT_BYTES = 200


def build_plot_data(
    summary: Metadata,
    matrix_summaries: Mapping[str, MatrixSummary],
    pair_details: Sequence[Metadata],
    examples: Metadata,
) -> Metadata:
    documents = summary["documents"]
    tested_rows = next(iter(matrix_summaries.values())).tested_indices
    max_points = min(_MAX_POINTS_PER_PLOT, _MAX_TOTAL_POINTS // len(matrix_summaries))
    max_heat_map_rows = min(_MAX_HEAT_MAP_ROWS, int((_MAX_TOTAL_CELLS / len(matrix_summaries)) ** 0.5))
    point_rows = _sample_evenly(len(documents), max_points)
    heat_map_indices = _sample_evenly(len(tested_rows), max_heat_map_rows)
    heat_map_rows = tested_rows[heat_map_indices].tolist()

    displayed_rows = {*point_rows.tolist(), *heat_map_rows}
    for pair in pair_details:
        for disagreement in pair["disagreements"]:
            displayed_rows.update([disagreement["row"], *disagreement["nearest"]])
    for space_examples in examples.values():
        displayed_rows.update(example["row"] for example in space_examples)

    return {
        "documents": {row: _summarize_document(documents[row]) for row in sorted(displayed_rows)},
        "order": list(matrix_summaries),
        "points": point_rows.tolist(),
        "cells": heat_map_rows,
        "distances": {
            name: {
                "points": round_values(matrix.points[point_rows, :2].T, 3),
                "cells": round_values(matrix.tested_distances[np.ix_(heat_map_indices, heat_map_indices)]),
            }
            for name, matrix in matrix_summaries.items()
        },
        "pairs": [pair | {"curves": _transpose_curves(pair["curves"])} for pair in pair_details],
        "variances": _compute_variance_quartiles(summary["clouds"]),
        "examples": examples,
    }


def _transpose_curves(curves: Metadata) -> Metadata:
    """Convert each list of (x, y) points to rounded lists of x and of y."""
    return {name: [round_values(values) for values in zip(*points, strict=True)] for name, points in curves.items()}


def _compute_variance_quartiles(clouds_by_space: Metadata) -> Metadata:
    quartiles = {}
    for name, clouds in clouds_by_space.items():
        if variance_ratios := list(filter(None, clouds.get("pca_variance", ()))):
            quartiles[name] = round_values(np.quantile(variance_ratios, [0, 0.25, 0.5, 0.75, 1], axis=0))
    return quartiles


def _sample_evenly(size: int, max_count: int) -> Array:
    return np.linspace(0, size - 1, min(size, max_count)).round().astype(int)


def _summarize_document(document: Metadata) -> tuple[str, int, str]:
    document_id = truncate_text(document["id"], _MAX_ID_BYTES)
    return document_id, document["words"], truncate_text(document["excerpt"])


def truncate_text(text: str, max_bytes: int = _MAX_EXCERPT_BYTES) -> str:
    prefix = text.encode()[:max_bytes].decode(errors="ignore")
    return text if prefix == text else prefix + "…"
