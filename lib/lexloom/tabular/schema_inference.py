"""Infers the column types of a table, and uses them to distinguish title lines and the header from data rows."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

from lexloom.tabular.header_detection import MAX_HEADER_SEARCH_LINES, HeaderPredicate
from lexloom.tabular.number_parser import is_number

is_year = re.compile(r"(19|20)\d\d").fullmatch
_MISSING_NUMBER = re.compile(r"|[-?]|n/?a|nan|null|none|-?inf|#.*[!?]", re.IGNORECASE)


@dataclass(frozen=True)
class TableSchema:
    """The columns that are non-empty, and those that are numeric, in most rows."""

    non_empty_columns: list[int]
    numeric_columns: list[int]
    is_space_delimited: bool

    @classmethod
    def from_rows(cls, rows: Sequence[list[str]], *, is_space_delimited: bool, allow_numeric: bool) -> Self:
        numeric_columns = _find_majority_columns(rows, is_number) if allow_numeric else []
        return cls(_find_majority_columns(rows, bool), numeric_columns, is_space_delimited)

    @property
    def column_count(self) -> int:
        return max(self.non_empty_columns, default=-1) + 1

    def count_title_rows(self, rows: Sequence[list[str]]) -> int:
        """Return the number of leading rows that cannot be data rows, even malformed ones."""
        for index, cells in enumerate(rows[:MAX_HEADER_SEARCH_LINES]):
            if not self._is_title(cells, rows[index + 1 :]):
                return index
        return 0

    def find_header_index(self, rows: Sequence[list[str]], has_known_names: HeaderPredicate) -> int | None:
        """Return the index of a row with known column names, or else of one whose cell types imply a header."""
        for is_header in has_known_names, self._is_header_by_types:
            for index, cells in enumerate(rows[:MAX_HEADER_SEARCH_LINES]):
                # A space-delimited row has no empty cells, so a line with more cells than the schema is prose.
                is_prose = self.is_space_delimited and len(cells) > self.column_count
                if not is_prose and is_header(cells):
                    return index
                if self._matches_schema(cells) and (
                    self.numeric_columns or _has_recurring_value(cells, rows[index + 1 :], has_known_names)
                ):
                    break
        return None

    def _matches_schema(self, cells: list[str]) -> bool:
        return len(cells) >= self.column_count and all(is_number(cells[column]) for column in self.numeric_columns)

    def _is_title(self, cells: list[str], rows_below: Sequence[list[str]]) -> bool:
        if self.is_space_delimited:
            ends_like_row = is_number(cells[-1]) and not is_year(cells[-1])
            has_misplaced_words = self._count_words_in_numeric_columns(cells) > 0
            return len(cells) != self.column_count and has_misplaced_words and not ends_like_row
        non_empty_cells = list(filter(None, cells))
        if len(non_empty_cells) != 1 or len(self.non_empty_columns) < 2 or non_empty_cells[0] in chain(*rows_below):
            return False
        words = non_empty_cells[0].split()
        is_space_delimited_row = len(words) == self.column_count and self._matches_schema(words)
        return not is_space_delimited_row or bool(is_year(words[-1]))

    def _is_header_by_types(self, cells: list[str]) -> bool:
        if len(cells) < self.column_count:
            return False
        has_empty_corner = cells[0] == "" and 0 in self.non_empty_columns  # the cell above row labels
        names = cells[1:] if has_empty_corner else cells
        if len(names) > 1 and _is_integer_range(names, 0):
            # This is pandas' default header, but in an all-numeric table it could be a data row.
            return has_empty_corner or self.numeric_columns != self.non_empty_columns
        numeric_names = [cells[column] for column in self.numeric_columns]
        is_labeled_matrix = len(numeric_names) == self.column_count - 1 > 1 and 0 not in self.numeric_columns
        if has_empty_corner and is_labeled_matrix and all(numeric_names):
            return True
        if (
            len(numeric_names) > 2
            and all(map(is_year, numeric_names))
            and len(set(numeric_names)) == len(numeric_names)
        ):
            return True
        return self._count_words_in_numeric_columns(cells) > 3 * sum(bool(is_number(name)) for name in numeric_names)

    def _count_words_in_numeric_columns(self, cells: list[str]) -> int:
        values = (cells[column] for column in self.numeric_columns if column < len(cells))
        return sum(is_word(value) and not value[0].isdigit() for value in values)


def is_word(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a placeholder for a missing one."""
    return not (is_number(cell) or _MISSING_NUMBER.fullmatch(cell))


def get_second_half[Item](sample: Sequence[Item]) -> Sequence[Item]:
    """Return the second half of `sample`, which is assumed to contain no title or header."""
    return sample[-max(1, len(sample) // 2) :]


def has_row_number_column(rows: Sequence[list[str]]) -> bool:
    """Return whether the first column has consecutive integers from 0 or 1."""
    first_column = [cells[0] for cells in rows]
    return _is_integer_range(first_column, 0) or _is_integer_range(first_column, 1)


def has_title_year_suffix(rows: Sequence[list[str]]) -> bool:
    """Return whether only the first row ends in a year, like "Ratings of 2024" above rated pairs."""
    if len(rows) < 2 or is_number(rows[0][0]) or not is_year(rows[0][-1]):
        return False
    return not any(re.match(r"\d{3}", cells[-1]) for cells in rows[1:])


def _is_integer_range(cells: list[str], start: int) -> bool:
    return cells == list(map(str, range(start, start + len(cells))))


def _find_majority_columns(rows: Sequence[list[str]], predicate: Callable[[str], object]) -> list[int]:
    """Return the indices of the columns whose cell satisfies `predicate` in more than half of `rows`."""
    median_width = sorted(map(len, rows))[len(rows) // 2]
    columns = []
    for column in range(median_width):
        match_count = sum(column < len(row) and bool(predicate(row[column])) for row in rows)
        if 2 * match_count > len(rows):
            columns.append(column)
    return columns


def _has_recurring_value(cells: list[str], rows_below: Sequence[list[str]], has_known_names: HeaderPredicate) -> bool:
    data_rows = [row for row in rows_below if not has_known_names(row)]
    return not set(filter(None, cells)).isdisjoint(chain(*data_rows))
