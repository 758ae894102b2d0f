"""Commands that list, describe, pull and export versions."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from lexloom.utils.mappings import flatten_mapping
from lexloom_jobs.cli.common import (
    JsonOption,
    ReferenceArgument,
    Result,
    StoreOption,
    format_score,
    format_table,
    print_result,
)
from lexloom_jobs.cli.formatting import build_correlation_rows
from lexloom_jobs.cli.ranking_format import format_interval
from lexloom_jobs.report.ranking_text import format_dataset_size
from lexloom_jobs.utils.units import format_bytes

if TYPE_CHECKING:
    from lexloom_registry import Version

app = typer.Typer()

_MAX_DISPLAYED_FILES = 30
_EXPORT_FORMATS = "word2vec, word2vec-binary, glove, parquet, safetensors, projector or sentence-transformers"


@app.command("list")
def list_models(store: StoreOption = None, as_json: JsonOption = False) -> None:
    """List the registered models, versions and aliases."""
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.storage.store import Store

    models = Registry.open_for_reading(Store.from_uri(store)).describe_models()
    rows = [["Name", "Kind", "Latest", "Aliases"]]
    for model in models:
        aliases = ", ".join(f"{alias}={number}" for alias, number in model["aliases"].items())
        rows.append([model["name"], model["kind"], str(model["versions"][-1]), aliases])
    print_result({"models": models}, as_json, format_table(rows) if models else "Nothing is registered.")


@app.command("show")
def show_version(reference: ReferenceArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Show a version's settings, scores, lineage and files."""
    from lexloom_registry import resolve
    from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND

    version = resolve(reference, store)
    manifest = version.artifact.manifest
    result: Result = {
        "name": version.name,
        "version": version.number,
        "aliases": version.aliases,
        "run_id": version.run_id,
        "location": str(version.artifact.location),
        "held": version.blocked_reasons,
        "rejected": version.is_rejected,
        **manifest.model_dump(exclude={"pulled_from"}),
    }
    if manifest.kind == EMBEDDINGS_KIND and "space" not in result["facts"] and not manifest.pulled_from:
        result["facts"] |= _find_source_space_metadata(version, store)
    print_result(result, as_json, _format_version)


def _find_source_space_metadata(embeddings: Version, store: str | None) -> Result:
    """Look up the space of embeddings from release 0.1.0, which recorded only the space's key."""
    from lexloom_registry.catalog.dependents import find_source_space
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.formats.embeddings import get_model_fields
    from lexloom_registry.storage.store import Store

    space = find_source_space(Registry.open_for_reading(Store.from_uri(store)), embeddings)
    return {"space": space.reference, **get_model_fields(space.artifact.manifest)} if space else {}


@app.command("pull")
def pull_version(
    reference: ReferenceArgument,
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="Output directory: new, empty, or a previous pull to replace.")
    ],
    compatibility: Annotated[
        str | None, typer.Option("--compatibility", metavar="ID", help="Require this compatibility id.")
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a version into a directory and verify its checksums. The copy loads without a store or network."""
    from lexloom_registry import pull

    pulled_reference = pull(reference, directory, store, compatibility=compatibility)
    result = {"pulled": pulled_reference, "directory": str(directory)}
    print_result(result, as_json, f"Pulled {pulled_reference} into {directory}")


@app.command("export")
def export_version(
    reference: ReferenceArgument,
    output_path: Annotated[Path, typer.Argument(metavar="FILE", help="Output file, or directory for some formats.")],
    export_format: Annotated[
        str | None, typer.Option("--format", help=f"Output format: {_EXPORT_FORMATS}. Default: from FILE's extension.")
    ] = None,
    bits: Annotated[
        Literal["float32", "int8", "binary"],
        typer.Option("--bits", help="Quantization of the vectors, for parquet and safetensors."),
    ] = "float32",
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Export word vectors or embeddings in another format."""
    from lexloom_registry.exports import export

    result = export(reference, output_path, store, format=export_format, bits=bits)
    text = f"Wrote {result['exported']} to {output_path} as {result['format']}, {format_bytes(result['bytes'])}"
    if bits != "float32":
        text += f"\nIn {bits}, rows keep {result['neighbors_kept']:.1%} of their 10 neighbours."
    print_result(result, as_json, text)


def _format_version(result: Result) -> str:
    metadata = dict(result["facts"])
    scores = metadata.pop("scores", {})
    evaluations = metadata.pop("evaluations", {})
    correlations = metadata.pop("correlations", [])
    blocked_reasons = result["held"] or metadata.get("verdict", {}).get("reasons", ())
    for key in "verdict", "recipe", "changes", "earlier", "profile":  # `diff` and `history` show the first four
        metadata.pop(key, None)

    title = f"{result['name']}/{result['version']}" + "".join(f" @{alias}" for alias in result["aliases"])
    if result["rejected"]:
        title += " (rejected)"
    overview = {key: result[key] for key in ("kind", "format", "run_id", "location")} | metadata
    rows_by_heading = {
        title: _build_key_value_rows(overview),
        "Not promoted" if result["held"] else "Failed gates at registration": [[reason] for reason in blocked_reasons],
        "Settings": _build_key_value_rows(result["settings"]),
        "Scores": [
            [name, format_score(score["value"]), f"on {score['covered']:,} of {score['total']:,}"]
            for name, score in scores.items()
        ],
        "Evaluations": [
            [
                name,
                f"{entry['metric']} {format_score(entry['value'])}",
                format_interval(entry),
                format_dataset_size(entry),
            ]
            for name, entry in evaluations.items()
        ],
        "Correlations": build_correlation_rows(correlations),
        "Inputs": _build_key_value_rows(result["inputs"]),
        "Files": _build_file_rows(result["files"]),
    }
    return "\n\n".join(f"{heading}\n{format_table(rows, '  ')}" for heading, rows in rows_by_heading.items() if rows)


def _build_key_value_rows(mapping: Result) -> list[list[str]]:
    return [
        [key, f"{value:.4g}" if isinstance(value, float) else str(value)] for key, value in flatten_mapping(mapping)
    ]


def _build_file_rows(files: Result) -> list[list[str]]:
    rows = [[name, f"{entry['size']:,} bytes"] for name, entry in islice(files.items(), _MAX_DISPLAYED_FILES)]
    if omitted_count := len(files) - len(rows):
        rows.append([f"and {omitted_count:,} more", ""])
    return rows
