"""Arguments, options and output helpers that several commands use."""

import json
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from lexloom.errors import InputError
from lexloom_jobs.utils.command_line import format_command as format_command

Result = dict[str, Any]  # what a command prints with --json
EXIT_NOT_PROMOTED = 3

ReferenceArgument = Annotated[
    str, typer.Argument(metavar="REF", help="Version: NAME, NAME@alias, NAME/3, or a pulled directory.")
]
StoreOption = Annotated[
    str | None,
    typer.Option("--store", metavar="URI", help="Store directory or s3:// URI. Default: LEXLOOM_STORE, or ./.lexloom."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def print_result(result: Result, as_json: bool, as_text: str | Callable[[Result], str]) -> None:
    """Print `result` as JSON, or else `as_text`, which is either the text or a function that formats `result`."""
    if as_json:
        print(json.dumps(result))
    else:
        print(as_text if isinstance(as_text, str) else as_text(result))


def format_score(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def format_table(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def open_space_with_attribute(attribute: str, expected_kind: str, reference: str, store: str | None) -> Any:
    """Open a version. Raise an InputError that names `expected_kind` if the opened object lacks `attribute`."""
    from lexloom_registry import open_version, resolve

    version = resolve(reference, store)
    space = open_version(version)
    if not hasattr(space, attribute):
        kind = version.artifact.manifest.kind
        raise InputError(f"{version.reference} has kind {kind!r}, but this command needs {expected_kind}.")
    return space
