"""Commands that create and run pipelines, and collect their garbage."""

from pathlib import Path
from typing import Annotated

import typer

from lexloom.errors import InputError
from lexloom_jobs.cli.common import EXIT_NOT_PROMOTED, JsonOption, StoreOption, format_command, print_result
from lexloom_jobs.cli.corpus_options import (
    CompactOption,
    CorpusArgument,
    EncodingOption,
    FormatOption,
    HeaderOption,
    IdFieldOption,
    QuotingOption,
    StripHtmlOption,
    TextFieldOption,
    UnitOption,
    translate_setting_errors,
)
from lexloom_jobs.cli.formatting import format_dry_run_summary, format_run_summary
from lexloom_jobs.corpus.field_summary import format_fields, log_fields
from lexloom_jobs.utils.units import format_bytes

app = typer.Typer()


@app.command("init")
def init_pipeline(
    corpus: CorpusArgument,
    output_path: Annotated[Path, typer.Option("--output", "-o", help="Pipeline file to write.")] = Path(
        "pipeline.yaml"
    ),
    text_field: TextFieldOption = None,
    id_field: IdFieldOption = None,
    unit: UnitOption = None,
    file_format: FormatOption = None,
    encoding: EncodingOption = None,
    header: HeaderOption = None,
    quoting: QuotingOption = None,
    strip_html: StripHtmlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a commented pipeline file for a corpus."""
    from lexloom_jobs.tools.pipeline_template import write_pipeline_template

    field_options = {"text_field": text_field, "id_field": id_field, "unit": unit, "strip_html": strip_html}
    format_options = {"format": file_format, "encoding": encoding, "header": header, "quoting": quoting}
    with translate_setting_errors():
        fields = write_pipeline_template(corpus, output_path, {**field_options, **format_options})
    if as_json:
        log_fields(fields)
    run_command = format_command(["run", str(output_path)], store=None)
    text = f"{format_fields(fields)}\nWrote {output_path}. Review it, then run:\n  {run_command}"
    print_result({"pipeline": str(output_path), "fields": fields}, as_json, text)


@app.command("run")
def run_pipeline_file(
    pipeline_path: Annotated[Path, typer.Argument(metavar="FILE", help="Pipeline file.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the planned stages and their estimated resources.")
    ] = False,
    no_promote: Annotated[
        bool, typer.Option("--no-promote", help="Register the new versions without promoting them.")
    ] = False,
    only: Annotated[
        list[str] | None, typer.Option("--only", metavar="SPACE", help="Train only this space. May be repeated.")
    ] = None,
    compact: CompactOption = False,
    metrics_file: Annotated[
        Path | None,
        typer.Option("--metrics-file", metavar="PATH", help="Write the outcome, gates and health for Prometheus."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a pipeline: train, study, register, promote, report. Cached stages are reused."""
    from lexloom_jobs.job import run

    result = run(
        pipeline_path,
        store,
        dry_run=dry_run,
        promote=not no_promote,
        only=only or (),
        compact=compact,
        metrics_file=metrics_file,
    )
    if dry_run:
        print_result(result, as_json, format_dry_run_summary)
        if result["refusal"]:
            raise InputError(result["refusal"])
        return
    print_result(result, as_json, format_run_summary(result, store))
    if result["held"] and not no_promote:
        raise typer.Exit(EXIT_NOT_PROMOTED)


@app.command("gc")
def collect_garbage(
    retained_count: Annotated[
        int, typer.Option("--keep", min=0, help="Number of versions without an alias to retain per model.")
    ] = 3,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print what would be deleted, without deleting it.")
    ] = False,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Delete unused versions and stages. Those that an alias or a pipeline's latest run uses are retained."""
    from lexloom_jobs.orchestration.garbage_collection import collect_garbage

    result = collect_garbage(store, keep=retained_count, dry_run=dry_run)
    totals = f"{format_bytes(result['bytes'])}: {result['stages']} stages and {len(result['versions'])} versions"
    text = "\n  ".join([f"{'Would free' if dry_run else 'Freed'} {totals}", *result["versions"]])
    print_result(result, as_json, text)
