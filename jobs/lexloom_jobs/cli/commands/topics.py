"""The command that lists the topics of a topic model."""

import typer

from lexloom_jobs.cli.common import (
    JsonOption,
    ReferenceArgument,
    StoreOption,
    format_table,
    open_space_with_attribute,
    print_result,
)

app = typer.Typer()


@app.command("topics")
def print_topics(reference: ReferenceArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Print the topics of a topic model. Each has its fraction of the texts, its top words and its phrases."""
    topics = open_space_with_attribute("topics", "a topics space", reference, store).topics
    rows = []
    for index, topic in enumerate(topics):
        words, phrases = ", ".join(topic["words"][:8]), "; ".join(topic["phrases"][:3])
        rows.append([str(index), f"{topic['share']:.0%}", f"{words} ({phrases})"])
    print_result({"topics": topics}, as_json, format_table(rows))
