"""Commands that run a study or embed a corpus without a pipeline file."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from lexloom.errors import InputError
from lexloom_jobs.cli.common import EXIT_NOT_PROMOTED, JsonOption, Result, StoreOption, format_command, print_result
from lexloom_jobs.cli.corpus_options import (
    SPACE_HELP,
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
from lexloom_jobs.cli.evaluation_options import (
    LabelFieldOption,
    LanguageOption,
    QrelsOption,
    QueriesOption,
    QueryFieldOption,
    SampleOption,
    build_evaluations,
)
from lexloom_jobs.cli.formatting import format_run_summary
from lexloom_jobs.corpus.field_summary import format_fields

app = typer.Typer()


@app.command("compare")
def compare_spaces(
    corpus: CorpusArgument,
    spaces: Annotated[list[str], typer.Argument(metavar="REF_OR_MODEL...", help=SPACE_HELP)],
    sample_size: Annotated[int, typer.Option("--documents", help="Number of documents in the study.")] = 100,
    name: Annotated[
        str | None, typer.Option("--name", help="Register the study as NAME-study. Default: compare-CORPUS.")
    ] = None,
    qrels: QrelsOption = None,
    queries: QueriesOption = None,
    query_field: QueryFieldOption = None,
    label_field: LabelFieldOption = None,
    pair_paths: Annotated[
        list[str] | None, typer.Option("--pairs", help="File with two texts and a rating per line. May be repeated.")
    ] = None,
    evaluation_sample_size: SampleOption = None,
    language: LanguageOption = None,
    text_field: TextFieldOption = None,
    id_field: IdFieldOption = None,
    unit: UnitOption = None,
    file_format: FormatOption = None,
    encoding: EncodingOption = None,
    header: HeaderOption = None,
    quoting: QuotingOption = None,
    strip_html: StripHtmlOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how well two or more spaces agree on a corpus. With queries, labels or pairs, also rank them."""
    from lexloom_jobs.shortcuts import compare

    evaluations = build_evaluations(
        qrels, queries, query_field, label_field, pair_paths or (), evaluation_sample_size, language
    )
    with translate_setting_errors():
        result = compare(
            corpus,
            spaces,
            store,
            name=name,
            documents=sample_size,
            evaluations=evaluations,
            show_fields=as_json,  # the text summary includes them
            text_field=text_field,
            id_field=id_field,
            unit=unit,
            format=file_format,
            encoding=encoding,
            header=header,
            quoting=quoting,
            strip_html=strip_html,
        )
    print_result(result, as_json, _format_summary(result, store))


@app.command("embed")
def embed_corpus(
    space: Annotated[str, typer.Argument(metavar="REF", help=SPACE_HELP)],
    corpus: CorpusArgument,
    output_directory: Annotated[
        Path | None, typer.Option("--output", "-o", help="Pull the new version into this directory if it is promoted.")
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", help="Register the embeddings as NAME-vectors. Default: CORPUS-by-SPACE.")
    ] = None,
    precision: Annotated[
        str, typer.Option("--precision", help="float32, or auto to use reduced precision where that is faster.")
    ] = "auto",
    long_texts: Annotated[
        str | None,
        typer.Option("--long-texts", help="How a model embeds long texts: windows or truncate. Default: windows."),
    ] = None,
    chunk_size: Annotated[
        int | None, typer.Option("--chunk-size", help="Embed passages of at most this many tokens, not documents.")
    ] = None,
    chunk_overlap: Annotated[
        int | None, typer.Option("--chunk-overlap", help="Tokens that consecutive passages may share. Default: 0.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", help="Field to carry into the result. Repeat for several.")
    ] = None,
    dim: Annotated[int | None, typer.Option("--dim", help="Keep this many leading dimensions, renormalized.")] = None,
    compact: CompactOption = False,
    text_field: TextFieldOption = None,
    id_field: IdFieldOption = None,
    unit: UnitOption = None,
    file_format: FormatOption = None,
    encoding: EncodingOption = None,
    header: HeaderOption = None,
    quoting: QuotingOption = None,
    strip_html: StripHtmlOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Embed a corpus into Parquet files and register them. Later runs embed only new and edited documents."""
    from lexloom_jobs.shortcuts import EMBEDDINGS_NAME, embed
    from lexloom_registry import pull
    from lexloom_registry.client.pull import check_pull_target
    from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
    from lexloom_registry.storage.manifest import Manifest

    if output_directory:
        check_pull_target(output_directory, Manifest(kind=EMBEDDINGS_KIND, key=""))
    if chunk_overlap is not None and chunk_size is None:
        raise InputError("--chunk-overlap needs --chunk-size.")
    chunks = {key: value for key, value in (("size", chunk_size), ("overlap", chunk_overlap)) if value is not None}
    with translate_setting_errors():
        result = embed(
            space,
            corpus,
            store,
            name=name,
            precision=precision,
            long_texts=long_texts,
            chunks=chunks or None,
            columns=columns or (),
            dim=dim,
            compact=compact,
            show_fields=as_json,  # the text summary includes them
            text_field=text_field,
            id_field=id_field,
            unit=unit,
            format=file_format,
            encoding=encoding,
            header=header,
            quoting=quoting,
            strip_html=strip_html,
        )

    summary = _format_summary(result, store)
    reference = result["registered"][EMBEDDINGS_NAME]
    if output_directory and EMBEDDINGS_NAME in result["held"]:
        # A service may read the directory, so a pull would bypass the gates.
        pull_command = format_command(["pull", reference, str(output_directory)], store)
        notice = f"Left {output_directory} unchanged, because {reference} was not promoted. To pull it: {pull_command}"
        summary += f"\n{notice}"
        if as_json:
            print(notice, file=sys.stderr)
    elif output_directory:
        pull(reference, output_directory, store)
        summary += f"\nPulled: {output_directory}"
    print_result(result, as_json, summary)
    if result["held"]:
        raise typer.Exit(EXIT_NOT_PROMOTED)


def _format_summary(result: Result, store: str | None) -> str:
    return f"\n{format_fields(result['fields'])}\n{format_run_summary(result, store)}"
