"""Records the stored format that a space's tokenizers require."""

import json
from collections.abc import Iterable
from pathlib import Path

from lexloom.text.tokenizer import Tokenizer


def write_format_file(directory: Path, tokenizers: Iterable[Tokenizer]) -> None:
    """Write `space.json`, from which a version takes its format, for a space that has no other use for that file."""
    if (format_version := max(tokenizer.format_version for tokenizer in tokenizers)) > 1:
        (directory / "space.json").write_text(json.dumps({"format": format_version}))
