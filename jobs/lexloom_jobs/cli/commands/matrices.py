"""Commands for count matrices, and for low-rank approximations of any matrix."""

from pathlib import Path
from typing import Annotated

import typer

from lexloom_jobs.cli.common import JsonOption, StoreOption, format_table, print_result

app = typer.Typer()

PipelineArgument = Annotated[str, typer.Argument(metavar="PIPELINE", help="Pipeline name.")]


@app.command("count")
def print_count(
    pipeline_name: PipelineArgument,
    first_word: Annotated[str, typer.Argument(metavar="first")],
    second_word: Annotated[str, typer.Argument(metavar="second")],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the co-occurrence count of two words. It comes from the pipeline's latest counts."""
    from lexloom_jobs.stored_counts import StoredCounts

    count = StoredCounts.of(pipeline_name, store).count(first_word, second_word)
    print_result({"words": [first_word, second_word], "count": count}, as_json, f"{count:.12g}")


@app.command("export-counts")
def export_counts(
    pipeline_name: PipelineArgument,
    output_path: Annotated[
        Path, typer.Argument(metavar="FILE", help="Output file: .mtx (Matrix Market) or .bin (GloVe).")
    ],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Export a pipeline's latest counts and their vocabulary."""
    from lexloom_jobs.stored_counts import StoredCounts

    vocabulary_path = StoredCounts.of(pipeline_name, store).export(output_path)
    result = {"counts": str(output_path), "words": str(vocabulary_path)}
    print_result(result, as_json, f"Wrote {output_path} and {vocabulary_path}")


@app.command("approximate")
def approximate_matrix(
    input_path: Annotated[Path, typer.Argument(metavar="FILE", help="An image, or a matrix as .npy or .csv.")],
    ranks: Annotated[
        list[int] | None, typer.Argument(metavar="ranks", help="Ranks to compute. Default: up to ten, from 1 to 800.")
    ] = None,
    output_directory: Annotated[
        Path | None, typer.Option("--output", "-o", help="Output directory for the approximations.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compute low-rank approximations of an image or matrix. Print the relative error and size at each rank."""
    from lexloom_jobs.tools.low_rank import approximate_file

    result = approximate_file(input_path, ranks or (), output_directory)
    rows = [
        [str(entry["rank"]), f"{entry['error']:.2%}", f"{entry['numbers']:,}", f"{entry['share']:.1%}"]
        for entry in result["approximations"]
    ]
    print_result(result, as_json, format_table([["Rank", "Error", "Parameters", "Relative size"], *rows]))
