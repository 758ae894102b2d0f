"""Combines a study's statistics into the files of its version, and the data of its plots."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.report.details import PLOTS_FILE, SUMMARY_FILE
from lexloom_jobs.report.plot_data import build_plot_data
from lexloom_jobs.study.examples import EXAMPLES_FILE
from lexloom_jobs.study.features import CLOUDS_FILE, FeaturesMetadata
from lexloom_jobs.study.statistics import DETAILS_FILE, AgreementMetadata, MatrixWithGeometry, read_geometry
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

CORRELATIONS_FILE = "correlations.csv"


@dataclass(frozen=True)
class StudyResults:
    documents_file: StoredFile
    matrices: Mapping[str, MatrixWithGeometry]
    agreements: Mapping[tuple[str, str], Artifact[AgreementMetadata]]
    features: Mapping[str, Artifact[FeaturesMetadata]]
    examples: Mapping[str, Artifact[None]]


class StudyMetadata(TypedDict):
    documents: int
    correlations: list[Metadata]  # the rows of correlations.csv


def create_study_stage(results: StudyResults, settings: Metadata) -> Stage[StudyMetadata]:
    """`settings` are also copied into the summary file."""
    artifact_groups: list[Mapping[Any, Artifact]] = [results.agreements, results.features, results.examples]
    inputs = {f"distance.{name}": matrix.digest for name, (matrix, _) in results.matrices.items()}
    inputs["documents"] = results.documents_file.entry.checksum
    inputs["findings"] = compute_digest(list(map(_list_keys, artifact_groups)))
    return Stage("study", 2, settings, inputs, partial(_write_summary, results, settings))


def _list_keys(artifacts: Mapping[Any, Artifact]) -> list[tuple[Any, str]]:
    return [(name, artifact.manifest.key) for name, artifact in artifacts.items()]


def _write_summary(results: StudyResults, settings: Metadata, writer: ArtifactWriter) -> StudyMetadata:
    documents = json.loads(results.documents_file.read())
    distances, geometries = {}, {}
    for name, (matrix, geometry_artifact) in results.matrices.items():
        geometry, distinct_rows, inverse_indices = read_geometry(geometry_artifact)
        # From indices of distinct texts to rows of the sample.
        geometry = replace(
            geometry, points=geometry.points[inverse_indices], tested_indices=distinct_rows[geometry.tested_indices]
        )
        geometries[name] = geometry
        mds_fields = {"coordinates": geometry.points[:, :2].tolist(), "strain": float(geometry.strains[1])}
        distances[name] = settings["distances"][name] | matrix.metadata | mds_fields

    correlations = _build_correlation_rows(results.agreements)
    details = [artifact.read_json(DETAILS_FILE) for artifact in results.agreements.values()]
    summary = settings | {
        "documents": documents,
        "repeats": len(documents) - len(distinct_rows),
        "tested": len(geometry.tested_indices),
        "distances": distances,
        "clouds": {name: artifact.read_json(CLOUDS_FILE) for name, artifact in results.features.items()},
        "correlations": correlations,
        "details": [{"curves": pair["curves"], "disagreements": pair["disagreements"]} for pair in details],
    }
    writer.write_json(SUMMARY_FILE, summary)
    writer.write(CORRELATIONS_FILE, _format_csv(correlations))
    examples = {name: artifact.read_json(EXAMPLES_FILE) for name, artifact in results.examples.items()}
    writer.write_json(PLOTS_FILE, build_plot_data(summary, geometries, details, examples))
    return {"documents": len(documents), "correlations": correlations}


def _build_correlation_rows(agreements: Mapping[tuple[str, str], Artifact[AgreementMetadata]]) -> list[Metadata]:
    from lexloom.agreement.verdicts import compute_verdicts

    rows: list[Metadata] = [
        {"first": left, "second": right, **artifact.metadata} for (left, right), artifact in agreements.items()
    ]
    return [row | {"verdict": verdict} for row, verdict in zip(rows, compute_verdicts(rows), strict=True)]


def _format_csv(correlations: Sequence[Metadata]) -> bytes:
    buffer = io.StringIO()
    csv_writer = csv.writer(buffer, lineterminator="\n")
    csv_writer.writerow(correlations[0] if correlations else ["first", "second", "mantel", "p_value"])
    for row in correlations:
        csv_writer.writerow(["undefined" if value is None else value for value in row.values()])
    return buffer.getvalue().encode()
