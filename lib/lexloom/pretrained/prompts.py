"""Prompts: the text that a pretrained model expects before each query or document."""

import re
from pathlib import Path

from lexloom.settings import StrictSettings

TASKS = "document", "query"

# By model name, for models that are trained with prompts but do not store them. The strings are their model cards'.
_KNOWN_PROMPTS = {
    r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?": {"query": "query: ", "document": "passage: "},
    r"multilingual-e5-large-instruct": {
        "query": "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery: "
    },
}
# The organization in a copy's directory name, as in intfloat_e5-small or models--intfloat--e5-small.
_ORGANIZATION_PATTERN = r"(.*--|intfloat[-_]+)?"
_CARD_TITLE = re.compile(r"^#{1,2} +(.*?)\s*$", re.MULTILINE)


class Prompts(StrictSettings):
    """None selects the model's prompt, and an empty string disables it."""

    query: str | None = None
    document: str | None = None


def find_known_prompts(model: str) -> dict[str, str]:
    """Return the known prompts by task for a hub name or an absolute directory path, or an empty dict."""
    for name in _list_model_names(Path(model)):
        for pattern, prompts in _KNOWN_PROMPTS.items():
            if re.fullmatch(_ORGANIZATION_PATTERN + pattern, name, re.IGNORECASE):
                return dict(prompts)
    return {}


def _list_model_names(path: Path) -> list[str]:
    names = [path.parents[1].name if path.parent.name == "snapshots" else path.name]
    if path.is_absolute() and (card_path := path / "README.md").is_file():  # identifies a renamed copy
        names += _CARD_TITLE.findall(card_path.read_text("utf-8", "replace"))[:1]
    return names
