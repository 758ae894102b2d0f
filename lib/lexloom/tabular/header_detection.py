"""Finds the header of a table by its column names, skipping any title lines."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lexloom.tabular.row_parser import DELIMITERS, split_line

MAX_HEADER_SEARCH_LINES = 10
NO_DELIMITER = "\x1f"

HeaderPredicate = Callable[[list[str]], bool]

_COLUMN_NAME = re.compile(r"\D.{0,40}")


class HeaderMatch(NamedTuple):
    line_index: int
    delimiter: str
    column_count: int
    has_known_names: bool


def find_header_by_names(top_lines: Sequence[str], has_known_names: HeaderPredicate) -> HeaderMatch:
    """Return the header that satisfies `has_known_names`, or else the first line with several cells."""
    header = fallback = None
    for index, line in enumerate(top_lines):
        cells_by_delimiter = {delimiter: split_line(line, delimiter) for delimiter in DELIMITERS}
        matching_delimiters = [delimiter for delimiter, cells in cells_by_delimiter.items() if has_known_names(cells)]
        delimiter = max(matching_delimiters or DELIMITERS, key=lambda delimiter: len(cells_by_delimiter[delimiter]))
        cells = cells_by_delimiter[delimiter]
        candidate = HeaderMatch(
            index, delimiter if len(cells) > 1 else NO_DELIMITER, sum(map(bool, cells)), has_known_names=True
        )
        if not matching_delimiters:
            is_header = False
        elif header:  # the previous match may be a title that contains a column name
            is_header = _supersedes_header(candidate, header, top_lines)
        else:  # a title may have as many cells as the table
            is_header = (
                not fallback
                or candidate.column_count > fallback.column_count
                or _has_only_column_names(line, delimiter, top_lines)
            )
        if is_header:
            header = candidate
        elif candidate.column_count > 1 and not fallback:
            fallback = candidate._replace(has_known_names=False)
    return header or fallback or HeaderMatch(0, NO_DELIMITER, 1, has_known_names=False)


def _supersedes_header(candidate: HeaderMatch, previous: HeaderMatch, lines: Sequence[str]) -> bool:
    if candidate.column_count <= previous.column_count:
        return False
    lines_below = lines[previous.line_index + 1 :]
    if previous.column_count > 1 and len(split_line(lines_below[0], previous.delimiter)) == previous.column_count:
        return False
    next_line = lines[candidate.line_index + 1] if candidate.line_index + 1 < len(lines) else ""
    if next_line.strip() and candidate.delimiter not in next_line:
        return False
    return _has_only_column_names(lines[candidate.line_index], candidate.delimiter, lines_below)


def _has_only_column_names(line: str, delimiter: str, context_lines: Sequence[str]) -> bool:
    """A data row, unlike a header, has numbers, or values that recur in `context_lines`."""
    context_cells = set()
    for context_line in context_lines:
        if context_line != line:
            context_cells.update(split_line(context_line, delimiter))
    return all(
        _COLUMN_NAME.fullmatch(cell) and cell not in context_cells for cell in split_line(line, delimiter) if cell
    )
