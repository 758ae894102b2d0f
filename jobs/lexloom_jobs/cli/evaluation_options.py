"""The options from which `compare` and `evaluate` build the `evaluations` section of a pipeline."""

from collections.abc import Sequence
from typing import Annotated

import typer

from lexloom.errors import InputError
from lexloom_jobs.cli.common import Result

QrelsOption = Annotated[
    str | None,
    typer.Option("--qrels", help="Relevance judgements: BEIR's or TREC's, or a table of query and document id."),
]
QueriesOption = Annotated[str | None, typer.Option("--queries", help="The id and text of each query of --qrels.")]
QueryFieldOption = Annotated[
    str | None, typer.Option("--query-field", help="Field with a title or question that must retrieve its document.")
]
LabelFieldOption = Annotated[str | None, typer.Option("--label-field", help="Field with a label to classify by.")]
SampleOption = Annotated[
    int | None, typer.Option("--sample", min=10, help="Number of documents that an evaluation samples. Default: 10000.")
]
LanguageOption = Annotated[
    str | None, typer.Option("--language", help="Language of the baseline's stems and stop words. Default: english.")
]

OPTIONS_BY_EVALUATION = {"search": "--qrels", "titles": "--query-field", "labels": "--label-field", "pairs": "--pairs"}


def build_evaluations(
    qrels: str | None,
    queries: str | None,
    query_field: str | None,
    label_field: str | None,
    pair_paths: Sequence[str],
    sample_size: int | None,
    language: str | None,
) -> dict[str, Result]:
    """Return the section, with the pairs last and in order. It is empty if no option names a task."""
    if queries and not qrels:
        raise InputError("--queries needs --qrels. For one table of query and document id, give it as --qrels.")
    evaluations: dict[str, Result] = {}
    if qrels:
        evaluations["search"] = {"task": "retrieval", "qrels": qrels, "queries": queries}
    if query_field:
        evaluations["titles"] = {"task": "retrieval", "query_field": query_field}
    if label_field:
        evaluations["labels"] = {"task": "classification", "label_field": label_field}
    if sample_size and not evaluations:
        raise InputError("--sample needs --qrels, --query-field or --label-field.")
    for settings in evaluations.values() if sample_size else ():
        settings["documents"] = sample_size
    for number, path in enumerate(pair_paths, 1):
        evaluations["pairs" if number == 1 else f"pairs-{number}"] = {"task": "similarity", "path": path}
    return {name: settings | ({"language": language} if language else {}) for name, settings in evaluations.items()}
