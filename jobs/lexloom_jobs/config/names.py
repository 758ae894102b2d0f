"""The names of pipelines, spaces and distances."""

import os
import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator

from lexloom_registry.catalog.names import NAME_PATTERN


def _validate_name(name: str) -> str:
    if len(name) > 64 or not re.fullmatch(NAME_PATTERN, name):
        raise ValueError("a name is up to 64 letters, digits and - _ . and starts with a letter or digit")
    return name


Name = Annotated[str, AfterValidator(_validate_name)]


def slugify(text: str) -> str:
    """Return a valid name derived from `text`, or an empty string if it has no ASCII letters or digits."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", ascii_text.lower())[:48].strip("-")


def derive_corpus_name(path: str) -> str:
    """Return a valid name from the last component of `path` that has no wildcard."""
    components = (path if "://" in path else os.path.abspath(path)).split("/")
    literal_components = [component for component in components if component and not re.search(r"[*?]", component)]
    stem = literal_components[-1].partition(".")[0] if literal_components else ""
    return slugify(stem) or "corpus"
