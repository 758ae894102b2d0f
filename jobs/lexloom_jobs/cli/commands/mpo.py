"""Commands that use the matrices of an MPO space."""

from typing import TYPE_CHECKING, Annotated

import typer

from lexloom.errors import InputError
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
    from lexloom.mpo.space import GrammarResult, MpoSpace

app = typer.Typer()


_MAX_DISPLAYED_SENSES = 4


@app.command("senses")
def print_senses(
    reference: ReferenceArgument,
    word: Annotated[str, typer.Argument(metavar="word")],
    sense_count: Annotated[int, typer.Option("--count", min=1, help="Number of senses.")] = 3,
    k: Annotated[int, typer.Option("-k", "--k", min=1, help="Number of preceding and of following words.")] = 8,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the senses of WORD. Each has the words that best precede and follow it."""
    senses = _open_mpo_space(reference, store).senses(word, sense_count, k)
    text = "\n".join(
        f"{rank}. {sense['share']:.1%}\n  before: {' '.join(sense['before'])}\n  after:  {' '.join(sense['after'])}"
        for rank, sense in enumerate(senses, 1)
    )
    print_result({"word": word, "senses": senses}, as_json, text)


@app.command("score")
def score_texts(
    reference: ReferenceArgument,
    texts: Annotated[list[str], typer.Argument(metavar="texts")],
    boundary_count: Annotated[
        int, typer.Option("--weakest", min=0, help="Number of lowest-scoring word boundaries to show as |.")
    ] = 1,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the local grammar of TEXTS, from 0 to 1. A | shows the lowest-scoring word boundary."""
    space = _open_mpo_space(reference, store)
    results = [space.grammar(text, boundary_count) for text in texts]
    rows = [[format_score(result["score"]), _format_annotated_text(result)] for result in results]
    print_result({"texts": results}, as_json, format_table(rows))


@app.command("generate")
def generate_text(
    reference: ReferenceArgument,
    template: Annotated[
        str | None, typer.Argument(metavar="text", help="A text with _ for each word to generate.")
    ] = None,
    length: Annotated[int | None, typer.Option("--length", help="Number of words, without TEXT. Default: 8.")] = None,
    seed: Annotated[int, typer.Option("--seed", min=0, help="Random seed.")] = 0,
    max_vocabulary: Annotated[
        int, typer.Option("--commonest", min=1, help="Use only this many of the most frequent words.")
    ] = 5000,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Generate a word sequence, or fill the blanks in TEXT. The search uses simulated annealing."""
    if template is not None and length is not None:
        raise InputError("TEXT and --length are mutually exclusive. In TEXT, write _ for each word to generate.")
    space = _open_mpo_space(reference, store)
    if template is None:
        text = space.generate(8 if length is None else length, seed=seed, commonest=max_vocabulary)
    else:
        text = space.fill(template, seed=seed, commonest=max_vocabulary)
    print_result({"text": text, "score": space.grammar(text)["score"]}, as_json, text)


@app.command("contexts")
def print_contexts(
    reference: ReferenceArgument,
    text: Annotated[str, typer.Argument(metavar="text")],
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the sense weights of each word in TEXT. --json prints the contextual embeddings."""
    import numpy as np

    contexts = _open_mpo_space(reference, store).contexts(text)
    weights = np.abs(contexts.values * contexts.from_left * contexts.from_right)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    displayed_weights = weights[:, :_MAX_DISPLAYED_SENSES]
    rows = [["Word", *(f"Sense {index + 1}" for index in range(displayed_weights.shape[1]))]]
    for word, word_weights in zip(contexts.words, displayed_weights, strict=True):
        rows.append([word, *(f"{weight:.2f}" for weight in word_weights)])

    arrays = {
        "left": contexts.left,
        "right": contexts.right,
        "values": contexts.values,
        "from_left": contexts.from_left,
        "from_right": contexts.from_right,
        "left_vectors": contexts.left_vectors,
        "right_vectors": contexts.right_vectors,
    }
    result: Result = {"words": contexts.words}
    for key, array in arrays.items():
        # JSON has no complex numbers, so each becomes [real, imaginary].
        real_array = np.stack([array.real, array.imag], axis=-1) if np.iscomplexobj(array) else array
        result[key] = real_array.tolist()
    print_result(result, as_json, format_table(rows))


def _open_mpo_space(reference: str, store: str | None) -> MpoSpace:
    return open_space_with_attribute("matrices", "an MPO space", reference, store)


def _format_annotated_text(result: GrammarResult) -> str:
    """Append ? to each out-of-vocabulary word, and insert | at the lowest-scoring boundaries."""
    words = [f"{word}?" if word in result["unknown"] else word for word in result["words"]]
    return " ".join(f"{word} |" if index in result["weakest"] else word for index, word in enumerate(words))
