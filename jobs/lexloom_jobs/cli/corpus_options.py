"""The options of the commands that take a corpus instead of a pipeline file."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from lexloom.errors import InputError
from lexloom_jobs.cli.evaluation_options import OPTIONS_BY_EVALUATION

SPACE_HELP = "A registered space, a pulled directory, or a model on the Hugging Face hub or in a directory."
CompactOption = Annotated[
    bool, typer.Option("--compact", help="Rewrite every segment of embeddings that holds a removed or edited document.")
]
CorpusArgument = Annotated[str, typer.Argument(metavar="CORPUS", help="A file, directory or glob, local or on S3.")]
FormatOption = Annotated[
    str | None,
    typer.Option("--format", help="Corpus format: text, jsonl, csv or parquet. Default: from the file extension."),
]
EncodingOption = Annotated[str | None, typer.Option("--encoding", help="Text encoding of the corpus. Default: utf-8.")]
QuotingOption = Annotated[
    bool | None, typer.Option("--quoting/--no-quoting", help="Whether quotes in a CSV or TSV file enclose cells.")
]
HeaderOption = Annotated[
    bool | None,
    typer.Option(
        "--header/--no-header", help="Whether a CSV or TSV file has a header. Without one, fields are named 1, 2, ..."
    ),
]
StripHtmlOption = Annotated[
    bool | None, typer.Option("--strip-html/--no-strip-html", help="Whether to remove HTML tags and decode entities.")
]
TextFieldOption = Annotated[
    list[str] | None,
    typer.Option(
        "--text-field",
        help="Field with the text, such as text or doc.text. Repeat to concatenate fields. Default: inferred.",
    ),
]
IdFieldOption = Annotated[
    str | None,
    typer.Option("--id-field", help="Field with the document id, or '' for a hash of the text. Default: inferred."),
]
UnitOption = Annotated[str | None, typer.Option("--unit", help="What one document is in plain text: line or file.")]

_OPTIONS_BY_SETTING = {
    "corpus.format": "--format",
    "corpus.encoding": "--encoding",
    "corpus.text_field": "--text-field",
    "corpus.id_field": "--id-field",
    "corpus.unit": "--unit",
    "embeddings.vectors.chunks": "--chunk-size and --chunk-overlap",
    "embeddings.vectors.chunks.size": "--chunk-size",
    "embeddings.vectors.chunks.overlap": "--chunk-overlap",
    "embeddings.vectors.columns": "--column",
    "embeddings.vectors.dim": "--dim",
    "study.documents": "--documents",
    **{f"evaluations.{name}": option for name, option in OPTIONS_BY_EVALUATION.items()},
    **{f"evaluations.{name}.language": "--language" for name in OPTIONS_BY_EVALUATION},
    **{f"evaluations.{name}.documents": "--sample" for name in OPTIONS_BY_EVALUATION},
}


@contextmanager
def translate_setting_errors() -> Iterator[None]:
    """Re-raise an InputError with option names in its message instead of pipeline setting keys."""
    try:
        yield
    except InputError as error:
        message = error.format_with_options(_OPTIONS_BY_SETTING)
        raise InputError(message, setting=error.setting, path=error.path, line=error.line) from error
