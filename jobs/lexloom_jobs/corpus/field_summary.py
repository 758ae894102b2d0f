"""Reports the fields that a command chose for a corpus."""

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # the CLI imports this module at startup
    from lexloom_jobs.config.corpus import CorpusSettings
    from lexloom_jobs.corpus.discovery import CorpusFile


def summarize_fields(corpus: CorpusSettings, files: Iterable[CorpusFile]) -> dict[str, Any]:
    """A setting that applies to none of `files` is None."""
    formats = {file.format for file in files}
    return {
        "text_field": corpus.text_field if formats != {"text"} else None,
        "id_field": corpus.id_field,
        "header": corpus.header is not False if "csv" in formats else None,
        "unit": corpus.unit if "text" in formats else None,
    }


def format_fields(fields: dict[str, Any]) -> str:
    clauses = [
        fields["text_field"] and f"text from {fields['text_field']!r}",
        fields["unit"] and f"one document per {fields['unit']} of plain text",
        f"ids from {fields['id_field']!r}" if fields["id_field"] else "ids are hashes of the text",
        fields["header"] is False and "no header",
    ]
    return f"Fields: {'; '.join(clause for clause in clauses if clause)}"


def log_fields(fields: dict[str, Any]) -> None:
    print(time.strftime("%Y-%m-%d %H:%M:%S"), format_fields(fields), file=sys.stderr)
