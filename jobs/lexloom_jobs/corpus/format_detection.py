"""Rejects a file that its extension declares to be plain text, but that contains records."""

import re
from functools import cache

from lexloom.errors import ParseError, Setting
from lexloom.tabular.row_parser import DELIMITERS
from lexloom.tabular.text_tables import is_header_row, parse_sample
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.fields import COMMON_TEXT_FIELDS, normalize_field_name

_JSON_OBJECT = re.compile(r'\[?\{\s*"[^"]*"\s*:.*\}[],]?\s*')
_MARKDOWN_NAME = re.compile(r"\.md(\.\w+)?$", re.IGNORECASE)
_MAX_HEADER_CHARACTERS = 300
_MIN_HEADERLESS_ROWS = 3
_CSV_FORMAT = Setting("corpus.format: csv", "--format csv (format: csv in a pipeline file)")
_TABLE_MESSAGE = t"this looks like a table. Set {_CSV_FORMAT}, or else text"


def reject_structured_text(top_lines: list[str], file: CorpusFile, corpus: CorpusSettings) -> None:
    """Raise ParseError if the first lines of `file` are JSON or delimited rows."""
    lines = [line for line in top_lines if line.strip()]
    if not lines:
        return
    first_line_number = top_lines.index(lines[0]) + 1
    if _JSON_OBJECT.fullmatch(lines[0]):
        raise ParseError(
            first_line_number, t"this looks like JSON Lines. Set {Setting('corpus.format')} to jsonl, or else to text"
        )
    if _MARKDOWN_NAME.search(file.location.name):  # tables are part of Markdown
        return
    # With `unit: file`, a table below the first line is part of a document. Otherwise a title may precede it.
    names = _get_header_names(*corpus.text_fields)
    for index, line in enumerate(lines[: 1 if corpus.unit == "file" else 3]):
        if len(line) <= _MAX_HEADER_CHARACTERS and _starts_with_header(lines[index:], names):
            raise ParseError(top_lines.index(line) + 1, _TABLE_MESSAGE)
    if corpus.unit == "line" and "\t" in lines[0] and len(lines) >= _MIN_HEADERLESS_ROWS:
        tab_counts = {line.strip().count("\t") for line in lines}
        if len(tab_counts) == 1 and tab_counts != {0}:
            raise ParseError(first_line_number, _TABLE_MESSAGE)


@cache
def _get_header_names(*text_fields: str) -> frozenset[str]:
    return frozenset({*COMMON_TEXT_FIELDS, "id", *map(normalize_field_name, text_fields)})


def _starts_with_header(lines: list[str], names: frozenset[str]) -> bool:
    for delimiter in DELIMITERS:
        if delimiter in lines[0] and any(cell.strip(' "\n').casefold() in names for cell in lines[0].split(delimiter)):
            header, *rows = parse_sample(lines, delimiter) or [[]]
            is_rectangular = 2 * sum(len(row) == len(header) for row in rows) > len(rows)
            if is_rectangular and is_header_row(header, rows, has_common_name=True):
                return True
    return False
