"""The study's statistics: a stage for each matrix and for each pair, so that a new distance recomputes none."""

import json
from functools import partial
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from lexloom.arrays import Array
from lexloom.utils.threads import limit_library_threads
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.study.distances import DistanceMetadata, read_matrix
from lexloom_jobs.utils.arrow_io import read_arrays, serialize_arrays
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter

if TYPE_CHECKING:
    from lexloom.agreement import Agreement, MatrixSummary

DETAILS_FILE = "details.json"
_GEOMETRY_FILE = "geometry.arrow"
_MAX_DISAGREEMENTS = 8
_MAX_DISAGREEMENT_CORRELATION = 0.9995
_MAX_PLOTTED_VARIATES = 200  # texts in the plot of the canonical variates

MatrixWithGeometry = tuple[Artifact[DistanceMetadata], Artifact[None]]


class AgreementMetadata(TypedDict):
    """The statistics of one row of correlations.csv. None stands for an undefined value."""

    mantel: float | None
    p_value: float | None
    low: float | None
    high: float | None
    partial: float | None
    partial_p_value: float | None
    partial_low: float | None
    partial_high: float | None
    beyond_length: float | None
    cca: float | None
    cca_p_value: float | None
    cca_second: float | None
    cka: float | None
    neighbor_overlap: float | None
    entry_distance: float | None
    entry_alpha: float | None
    entry_relative: float | None
    row_distance: float | None
    row_alpha: float | None
    row_relative: float | None


def create_geometry_stage(matrix: Artifact[DistanceMetadata], documents_file: StoredFile, seed: int) -> Stage[None]:
    def compute(writer: ArtifactWriter) -> None:
        from lexloom.agreement import summarize_matrix

        documents = json.loads(documents_file.read())
        word_counts = np.array([document["words"] for document in documents])
        first_copy_rows = np.array([document["first_copy"] for document in documents])
        if not first_copy_rows.any():  # all texts are identical, and deduplication would leave no pair
            first_copy_rows = np.arange(len(documents))
        # Duplicate texts are at distance 0 in every matrix, which would inflate the agreement.
        distinct_rows, inverse_indices = np.unique(first_copy_rows, return_inverse=True)
        with limit_library_threads():
            distinct_matrix = read_matrix(matrix).select_submatrix(distinct_rows)
            geometry = summarize_matrix(distinct_matrix, word_counts[distinct_rows], seed)
        arrays = _serialize_geometry(geometry) | {"rows": distinct_rows, "places": inverse_indices}
        writer.write(_GEOMETRY_FILE, serialize_arrays(arrays), bulk=True)

    inputs = {"matrix": matrix.digest, "documents": documents_file.entry.checksum}
    return Stage("geometry", 1, {"seed": seed}, inputs, compute)


def read_geometry(artifact: Artifact[None]) -> tuple[MatrixSummary, Array, Array]:
    """Return the geometry of the distinct texts, their rows in the sample, and each row's index among them."""
    from lexloom.agreement import MatrixSummary

    arrays = read_arrays(artifact[_GEOMETRY_FILE])
    geometry = MatrixSummary(
        distance_range=arrays["extremes"],
        moments=arrays["moments"],
        square_sums=arrays["square_sums"],
        standardized_lengths=arrays["lengths"],
        length_coefficients=arrays["by_length"],
        nearest_indices=arrays["nearest"],
        kth_distances=arrays["reach"],
        tie_weights=arrays["tie_shares"],
        points=arrays["points"],
        strains=arrays["strains"],
        tested_indices=arrays["tested"],
        tested_distances=arrays["among_tested"],
        tested_lengths=arrays["tested_lengths"],
    )
    return geometry, arrays["rows"], arrays["places"]


def _serialize_geometry(geometry: MatrixSummary) -> dict[str, Array]:
    return {
        "extremes": geometry.distance_range,
        "moments": geometry.moments,
        "square_sums": geometry.square_sums,
        "lengths": geometry.standardized_lengths,
        "by_length": geometry.length_coefficients,
        "nearest": geometry.nearest_indices,
        "reach": geometry.kth_distances,
        "tie_shares": geometry.tie_weights,
        "points": geometry.points,
        "strains": geometry.strains,
        "tested": geometry.tested_indices,
        "among_tested": geometry.tested_distances,
        "tested_lengths": geometry.tested_lengths,
    }


