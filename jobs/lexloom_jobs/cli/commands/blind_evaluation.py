"""Commands for the blind evaluation of poems."""

from pathlib import Path
from typing import Annotated

import typer

from lexloom_jobs.cli.common import JsonOption, format_table, print_result

app = typer.Typer()


@app.command("poem-sheet")
def write_poem_sheet(
    generated_directory: Annotated[
        Path, typer.Argument(metavar="generated", help="Directory of generated poems, one per .txt file.")
    ],
    human_directory: Annotated[
        Path, typer.Argument(metavar="own", help="Directory of human-written poems, one per .txt file.")
    ],
    output_directory: Annotated[
        Path, typer.Argument(metavar="folder", help="Output directory for sheet.html, answers.csv and key.json.")
    ],
    seed: Annotated[
        int | None, typer.Option("--seed", help="Random seed for the order of poems. Default: a new seed.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Shuffle generated and human poems into a blind test."""
    from lexloom_jobs.tools.blind_evaluation import write_sheet

    result = write_sheet(generated_directory, human_directory, output_directory, seed)
    lines = [f"Removed the byline: {byline}" for byline in result["bylines"]]
    lines.append(f"Give readers {result['sheet']} and {result['answers']}, but not {result['key']}.")
    print_result(result, as_json, "\n".join(lines))


@app.command("poem-tally")
def tally_poem_answers(
    key_path: Annotated[Path, typer.Argument(metavar="key", help="The key.json that poem-sheet wrote.")],
    answer_paths: Annotated[list[Path], typer.Argument(metavar="answers", help="Answer files, one per reader.")],
    as_json: JsonOption = False,
) -> None:
    """Count the answers to a blind test."""
    from lexloom_jobs.tools.blind_evaluation import tally_answers

    result = tally_answers(key_path, answer_paths)
    header = [column.capitalize() for column in result["poems"][0]]
    poem_rows = [list(map(str, poem.values())) for poem in result["poems"]]
    total_rows = [["all", author, "", *map(str, counts.values())] for author, counts in result["authors"].items()]
    print_result(result, as_json, format_table([header, *poem_rows, *total_rows]))
