"""Infers the delimiter of a table whose header is optional."""

import re
from collections.abc import Sequence

from lexloom.tabular.header_detection import MAX_HEADER_SEARCH_LINES, HeaderPredicate, find_header_by_names
from lexloom.tabular.number_parser import is_number
from lexloom.tabular.row_parser import split_line
from lexloom.tabular.schema_inference import get_second_half, is_year

_SPACE_DELIMITED_DECIMAL_COMMAS = re.compile(r"(?:(?:-?\d+,\d+|[^\s,;|]+) +){2,}-?\d+(?:,\d+)?")


def infer_delimiter(sample: Sequence[str], min_columns: int, has_known_names: HeaderPredicate) -> str:
    """Return the delimiter of a header with known names, else one that gives most rows `min_columns`, else a space."""
    header = find_header_by_names(sample[:MAX_HEADER_SEARCH_LINES], has_known_names)
    if header.has_known_names and header.column_count >= min_columns:
        return header.delimiter
    if _has_space_delimited_header(sample, min_columns, has_known_names):
        return " "
    data_lines = get_second_half(sample)
    if all(map(_SPACE_DELIMITED_DECIMAL_COMMAS.fullmatch, data_lines)):
        return " "

    candidate_rows = {}
    for delimiter in "\t;|,":
        rows = [split_line(line, delimiter) for line in data_lines if delimiter in line]
        if 2 * sum(len(row) >= min_columns for row in rows) > len(data_lines):
            candidate_rows[delimiter] = rows
    if "\t" in candidate_rows:
        return " " if _mixes_tabs_and_spaces(sample, len(candidate_rows["\t"][-1])) else "\t"
    # Splitting at a character that is not the delimiter leaves numbers joined to adjacent cells.
    return max(candidate_rows, key=lambda delimiter: _count_numeric_cells(candidate_rows[delimiter]), default=" ")


def _has_space_delimited_header(sample: Sequence[str], min_columns: int, has_known_names: HeaderPredicate) -> bool:
    """A title such as "Routes from A to B" has known names too, so every line below must have as many cells."""
    for index, line in enumerate(sample[:MAX_HEADER_SEARCH_LINES]):
        names = _split_at_whitespace(line)
        if len(names) >= min_columns and has_known_names(names):
            return all(len(_split_at_whitespace(data_line)) == len(names) for data_line in sample[index + 1 :])
    return False


def _split_at_whitespace(line: str) -> list[str]:
    return split_line(" ".join(line.split()), " ")


def _mixes_tabs_and_spaces(sample: Sequence[str], column_count: int) -> bool:
    """Manually edited files use both as delimiters. A first line that ends in a year may be a title instead."""
    if all("\t" in line for line in sample) or is_year(sample[0][-4:]):
        return False
    return {len(line.split()) for line in sample} == {column_count}


def _count_numeric_cells(rows: Sequence[list[str]]) -> int:
    return sum(bool(is_number(cell.strip())) for row in rows for cell in row)