def create_agreement_stage(
    left: MatrixWithGeometry, right: MatrixWithGeometry, permutation_count: int, seed: int
) -> Stage[AgreementMetadata]:
    artifacts: list[Artifact] = [*left, *right]
    inputs = {str(index): artifact.digest for index, artifact in enumerate(artifacts)}
    compute = partial(_compare_matrices, left, right, permutation_count, seed)
    return Stage("agreement", 1, {"permutations": permutation_count, "seed": seed}, inputs, compute)


def _compare_matrices(
    left: MatrixWithGeometry, right: MatrixWithGeometry, permutation_count: int, seed: int, writer: ArtifactWriter
) -> AgreementMetadata:
    from lexloom.agreement import compute_agreement

    left_geometry, distinct_rows, _ = read_geometry(left[1])
    right_geometry, _, _ = read_geometry(right[1])
    left_matrix = read_matrix(left[0]).select_submatrix(distinct_rows)
    right_matrix = read_matrix(right[0]).select_submatrix(distinct_rows)
    agreement = compute_agreement(
        left_matrix, right_matrix, left_geometry, right_geometry, permutations=permutation_count, seed=seed
    )
    details = {
        "curves": {
            "entry_distance": agreement.entry_distance.curve if agreement.entry_distance else [],
            "row_distance": agreement.row_distance.curve if agreement.row_distance else [],
        },
        "disagreements": _list_disagreements(agreement, left_geometry, right_geometry, distinct_rows),
        "variates": _subsample_variates(agreement.variates),
    }
    writer.write_json(DETAILS_FILE, details)
    return _serialize_statistics(agreement)


def _list_disagreements(
    agreement: Agreement, left: MatrixSummary, right: MatrixSummary, distinct_rows: Array
) -> list[Metadata]:
    """Return the texts of lowest correlation, each with its nearest neighbor in both matrices."""
    correlations = agreement.per_text_correlations
    if correlations is None:
        return []
    return [
        {
            "row": int(distinct_rows[index]),
            "correlation": float(correlations[index]),
            "nearest": distinct_rows[[left.nearest_indices[index], right.nearest_indices[index]]].tolist(),
        }
        for index in np.argsort(correlations, kind="stable")[:_MAX_DISAGREEMENTS].tolist()
        if correlations[index] < _MAX_DISAGREEMENT_CORRELATION  # also excludes NaN
    ]


def _subsample_variates(variates: Array | None) -> list[list[float]]:
    if variates is None:
        return []
    stride = -(-len(variates) // _MAX_PLOTTED_VARIATES)
    return variates[::stride].round(2).tolist()


def _serialize_statistics(agreement: Agreement) -> AgreementMetadata:
    """The keys and their order are those of correlations.csv."""
    by_entry, by_row = agreement.entry_distance, agreement.row_distance
    return {
        "mantel": agreement.mantel,
        "p_value": agreement.p_value,
        "low": agreement.low,
        "high": agreement.high,
        "partial": agreement.partial,
        "partial_p_value": agreement.partial_p_value,
        "partial_low": agreement.partial_low,
        "partial_high": agreement.partial_high,
        "beyond_length": agreement.beyond_length,
        "cca": agreement.cca,
        "cca_p_value": agreement.cca_p_value,
        "cca_second": agreement.cca_second,
        "cka": agreement.cka,
        "neighbor_overlap": agreement.neighbor_overlap,
        "entry_distance": by_entry.distance if by_entry else None,
        "entry_alpha": by_entry.alpha if by_entry else None,
        "entry_relative": by_entry.relative if by_entry else None,
        "row_distance": by_row.distance if by_row else None,
        "row_alpha": by_row.alpha if by_row else None,
        "row_relative": by_row.relative if by_row else None,
    }
