"""Reads evaluation sets: analogies and rated pairs."""

import re
from collections.abc import Iterator
from pathlib import Path

from lexloom.errors import InputError, ParseError, translate_file_errors
from lexloom.evaluation import Analogies, RatedPairs
from lexloom.tabular.row_parser import NumberedLine
from lexloom.tabular.schema_inference import has_row_number_column
from lexloom.tabular.table_reader import ROW_NUMBER_COLUMN_PATTERN, TableReader, find_columns_by_name
from lexloom.text.files import read_content_lines

_WORD_COLUMN = re.compile(r"(w|word|term)[12ab]")
_RATING_COLUMN = re.compile(r"sim|similarity|simlex999|score|rating|(human)?mean")
_ANALOGY_HEADER = re.compile(r"(\D+)1 \1[2] \1[3] \S+")
_ANALOGY_COLUMNS = [re.compile(f"(w|word|term){suffix}") for suffix in ("1", "2", "3", "4|target|answer")]
_LETTER_HEADER = ["a", "b", "c", "d"]
_CATEGORY_COLUMN = re.compile(r"(sub)?category|type|section|relation|group")
_PAIR_DESCRIPTION = "two words and a number"
_PAIR_HINT = ". With more text columns, name the word columns `word1` and `word2`"
_CATEGORY_HINT = ". With a column of categories, name the columns `category`, `word1`, `word2`, `word3` and `word4`"


def read_analogies(path: Path) -> Analogies:
    """Read four words per line, grouped by category. A line like `: plurals` starts one, or a column names it."""
    analogies: dict[str, list[list[str]]] = {}
    category_by_line: dict[int, str] = {}

    def iter_question_lines() -> Iterator[NumberedLine]:
        category = "all"
        for line_number, line in read_content_lines(path):
            if line.lstrip('"').startswith(":"):
                category = line.strip(':" \t,;|')
            else:
                category_by_line[line_number] = category
                yield line_number, line

    with translate_file_errors(path):
        table = TableReader.from_lines(iter_question_lines(), path, 4, _is_analogy_header, allow_numeric=False)
        category_columns = find_columns_by_name(_CATEGORY_COLUMN, table.header)
        columns = _find_analogy_columns(table.header) or [
            column for column in _select_data_columns(table, 4) if column not in category_columns
        ]
        if len(columns) != 4:
            hint = _CATEGORY_HINT if len(columns) > 4 else ""
            raise ParseError(table.first_line_number, f"expected four words per line, got {len(columns)}{hint}")
        description = "four words and a category" if category_columns else "four words"
        for line_number, cells in table.iter_rows(columns + category_columns, description):
            analogies.setdefault("/".join(cells[4:]) or category_by_line[line_number], []).append(cells[:4])
    return analogies


def read_pairs(path: Path) -> RatedPairs:
    """Read two words and a rating per line. The rating may be in any column."""
    with translate_file_errors(path):
        table = TableReader.from_lines(iter(read_content_lines(path)), path, 3, _is_pair_header)
        rows = list(table.iter_rows(select_pair_columns(table, _PAIR_DESCRIPTION, _PAIR_HINT), _PAIR_DESCRIPTION))
        if not rows:
            raise InputError(f"{path} contains no line with {_PAIR_DESCRIPTION}.")
        rating_cells = [(line_number, cells[2]) for line_number, cells in rows]
        ratings = table.decimal_parser.parse_cells(rating_cells, _PAIR_DESCRIPTION)
    return [(cells[0], cells[1], rating) for (_, cells), rating in zip(rows, ratings, strict=True)]


def _find_analogy_columns(header: list[str]) -> list[int]:
    """Return the columns of the four words, or none unless each has a known name."""
    matches = [find_columns_by_name(pattern, header) for pattern in _ANALOGY_COLUMNS]
    return [columns[0] for columns in matches] if all(len(columns) == 1 for columns in matches) else []


def _is_analogy_header(cells: list[str]) -> bool:
    if _find_analogy_columns(cells):
        return True
    category_columns = find_columns_by_name(_CATEGORY_COLUMN, cells)
    excluded_columns = category_columns + find_columns_by_name(ROW_NUMBER_COLUMN_PATTERN, cells[:1])
    names = [cell.lower().replace(" ", "") for column, cell in enumerate(cells) if column not in excluded_columns]
    return bool(_ANALOGY_HEADER.fullmatch(" ".join(names).strip()) or (category_columns and names == _LETTER_HEADER))


def _is_pair_header(cells: list[str]) -> bool:
    return len(find_columns_by_name(_WORD_COLUMN, cells)) == 2


def select_pair_columns(table: TableReader, description: str, extra_columns_hint: str) -> list[int]:
    """Return the column indices of the two words or texts and the rating. The strings are for errors."""
    columns = _select_data_columns(table, 3)
    numeric_columns = [column for column in table.schema.numeric_columns if column in columns]
    if len(numeric_columns) > 1 and len(columns) > 3:
        rating_columns = find_columns_by_name(_RATING_COLUMN, table.header)
        if len(rating_columns) != 1:
            message = f"there are {len(numeric_columns)} numeric columns. Name the rating column `score`"
            raise ParseError(table.first_line_number, message)
        columns = [column for column in columns if column in rating_columns or column not in numeric_columns]
        numeric_columns = rating_columns

    rating_column = (numeric_columns or columns or [0])[-1]
    word_columns = [column for column in columns if column != rating_column]
    if len(word_columns) > 2:
        word_columns = find_columns_by_name(_WORD_COLUMN, table.header)
    has_extra_columns = len(columns) > 3
    if len(word_columns) != 2 or (has_extra_columns and not numeric_columns):
        hint = extra_columns_hint if has_extra_columns else ""
        raise table.make_parse_error(table.first_line_number, f"expected {description}{hint}")
    return [*word_columns, rating_column]


def _select_data_columns(table: TableReader, required_count: int) -> list[int]:
    """Return the indices of the non-empty columns, except a first column of row labels or row numbers."""
    columns = table.schema.non_empty_columns
    if table.has_index_column or (len(columns) > required_count and has_row_number_column(table.sample_rows)):
        return columns[1:]
    return columns
