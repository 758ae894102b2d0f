"""Records a run in MLflow: its timings, scores, gates, outcome and lineage."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from lexloom.errors import LexloomError
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.execution.executor import StepRecord
from lexloom_jobs.execution.stage import Metadata
from lexloom_registry.catalog.gates import GateResult
from lexloom_registry.catalog.tracking import LINEAGE_FILE, OUTCOME_TAG, TrackedRun
from lexloom_registry.storage.artifact import Artifact

_CURVE_KEY = "objective"


def log_partial_curve(run: TrackedRun, space_name: str, curve: Mapping[str, list[float]]) -> None:
    """An outage of MLflow does not stop the training. The next call logs the missing points."""
    with suppress(LexloomError):
        run.extend_curves({_CURVE_KEY: {space_name: curve}})


def log_results(run: TrackedRun, summary: Metadata, curves: Metadata) -> None:
    """Log the numbers of a run's JSON summary, and the training curve of each space."""
    pairs = {f"{row['first']}.{row['second']}": row for row in summary["correlations"]}
    corpus = summary["corpus"]
    run.log_metrics({
        "seconds": {step["name"]: step["seconds"] for step in summary["stages"]},
        "corpus": {key: value for key, value in corpus.items() if isinstance(value, int)},
        "scores": summary["scores"],
        "baselines": summary["baselines"],
        "evaluations": {name: evaluation["counts"] for name, evaluation in summary["evaluations"].items()},
        "gates": {name: _describe_gates(results) for name, results in summary["gates"].items()},
        "health": summary["health"],
        "mantel": {name: row["mantel"] for name, row in pairs.items()},
        "partial": {name: row["partial"] for name, row in pairs.items()},
        "embeddings": {name: counts | {"columns": None} for name, counts in summary["embeddings"].items()},
    })  # fmt: skip
    run.extend_curves({_CURVE_KEY: curves})
    run.log_tags({
        f"lexloom.failed_gates.{name}": " ".join(dict.fromkeys(failed_gates))
        for name, results in summary["gates"].items()
        if (failed_gates := [result["gate"] for result in results if not result["passed"]])
    })  # fmt: skip
    if "path" in corpus:
        run.log_corpus(corpus["path"], corpus["digest"])


def log_outcome(run: TrackedRun, summary: Metadata) -> None:
    """Log the keys `outcome`, `champions` and `held` of a run's JSON summary."""
    tags = {f"lexloom.champion.{name}": champion for name, champion in summary["champions"].items() if champion}
    tags |= {f"lexloom.held.{name}": "\n".join(reasons) for name, reasons in summary["held"].items()}
    run.log_tags(tags | {OUTCOME_TAG: summary["outcome"]})
    run.log_metrics({"held": {name: int(name in summary["held"]) for name in summary["champions"]}})


def log_lineage(
    run: TrackedRun, files: Sequence[CorpusFile], records: Sequence[StepRecord], references: Mapping[str, str]
) -> None:
    lineage = {
        "files": [{"path": str(file.location), "size": file.stat.size, "tag": file.stat.change_tag} for file in files],
        "stages": [
            {"name": record.name, "status": record.status, "folders": list(map(_describe_artifact, record.artifacts))}
            for record in records
        ],
        "registered": references,
    }
    run.log_artifact(LINEAGE_FILE, json.dumps(lineage, indent=1).encode())


def _describe_gates(results: Sequence[GateResult]) -> Metadata:
    """The keys have the alias and not the version, so that a metric can be plotted across runs."""
    return {
        ".".join(filter(None, [result["gate"], result["alias"]])): {
            "value": result["value"],
            "limit": result["limit"],
            "passed": int(result["passed"]),
        }
        for result in results
    }


def _describe_artifact(artifact: Artifact) -> Metadata:
    checksums = {name: entry.checksum for name, entry in artifact.manifest.files.items()}
    return artifact.manifest.model_dump(include={"kind", "key", "inputs"}) | {
        "digest": artifact.digest,
        "files": checksums,
    }
