"""The command that scores one space: on a user's task, or on analogies and word pairs."""

from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated

import typer

from lexloom.errors import InputError
from lexloom_jobs.cli.commands.word_vectors import RuleOption
from lexloom_jobs.cli.common import JsonOption, Result, StoreOption, format_score, format_table, print_result
from lexloom_jobs.cli.corpus_options import (
    SPACE_HELP,
    EncodingOption,
    FormatOption,
    HeaderOption,
    IdFieldOption,
    QuotingOption,
    StripHtmlOption,
    TextFieldOption,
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
from lexloom_jobs.cli.ranking_format import format_rankings

if TYPE_CHECKING:
    from lexloom.evaluation import RatedPairs
    from lexloom.spaces.words import AnalogyRule

app = typer.Typer()

_MAX_TERM_WORDS = 2  # as in "New York"; pairs that are typically longer are texts


@app.command("evaluate")
def evaluate_space(
    reference: Annotated[str, typer.Argument(metavar="REF", help=SPACE_HELP)],
    corpus: Annotated[
        str | None, typer.Option("--corpus", help="The corpus for --qrels, --query-field and --label-field.")
    ] = None,
    qrels: QrelsOption = None,
    queries: QueriesOption = None,
    query_field: QueryFieldOption = None,
    label_field: LabelFieldOption = None,
    sample_size: SampleOption = None,
    language: LanguageOption = None,
    analogy_paths: Annotated[
        list[Path] | None, typer.Option("--analogies", help="File with four words per line. May be repeated.")
    ] = None,
    pair_paths: Annotated[
        list[str] | None,
        typer.Option("--pairs", help="File with two words or texts and a rating per line. May be repeated."),
    ] = None,
    rule: RuleOption = "add",
    max_vocabulary: Annotated[
        int, typer.Option("--commonest", min=4, help="Limit analogies to this many of the most frequent words.")
    ] = 30_000,
    text_field: TextFieldOption = None,
    id_field: IdFieldOption = None,
    file_format: FormatOption = None,
    encoding: EncodingOption = None,
    header: HeaderOption = None,
    quoting: QuotingOption = None,
    strip_html: StripHtmlOption = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a space on retrieval, classification, similarity or analogies. The default is the standard word sets."""
    word_pairs = _read_word_pairs(pair_paths, reference, store) if pair_paths else {}
    text_pair_paths = [path for path in pair_paths or () if path not in word_pairs]
    evaluations = build_evaluations(qrels, queries, query_field, label_field, text_pair_paths, sample_size, language)
    if bool(corpus) != bool(qrels or query_field or label_field):
        raise InputError("--corpus goes with --qrels, --query-field or --label-field. Give both, or neither.")

    result: Result = {"scores": {}}
    sections = []
    if word_pairs or analogy_paths or not evaluations:
        result["scores"] = _score_words(reference, store, word_pairs, analogy_paths or [], max_vocabulary, rule)
        sections.append(_format_word_scores(result["scores"]))
    if evaluations:
        from lexloom_jobs.shortcuts import evaluate

        field_options: Result = {"text_field": text_field, "id_field": id_field}
        format_options: Result = {"format": file_format, "encoding": encoding, "header": header, "quoting": quoting}
        format_options["strip_html"] = strip_html
        with translate_setting_errors():
            task_result = evaluate(reference, evaluations, corpus, store, **field_options, **format_options)
        for key in "scores", "baselines", "evaluations":  # pairs are reported under their path, as word pairs are
            entries = {evaluations[name].get("path", name): entry for name, entry in task_result.pop(key).items()}
            result[key] = result.get(key, {}) | entries
        result |= task_result
        sections.append(format_rankings(result["evaluations"]))
    print_result(result, as_json, "\n\n".join(sections))


def _read_word_pairs(paths: list[str], reference: str, store: str | None) -> dict[str, RatedPairs]:
    """Return the files that hold words, if the space has word vectors. The others are scored as texts."""
    from lexloom.methods import has_word_vectors
    from lexloom_jobs.readers.evaluation_sets import read_pairs
    from lexloom_registry import resolve

    try:
        if not has_word_vectors(resolve(reference, store).artifact.manifest.kind):
            return {}
    except InputError:  # it may be a model, and `evaluate` reports it otherwise
        return {}
    pairs_by_path = {}
    for path in paths:
        try:
            pairs = read_pairs(Path(path))
        except InputError:
            if not _is_text_pairs_file(path):
                raise
        else:
            if median(len(text.split()) for pair in pairs for text in pair[:2]) <= _MAX_TERM_WORDS:
                pairs_by_path[path] = pairs
    return pairs_by_path


def _is_text_pairs_file(path: str) -> bool:
    """The reader of texts takes more formats than that of words."""
    with suppress(InputError, ModuleNotFoundError):
        from lexloom_jobs.corpus.discovery import find_text_file
        from lexloom_jobs.readers.text_pairs import read_text_pairs

        return bool(read_text_pairs(find_text_file(path, Path())))
    return False


def _score_words(
    reference: str,
    store: str | None,
    pair_sets: dict[str, RatedPairs],
    analogy_paths: list[Path],
    max_vocabulary: int,
    rule: AnalogyRule,
) -> Result:
    from lexloom.evaluation import analogy_accuracy, word_similarity
    from lexloom.methods import has_word_vectors, list_method_names
    from lexloom_jobs.evaluation.standard_scores import score_standard_words
    from lexloom_jobs.readers.evaluation_sets import read_analogies
    from lexloom_registry import open_word_space, resolve

    analogy_sets = {str(path): read_analogies(path) for path in analogy_paths}
    version = resolve(reference, store)
    kind = version.artifact.manifest.kind
    if kind in list_method_names() and not (has_word_vectors(kind) or analogy_sets):
        raise InputError(
            f"{version.reference} has no word vectors, which the standard sets need. "
            "Give --pairs, or --corpus with --qrels, --query-field or --label-field."
        )
    space = open_word_space(version)
    scores: Result = {str(Path(path)): word_similarity(space, pairs) for path, pairs in pair_sets.items()}
    for name, analogies in analogy_sets.items():
        scores[name] = analogy_accuracy(space, analogies, max_vocabulary, rule)
    if not scores:
        analogy_score, pair_scores = score_standard_words(space, max_vocabulary, rule)
        scores = {**pair_scores, "google-analogies": analogy_score}
    return scores


def _format_word_scores(scores: Result) -> str:
    score_rows = [["Set", "Score", "Top 5", "Covered"]]
    error_rows = []
    for name, score in scores.items():
        score_rows.append(_build_score_row(name, score))
        for category, category_score in score.get("categories", {}).items():
            score_rows.append(_build_score_row(f"  {category}", category_score))
        for error in score.get("hardest", ()):
            error_rows.append([" ".join(error["question"]), error["given"], f"{error['rank']:,}"])

    text = format_table(score_rows)
    if error_rows:
        text += "\n\n" + format_table([["Worst errors", "Predicted", "Rank of the answer"], *error_rows])
    return text


def _build_score_row(name: str, score: Result) -> list[str]:
    top5 = format_score(score["top5"]) if "top5" in score else ""
    return [name, format_score(score["value"]), top5, f"{score['covered']:,} of {score['total']:,}"]
