"""The command that searches a version of embeddings."""

from typing import TYPE_CHECKING, Annotated

import typer

from lexloom_jobs.cli.common import (
    JsonOption,
    ReferenceArgument,
    Result,
    StoreOption,
    format_score,
    format_table,
    print_result,
)

if TYPE_CHECKING:
    from lexloom_registry import Hit

app = typer.Typer()

_MAX_CELL_CHARACTERS = 80


@app.command("search")
def search_documents(
    reference: ReferenceArgument,
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="Number of documents to print.")] = 10,
    conditions: Annotated[
        list[str] | None,
        typer.Option(
            "--where",
            metavar="COLUMN=VALUE",
            help="Search only rows with this value. May be repeated: values of one column are alternatives.",
        ),
    ] = None,
    space: Annotated[
        str | None,
        typer.Option("--space", metavar="REF", help="Compatible space for QUERY. Default: the one that made REF."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the documents nearest to QUERY by cosine similarity."""
    from lexloom_jobs.cli.column_text import parse_conditions
    from lexloom_registry import open_embeddings, resolve
    from lexloom_registry.client.row_filter import get_filter_schema

    embeddings = open_embeddings(resolve(reference, store))
    where = parse_conditions(conditions or [], get_filter_schema(embeddings.rows))
    [hits] = embeddings.search([query], k, where=where, space=space)
    print_result({"hits": list(map(_serialize_hit, hits))}, as_json, _format_hits)


def _serialize_hit(hit: Hit) -> Result:
    from lexloom_jobs.cli.column_text import convert_to_json

    chunk_fields = {"chunk": hit.chunk, "start": hit.start, "end": hit.end}
    return {"id": hit.id, "score": hit.score, **chunk_fields, "columns": convert_to_json(hit.columns)}


def _format_hits(result: Result) -> str:
    from lexloom_jobs.cli.column_text import format_for_terminal

    if not (hits := result["hits"]):
        return "No hits: no row matches the filter, or the query has no word in the vocabulary."
    chunk_names = [] if hits[0]["chunk"] is None else ["chunk", "start", "end"]
    rows = [["score", "id", *chunk_names, *map(format_for_terminal, hits[0]["columns"])]]
    for hit in hits:
        values = [*(hit[name] for name in chunk_names), *hit["columns"].values()]
        cells = [format_for_terminal(value, _MAX_CELL_CHARACTERS) for value in values]
        rows.append([format_score(hit["score"]), format_for_terminal(hit["id"]), *cells])
    return format_table(rows)
