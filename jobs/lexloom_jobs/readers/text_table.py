"""Reads a small table of ids, texts and numbers: delimited text with an optional header, JSON or Parquet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain

from lexloom.errors import InputError, ParseError
from lexloom.tabular.header_detection import MAX_HEADER_SEARCH_LINES
from lexloom.tabular.number_parser import DecimalParser
from lexloom.tabular.row_parser import NumberedRow, iter_content_lines, split_rows
from lexloom.tabular.table_reader import TableReader, find_columns_by_name
from lexloom.tabular.text_tables import detect_delimiter
from lexloom.text.files import MAX_TEXT_FILE_BYTES
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.fields import MISSING, FieldError, Record, convert_to_string, get_field, iter_leaves
from lexloom_jobs.corpus.line_reader import annotate_read_errors, raise_malformed, read_lines
from lexloom_jobs.corpus.record_parsers import read_records
from lexloom_jobs.corpus.shards import Split

ColumnNames = Mapping[str, Sequence[str]]
"""For each role of a column, regular expressions for its name in lowercase letters and digits, best first."""

_JSON_START = re.compile(r'^\s*(\[\s*)?\{\s*"', re.MULTILINE)  # on any line: JSON below a comment is no table
_SAMPLE_LINES = 100


@dataclass(frozen=True)
class TextTable:
    header: list[str]  # empty if the table has none
    columns: list[int]  # those that hold data: not empty in most rows, and not row labels
    first_line_number: int
    source: TableReader | list[tuple[int, Record]]

    def find_named_columns(self, names: ColumnNames) -> dict[str, int]:
        """Return the column of each role that the header names."""
        columns: dict[str, int] = {}
        for role, patterns in names.items():
            for pattern in patterns:
                matches = find_columns_by_name(re.compile(pattern), self.header)
                matches = [column for column in matches if column not in columns.values()]
                if len(matches) > 1:
                    first, second = (self.header[column] for column in matches[:2])
                    raise ParseError(self.first_line_number, f"both {first!r} and {second!r} may be the {role} column")
                if matches:
                    columns[role] = matches[0]
                    break
        return columns

    def select_columns(self, names: ColumnNames, hint: str) -> list[int]:
        """Return a column for each role: by name, or else by position if exactly enough columns remain."""
        columns = self.find_named_columns(names)
        unnamed_roles = [role for role in names if role not in columns]
        remaining_columns = [column for column in self.columns if column not in columns.values()]
        if unnamed_roles and len(remaining_columns) != len(unnamed_roles):
            actual = ", ".join(repr(name[:40]) for name in self.header[:20]) or f"{len(self.columns)} with no header"
            message = f"expected the columns {', '.join(names)}, got {actual}. {hint}"
            raise ParseError(self.first_line_number, message)
        columns |= zip(unnamed_roles, remaining_columns, strict=False)
        return [columns[role] for role in names]

    def read_rows(self, columns: Sequence[int], description: str) -> list[NumberedRow]:
        """Return the cells of `columns`, none of them empty. `description` says in an error what was expected."""
        if isinstance(self.source, TableReader):
            rows = list(self.source.iter_rows(columns, description))
        else:
            names = [self.header[column] for column in columns]
            rows = [(line, _get_cells(line, record, names, description)) for line, record in self.source]
        if not rows:
            raise ParseError(self.first_line_number, f"expected rows with {description}, got only a header")
        return rows

    def parse_numbers(self, rows: Sequence[NumberedRow], index: int, description: str) -> list[float]:
        parser = self.source.decimal_parser if isinstance(self.source, TableReader) else DecimalParser(",")
        return parser.parse_cells([(line_number, cells[index]) for line_number, cells in rows], description)


@contextmanager
def open_text_table(file: CorpusFile, names: ColumnNames, min_columns: int) -> Iterator[TextTable]:
    """Yield the table, whose header is recognized by `names`. A ParseError in the block becomes an InputError."""
    is_parquet = file.location.name.lower().endswith((".parquet", ".pq"))
    split = Split.from_file(replace(file, format="parquet") if is_parquet else file)
    with annotate_read_errors(split):
        lines = [] if is_parquet else _read_limited_lines(split)
        if is_parquet or _JSON_START.search("".join(lines[:MAX_HEADER_SEARCH_LINES])):
            yield _read_record_table(split if is_parquet else Split.from_file(replace(file, format="jsonl")))
        else:
            yield _read_delimited_table(lines, file, names, min_columns)


def _read_limited_lines(split: Split) -> list[str]:
    lines, character_count = [], 0
    for line in read_lines(split, None):
        character_count += len(line)
        if character_count > MAX_TEXT_FILE_BYTES:
            message = f"{split.file.location} has over {MAX_TEXT_FILE_BYTES:,} characters, the limit for an evaluation."
            raise InputError(message, path=split.file.location)
        lines.append(line)
    return lines


def _read_record_table(split: Split) -> TextTable:
    corpus = CorpusSettings(path=str(split.file.location))
    records = list(read_records(split, corpus, (), raise_malformed, all_fields=True))
    header = list(dict.fromkeys(name for _, record in records for name, _ in iter_leaves(record)))
    # The keys of a JSON object have no order, so only names can identify the columns.
    return TextTable(header, [], records[0][0] if records else 1, records)


def _get_cells(line_number: int, record: Record, names: Sequence[str], description: str) -> list[str]:
    try:
        values = {name: get_field(record, name) for name in names}
        cells = [convert_to_string(None if value is MISSING else value, name) for name, value in values.items()]
    except FieldError as error:
        raise ParseError(line_number, t"{error}") from error
    cells = list(map(str.strip, cells))
    if not all(cells):
        raise ParseError(line_number, f"expected {description}, but {names[cells.index('')]!r} is empty or missing")
    return cells


def _read_delimited_table(lines: list[str], file: CorpusFile, names: ColumnNames, min_columns: int) -> TextTable:
    name_pattern = re.compile("|".join(chain.from_iterable(names.values())))
    content_lines = iter_content_lines(_normalize_quoting(lines), allow_hashtags=True)
    first_line = next(content_lines, None)
    if not first_line:
        raise InputError(f"{file.location} is empty.", path=file.location)
    reader = TableReader.from_lines(
        chain([first_line], content_lines),
        file.location,
        min_columns,
        lambda cells: len(find_columns_by_name(name_pattern, cells)) >= 2,
    )
    columns = reader.schema.non_empty_columns
    has_row_labels = reader.has_index_column and len(columns) > min_columns
    return TextTable(reader.header, columns[has_row_labels:], reader.first_line_number, reader)


def _normalize_quoting(lines: list[str]) -> Iterator[str]:
    """Yield each row as one validly quoted line, which `TableReader` requires. Empty lines preserve the numbering."""
    if not any('"' in line for line in lines):
        yield from lines
        return
    delimiter, _ = detect_delimiter(lines[:_SAMPLE_LINES])
    rows = list(split_rows(enumerate(lines, 1), delimiter))
    # Many TSV files use no quoting. An unbalanced quote then merges the following rows into one cell.
    if delimiter == "\t" and any(not isinstance(row, list) or "\t" in "".join(row) for _, row, _ in rows):
        for line in lines:
            cells = line.rstrip("\n").split("\t")
            yield "\t".join('"{}"'.format(cell.replace('"', '""')) if '"' in cell else cell for cell in cells)
        return
    for line_number, row, text in rows:
        line_break_count = text.count("\n", 0, -1)
        if line_break_count and not isinstance(row, list):
            raise ParseError(line_number, f"invalid CSV: {row}. A quote may not be closed")
        yield text.replace("\n", " ")
        yield from [""] * line_break_count
