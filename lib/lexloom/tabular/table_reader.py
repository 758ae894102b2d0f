"""Streams a table whose header is optional, and whose delimiter may be whitespace."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, dropwhile
from typing import Self

from lexloom.errors import ParseError
from lexloom.tabular.delimiter_detection import infer_delimiter
from lexloom.tabular.header_detection import MAX_HEADER_SEARCH_LINES, HeaderPredicate
from lexloom.tabular.number_parser import DecimalParser
from lexloom.tabular.row_parser import NULL_VALUES, NumberedLine, NumberedRow, is_quoted, split_line, split_rows
from lexloom.tabular.schema_inference import (
    TableSchema,
    get_second_half,
    has_row_number_column,
    has_title_year_suffix,
    is_word,
)
from lexloom.utils.batching import batch_by_weight

_MAX_SAMPLE_LINES = 100
_MAX_SAMPLE_CHARACTERS = 1 << 20
_TITLE_HINT = "If this line is a title, prefix it with `# `"
_MULTILINE_CELL_MESSAGE = "a quoted cell continues on the next line"
UNNAMED_COLUMN_PATTERN = re.compile(r"|unnamed0")
ROW_NUMBER_COLUMN_PATTERN = re.compile(r"|unnamed0|id|index|no|nr|row")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableReader:
    delimiter: str
    schema: TableSchema
    header: list[str]  # empty if the table has none
    first_line_number: int  # of the header, or else of the first data row
    sample_rows: list[list[str]]  # the first data rows
    lines: Iterator[NumberedLine]  # of all data rows
    decimal_parser: DecimalParser = field(repr=False)

    @classmethod
    def from_lines(
        cls,
        lines: Iterator[NumberedLine],
        path: object,
        min_columns: int,
        has_known_names: HeaderPredicate = lambda cells: False,
        has_header: bool | None = None,
        *,
        allow_numeric: bool = True,
    ) -> Self:
        """Infer the delimiter, the schema and, unless `has_header` is given, the presence of a header.

        `path` is for log messages. With `allow_numeric=False`, every column is treated as text.
        """
        sample = _read_sample(lines)
        delimiter = infer_delimiter(list(sample.values()), min_columns, has_known_names)
        numbered_rows = dict(_parse_rows(sample.items(), delimiter, is_truncated=True))
        if not numbered_rows:
            raise ParseError(1, "expected a table, got no rows")
        line_numbers, rows = list(numbered_rows), list(numbered_rows.values())
        non_empty_rows = [cells for cells in rows if min_columns == 1 or not _has_only_row_number(cells)]
        schema = TableSchema.from_rows(
            get_second_half(non_empty_rows or rows), is_space_delimited=delimiter == " ", allow_numeric=allow_numeric
        )
        _pad_r_header(rows, [sample[line_number] for line_number in line_numbers], schema.column_count)

        title_row_count = schema.count_title_rows(rows)
        header_index = None if has_header is False else schema.find_header_index(rows, has_known_names)
        if has_header and (header_index is None or not has_known_names(rows[header_index])):
            header_index = title_row_count
        first_index = title_row_count if header_index is None else header_index
        first_line_number = line_numbers[first_index]
        if first_index:
            log.warning("Skipping the lines above line %d of %s as a title.", first_line_number, path)

        if header_index is None:
            header, data_index = [], first_index
            if schema.is_space_delimited and has_title_year_suffix(rows[first_index:]):
                message = f"this may be a title or a data row. {_TITLE_HINT}. Otherwise move it below another row"
                raise ParseError(first_line_number, message)
        else:
            header, data_index = rows[header_index], header_index + 1
            if not (has_header or has_known_names(header)):
                log.warning("Reading line %d of %s as a header.", first_line_number, path)

        data_line_number = line_numbers[data_index] if data_index < len(rows) else max(sample) + 1
        data_lines = chain(dropwhile(lambda line: line[0] < data_line_number, sample.items()), lines)
        return cls(
            delimiter, schema, header, first_line_number, rows[data_index:], data_lines, DecimalParser(delimiter)
        )

    @property
    def has_index_column(self) -> bool:
        """Whether the header shows that the first column contains row labels."""
        pattern = ROW_NUMBER_COLUMN_PATTERN if has_row_number_column(self.sample_rows) else UNNAMED_COLUMN_PATTERN
        return 0 in self.schema.non_empty_columns and bool(find_columns_by_name(pattern, self.header[:1]))

    def iter_rows(self, columns: Sequence[int], description: str) -> Iterator[NumberedRow]:
        """Yield the cells of `columns`, which must not be empty. `description` says in an error what was expected."""
        last_column = max(columns)
        max_cell_count = len(self.header) or self.schema.column_count
        for line_number, cells in _parse_rows(self.lines, self.delimiter):
            if cells == self.header:  # concatenated files repeat it
                continue
            if 0 not in columns and _has_only_row_number(cells):
                continue
            if len(cells) > max_cell_count:
                message = f"expected {description}, in {max_cell_count} cells, got {len(cells)}"
                raise self.make_parse_error(line_number, message)
            if len(cells) <= last_column or not all(selected_cells := [cells[column] for column in columns]):
                raise self.make_parse_error(
                    line_number, f"expected {description}, but a cell is empty, null or missing"
                )
            if "\n" in "".join(selected_cells):
                raise ParseError(line_number, _MULTILINE_CELL_MESSAGE)
            yield line_number, selected_cells

    def make_parse_error(self, line_number: int, message: str) -> ParseError:
        return ParseError(
            line_number, f"{message}. {_TITLE_HINT}" if line_number == self.first_line_number else message
        )


def find_columns_by_name(pattern: re.Pattern[str], header: Sequence[str]) -> list[int]:
    """Return the indices of the names that match `pattern` when reduced to lowercase letters and digits."""
    return [index for index, name in enumerate(header) if pattern.fullmatch(re.sub(r"[\W_]", "", name.lower()))]


def _has_only_row_number(cells: list[str]) -> bool:
    """pandas and R number an empty row like any other."""
    return cells[0].isdecimal() and not any(cells[1:])


def _read_sample(lines: Iterator[NumberedLine]) -> dict[int, str]:
    weight_per_line = _MAX_SAMPLE_CHARACTERS / _MAX_SAMPLE_LINES
    batches = batch_by_weight(lines, lambda line: len(line[1]) + weight_per_line, _MAX_SAMPLE_CHARACTERS)
    return dict(next(batches, []))


def _pad_r_header(rows: list[list[str]], row_lines: Sequence[str], column_count: int) -> None:
    """Insert, in place, the header cell that R's `write.table` omits above the row names."""
    for index, cells in enumerate(rows[:MAX_HEADER_SEARCH_LINES]):
        if len(cells) == column_count - 1 > 1 and all(map(is_word, cells)):
            rows_below = rows[index + 1 :]
            if row_lines[index].startswith('"') or (len(rows_below) > 2 and has_row_number_column(rows_below)):
                rows[index] = ["", *cells]
                return


def _parse_rows(lines: Iterable[NumberedLine], delimiter: str, *, is_truncated: bool = False) -> Iterator[NumberedRow]:
    """Yield the non-empty rows, without trailing empty cells. With `is_truncated`, a quote may be left unclosed."""
    terminated_lines = (
        (line_number, (" ".join(text.split()) if delimiter == " " else text) + "\n") for line_number, text in lines
    )
    for line_number, parsed_row, text in split_rows(terminated_lines, delimiter):
        is_invalid = not isinstance(parsed_row, list)
        if ((is_invalid and not is_truncated) or delimiter in " \t") and "\n" in text[:-1]:
            raise ParseError(line_number, _MULTILINE_CELL_MESSAGE)
        cells = list(map(str.strip, parsed_row if isinstance(parsed_row, list) else split_line(text, delimiter)))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            if not NULL_VALUES.isdisjoint(cells):
                for column, cell in enumerate(cells):
                    if cell in NULL_VALUES and not is_quoted(cell, column, text, delimiter):
                        cells[column] = ""
            yield line_number, cells
