"""Commands that inspect Tsetlin machines and classify with them."""

from typing import TYPE_CHECKING, Annotated

import typer

from lexloom_jobs.cli.common import (
    JsonOption,
    ReferenceArgument,
    StoreOption,
    format_table,
    open_space_with_attribute,
    print_result,
)

if TYPE_CHECKING:
    from lexloom.tsetlin.classifier import Explanation
    from lexloom.tsetlin.rules import Rule

app = typer.Typer()

RuleCountOption = Annotated[int, typer.Option("-k", "--k", min=1, help="Number of rules to print.")]


@app.command("rules")
def print_rules(
    reference: ReferenceArgument,
    subject: Annotated[
        str, typer.Argument(metavar="WORD_OR_LABEL", help="A word of a tsetlin space, or a label of a classifier.")
    ],
    k: RuleCountOption = 10,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the highest-weighted clauses for a word or label."""
    space = open_space_with_attribute("rules", "a tsetlin or tsetlin-classifier space", reference, store)
    rules = space.rules(subject, k)
    text = _format_rules(rules) or f"No clause has a positive weight for {subject!r}."
    print_result({"subject": subject, "rules": rules}, as_json, text)


@app.command("predict")
def predict_labels(
    reference: ReferenceArgument,
    texts: Annotated[list[str], typer.Argument(metavar="texts")],
    k: RuleCountOption = 3,
    store: StoreOption = None,
    as_json: JsonOption = False,
) -> None:
    """Classify TEXTS and explain each prediction."""
    classifier = open_space_with_attribute("predict", "a tsetlin-classifier space", reference, store)
    explanations = [classifier.explain(text, k) for text in texts]
    print_result({"predictions": explanations}, as_json, "\n\n".join(map(_format_explanation, explanations)))


def _format_rules(rules: list[Rule], indent: str = "") -> str:
    return format_table([[f"{rule['weight']:+.3g}", rule["text"]] for rule in rules], indent)


def _format_explanation(explanation: Explanation) -> str:
    label, second_label = explanation["label"], explanation["rival"]
    if label is None or second_label is None:
        return "No label: the text contains none of the classifier's features."
    margin = explanation["scores"][label] - explanation["scores"][second_label]
    evidence = ", ".join(f"{feature} {contribution:+.3f}" for feature, contribution in explanation["evidence"])
    lines = [
        f"{label}, ahead of {second_label} by {margin:.3f}",
        f"  Evidence: {evidence or 'none'}",
        "  Highest-weighted matching clauses:",
        _format_rules(explanation["rules"], "    "),
    ]
    return "\n".join(lines)
