"""Commands that query and score word spaces."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from lexloom_jobs.cli.common import (
    JsonOption,
    ReferenceArgument,
    Result,
    StoreOption,
    format_score,
    format_table,
    open_space_with_attribute,
    print_result,
)

if TYPE_CHECKING:
    from lexloom.spaces.words import WordSpace

app = typer.Typer()

WordCountOption = Annotated[int, typer.Option("-k", "--k", min=1, help="Number of words to print.")]
RuleOption = Annotated[
    Literal["add", "mul"], typer.Option("--rule", help="Analogy objective: add (3CosAdd) or mul (3CosMul).")
]
_AXIS_HALF_WIDTH = 20  # characters on each side of zero in the output of `project`


@app.command("neighbors")
def print_neighbors(
    reference: ReferenceArgument,
    word: Annotated[str, typer.Argument(metavar="word")],
    k: WordCountOption = 10,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the nearest neighbours of WORD by cosine similarity."""
    neighbors = _open_word_space(reference, store).neighbors(word, k)
    _print_ranked_words({"word": word}, "neighbors", neighbors, as_json)


@app.command("analogy")
def solve_analogy(
    reference: ReferenceArgument,
    a: Annotated[str, typer.Argument(metavar="a")],
    b: Annotated[str, typer.Argument(metavar="b")],
    c: Annotated[str, typer.Argument(metavar="c")],
    k: WordCountOption = 10,
    rule: RuleOption = "add",
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Solve the analogy A : B = C : X. Example: man woman king."""
    answers = _open_word_space(reference, store).analogy(a, b, c, k, rule)
    _print_ranked_words({"question": [a, b, c]}, "answers", answers, as_json)


@app.command("sense")
def multiply_profiles(
    reference: ReferenceArgument,
    words: Annotated[list[str], typer.Argument(metavar="words")],
    k: WordCountOption = 20,
    position: Annotated[
        int | None,
        typer.Option("--position", help="Use the profile at this offset from each word. Negative is before it."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Multiply the profiles of WORDS in a bayes space. Example: bank river."""
    space = open_space_with_attribute("sense", "a bayes space", reference, store)
    scored_words = space.sense(*words, k=k, position=position)
    result = {"words": words, "sense": [{"word": word, "score": score} for word, score in scored_words]}
    print_result(result, as_json, _format_scored_words(scored_words) or "These profiles have no word in common.")


@app.command("axes")
def print_axes(
    reference: ReferenceArgument,
    axis_count: Annotated[int, typer.Option("--count", min=1, help="Number of singular vectors.")] = 10,
    k: WordCountOption = 10,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the extreme words of the leading singular vectors."""
    from lexloom.directions import axes

    leading_axes = axes(_open_word_space(reference, store), axis_count, k)
    text = "\n".join(
        f"{rank}. singular value {axis['singular_value']:.4g}\n"
        f"  + {' '.join(axis['positive'])}\n  - {' '.join(axis['negative'])}"
        for rank, axis in enumerate(leading_axes, 1)
    )
    print_result({"axes": leading_axes}, as_json, text)


@app.command("project")
def project_words(
    reference: ReferenceArgument,
    positive: Annotated[str, typer.Argument(metavar="positive")],
    negative: Annotated[str, typer.Argument(metavar="negative")],
    words: Annotated[list[str], typer.Argument(metavar="words")],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Project WORDS onto the direction POSITIVE - NEGATIVE. Example: woman man nurse pilot."""
    from lexloom.directions import direction, project

    space = _open_word_space(reference, store)
    projections = project(space, direction(space, positive, negative), words)
    max_abs_cosine = max(abs(cosine) for _, cosine in projections) or 1
    rows = [["", "", f"{negative:<{_AXIS_HALF_WIDTH}} {positive:>{_AXIS_HALF_WIDTH}}"]]
    for word, cosine in projections:
        axis = ["-"] * _AXIS_HALF_WIDTH + ["|"] + ["-"] * _AXIS_HALF_WIDTH
        axis[round(_AXIS_HALF_WIDTH * (1 + cosine / max_abs_cosine))] = "o"
        rows.append([word, f"{cosine:+.3f}", "".join(axis)])
    entries = [{"word": word, "cosine": cosine} for word, cosine in projections]
    print_result({"direction": [positive, negative], "words": entries}, as_json, format_table(rows))


@app.command("debias")
def debias_space(
    reference: ReferenceArgument,
    positive: Annotated[str, typer.Argument(metavar="positive")],
    negative: Annotated[str, typer.Argument(metavar="negative")],
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="words", help="Words to measure the bias on. Default: the most frequent words."),
    ] = None,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove the direction POSITIVE - NEGATIVE from a space. The result is a new version. Example: woman man."""
    from lexloom_jobs.debiasing import remove_direction

    result = remove_direction(reference, positive, negative, words or (), store)
    rows = [["Bias", "Before", "After"]]
    for measure in result["before"]:
        rows.append([measure, format_score(result["before"][measure]), format_score(result["after"][measure])])
    print_result(result, as_json, f"Registered {result['registered']}\n{format_table(rows)}")


def _open_word_space(reference: str, store: str | None) -> WordSpace:
    from lexloom_registry import open_word_space, resolve

    return open_word_space(resolve(reference, store))


def _print_ranked_words(query: Result, result_key: str, scored_words: list[tuple[str, float]], as_json: bool) -> None:
    entries = [{"word": word, "similarity": similarity} for word, similarity in scored_words]
    print_result({**query, result_key: entries}, as_json, _format_scored_words(scored_words))


def _format_scored_words(scored_words: list[tuple[str, float]]) -> str:
    return format_table([[word, format_score(score)] for word, score in scored_words])
