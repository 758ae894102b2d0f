"""The command that writes the difference between two versions of embeddings."""

from typing import Annotated

import typer

from lexloom_jobs.cli.common import JsonOption, StoreOption, print_result
from lexloom_jobs.cli.formatting import format_row_changes

app = typer.Typer()


@app.command("changes")
def write_changes(
    old: Annotated[str, typer.Argument(metavar="OLD", help="The version of embeddings that the consumer has.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The version that it should have. It may be older.")],
    directory: Annotated[str, typer.Argument(metavar="DIR", help="Directory for upserts.parquet and deletes.parquet.")],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the rows to upsert and the keys to delete between two versions of embeddings."""
    from lexloom_registry import changes, resolve

    old_version, new_version = resolve(old, store), resolve(new, store)
    row_changes = changes(old_version, new_version)
    row_changes.write(directory)
    result = row_changes.counts | {"old": old_version.reference, "new": new_version.reference, "directory": directory}
    text = f"Wrote the changes from {old_version.reference} to {new_version.reference} into {directory}"
    print_result(result, as_json, f"{text}\n{format_row_changes(result)}")
