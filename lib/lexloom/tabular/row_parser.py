"""Splits lines into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import Any

DELIMITERS = ",;\t|"
MAX_CELL_CHARACTERS = 256 << 20
NULL_VALUES = frozenset({"NULL", "NaN", "\\N", "#N/A", "<NA>"})  # as databases, spreadsheets and pandas write them

NumberedLine = tuple[int, str]  # the line number and the text
NumberedRow = tuple[int, list[str]]

# Only delimiters, a horizontal rule below the header, or Excel's `sep=` hint.
_NO_CONTENT = r'[,;|"\s]*|(?=[+:|\s]*---)[-+:|,;\s]*|"?sep=.?"?[,;]*'
_SKIPPED_LINE = re.compile(rf'{_NO_CONTENT}|\s*"?#.*')
_SKIPPED_LINE_WITH_HASHTAGS = re.compile(rf'{_NO_CONTENT}|\s*"?[#%]+(\s.*|[,;]*)')


def iter_content_lines(lines: Iterable[str], *, allow_hashtags: bool = False) -> Iterator[NumberedLine]:
    """Yield the lines that are neither empty nor comments. With `allow_hashtags`, `#ai` is data and `# ai` is not."""
    is_skipped = (_SKIPPED_LINE_WITH_HASHTAGS if allow_hashtags else _SKIPPED_LINE).fullmatch
    stripped_lines = (line.rstrip().lstrip(" ") for line in lines)
    return ((line_number, line) for line_number, line in enumerate(stripped_lines, 1) if not is_skipped(line))


def is_quoted(cell: str, column: int, row_text: str, delimiter: str) -> bool:
    """Return whether `cell`, which was parsed from `column` of `row_text` and contains no quote, was quoted."""
    quoted_cell = f'"{cell}"'
    if quoted_cell not in row_text:
        return False
    # The match may be in another column. Alter every match, and see whether this column changes.
    altered_cells = split_line(row_text.replace(quoted_cell, f'"{cell}_"'), delimiter)
    return altered_cells[column].strip() != cell


def split_line(line: str, delimiter: str) -> list[str]:
    return next(_create_csv_reader([line], delimiter), [])


def split_rows(
    lines: Iterable[NumberedLine], delimiter: str, *, quoting: bool = True
) -> Iterator[tuple[int, list[str] | csv.Error, str]]:
    """Yield each row's first line number, its cells or its error, and its text. `lines` must keep their line breaks."""
    line_numbers: list[int] = []
    row_lines: list[str] = []

    def iter_and_record_lines() -> Iterator[str]:
        for line_number, text in lines:
            line_numbers.append(line_number)
            row_lines.append(text)
            yield text

    quoting_mode = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    reader = _create_csv_reader(iter_and_record_lines(), delimiter, strict=True, quoting=quoting_mode)
    while True:
        try:
            for cells in reader:
                yield line_numbers[0], cells, "".join(row_lines)
                del line_numbers[:], row_lines[:]
            return
        except csv.Error as error:
            yield line_numbers[0], error, "".join(row_lines)
            del line_numbers[:], row_lines[:]


def _create_csv_reader(lines: Iterable[str], delimiter: str, **dialect: Any) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **dialect)
