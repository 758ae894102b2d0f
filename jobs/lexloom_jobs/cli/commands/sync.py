"""The command that syncs embeddings to a vector database."""

from dataclasses import asdict
from typing import Annotated

import typer

from lexloom.errors import InputError
from lexloom_jobs.cli.common import JsonOption, ReferenceArgument, Result, StoreOption, print_result

app = typer.Typer()


@app.command("sync", context_settings={"allow_extra_args": True})
def sync_table(
    context: typer.Context,
    reference: ReferenceArgument,
    uri: Annotated[
        str, typer.Argument(metavar="URI", help="postgresql:// URI for pgvector; directory or s3:// URI for LanceDB.")
    ],
    table: Annotated[
        str | None,
        typer.Option("--table", metavar="NAME", help="Table name. Default: the model's name, as in news_docs."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring a pgvector or LanceDB table to a version of embeddings."""
    from lexloom_registry import sync

    if context.args:  # Typer's own error would print it, with any password
        raise InputError("sync takes two arguments, REF and URI. Name the table with --table.")
    print_result(asdict(sync(reference, uri, store, table=table)), as_json, _format_result)


def _format_result(result: Result) -> str:
    table, version = result["table"], result["version"]
    if result["rebuilt"]:
        return f"Loaded {version} into {table}: {result['upserts']:,} rows"
    return f"{table} holds {version}: {result['upserts']:,} upserts, {result['deletes']:,} deletes"
