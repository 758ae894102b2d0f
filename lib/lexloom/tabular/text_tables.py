"""Infers the delimiter and the presence of a header for tables of free text, where cells contain punctuation."""

import re
from collections import Counter
from collections.abc import Sequence

from lexloom.tabular.header_detection import NO_DELIMITER
from lexloom.tabular.row_parser import split_rows

_MAX_NAME_WORDS = 3
_MAX_NAME_CHARACTERS = 40
_DIGITS = re.compile(r"\d+")
_IDENTIFIER = re.compile(r"[^\W\d][\w -]*")


def parse_sample(lines: Sequence[str], delimiter: str, *, quoting: bool = True) -> list[list[str]]:
    """Return the non-empty rows. A row with invalid quoting, such as one that the sample truncates, is omitted."""
    rows = split_rows(enumerate(lines), delimiter, quoting=quoting)
    return [cells for _, cells, _ in rows if isinstance(cells, list) and any(map(str.strip, cells))]


def detect_delimiter(lines: Sequence[str]) -> tuple[str, int]:
    """Return the delimiter that gives the most rows the same number of cells, and that number."""
    text = "".join(lines)
    candidates = []
    row_count = min(len(parse_sample(lines, delimiter)) or len(lines) for delimiter in ",;|\t")
    for delimiter, quoting in ("\t", True), ("\t", False), (";", True), ("|", True), (",", True):
        rows = parse_sample(lines, delimiter, quoting=quoting) if delimiter in text else []
        if not rows:
            continue
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda width: (widths[width], width))
        consistency = widths[width] / max(len(rows), row_count)
        # In prose, a comma or a semicolon is followed by a space.
        is_punctuation = delimiter in ",;" and text.count(delimiter) == text.count(f"{delimiter} ")
        if width > 1 and (consistency == 1 if is_punctuation else consistency >= 0.5):
            quote_count = sum(cell.count('"') for row in rows for cell in row)
            candidates.append(((consistency, not is_punctuation, -quote_count), delimiter, width))
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else (NO_DELIMITER, 1)


def is_header_row(cells: list[str], rows: Sequence[list[str]], *, has_common_name: bool) -> bool:
    """Return whether no cell resembles its column's values, and a common name or a contrast indicates a header."""
    names = cells[1:] if cells[0] == "" else cells
    if len(names) > 1 and names == list(map(str, range(len(names)))):
        return True  # as pandas names columns by default
    rows = [row for row in rows if row != cells]  # concatenated files repeat their header
    pairs = [(cell.strip(), _get_column_values(rows, index)) for index, cell in enumerate(cells) if cell.strip()]
    if any(_resembles_values(*pair) for pair in pairs):
        return False
    if has_common_name:
        return True
    if not rows:
        return all(_IDENTIFIER.fullmatch(cell) for cell, _ in pairs)
    return any(_contrasts_with_values(*pair) for pair in pairs)


def _get_column_values(rows: Sequence[list[str]], column: int) -> list[str]:
    return [row[column] for row in rows if column < len(row) and row[column]]


def _resembles_values(cell: str, values: list[str]) -> bool:
    if len(cell.split()) > _MAX_NAME_WORDS or len(cell) > _MAX_NAME_CHARACTERS:
        return not values or 2 * max(map(len, values)) > len(cell)  # a long name above short values, as in a survey
    return _DIGITS.sub("0", cell) in {_DIGITS.sub("0", value) for value in values}


def _contrasts_with_values(cell: str, values: list[str]) -> bool:
    if not values or not _IDENTIFIER.fullmatch(cell):
        return False
    if not _DIGITS.search(cell) and all(_DIGITS.search(value) and " " not in value for value in values):
        return True
    return " " not in cell and 10 * sum(len(value) > 2 * len(cell) for value in values) >= 9 * len(values)
