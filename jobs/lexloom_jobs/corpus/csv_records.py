"""Parses CSV and TSV files into records."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice

from lexloom.errors import ParseError, Setting
from lexloom.tabular.header_detection import MAX_HEADER_SEARCH_LINES, NO_DELIMITER, find_header_by_names
from lexloom.tabular.row_parser import NULL_VALUES, NumberedLine, is_quoted, split_line, split_rows
from lexloom.tabular.text_tables import detect_delimiter, is_header_row, parse_sample
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.fields import COMMON_TEXT_FIELDS, Record, Records, normalize_field_name
from lexloom_jobs.corpus.line_reader import MalformedRecordHandler, is_text, make_encoding_error

_TEXT_NULL_VALUES = NULL_VALUES | {"NA", "N/A", "null", "nan"}  # valid as a label or an id, but not as a document
_SAMPLE_LINES = 100
_EXCEL_DELIMITER_HINT = re.compile(r'"?sep=."?\n')
_DISABLE_HEADER = Setting("set corpus.header: false", "pass --no-header (header: false in a pipeline file)")
_ENABLE_HEADER = Setting("set corpus.header: true", "pass --header")
_DISABLE_QUOTING = Setting("corpus.quoting to false", "--no-quoting")
NO_HEADER_HINT = t"If the file has no header, {_DISABLE_HEADER}"


def read_csv_records(
    lines: Iterator[str],
    corpus: CorpusSettings,
    field_keys: Collection[str],
    read_keys: Collection[str],
    on_malformed: MalformedRecordHandler,
    *,
    is_inferring: bool,
) -> Records:
    """`field_keys` identify the header among the first lines. With `is_inferring`, they are only likely names.

    Each of `read_keys` may name only one column.
    """
    sample = list(islice(lines, _SAMPLE_LINES))
    if corpus.header is False:
        start_index = int(bool(sample and _EXCEL_DELIMITER_HINT.fullmatch(sample[0])))
        delimiter, column_count = detect_delimiter(sample[start_index:])
    else:
        start_index, delimiter = _find_header(sample, field_keys)
        # A field that the user names confirms the header, unless it is a column number, which a record may contain.
        if corpus.header is None and (is_inferring or any(map(str.isdigit, corpus.text_fields))):
            _verify_header(parse_sample(sample[start_index:], delimiter), start_index + 1)

    numbered_lines = enumerate(chain(sample[start_index:], lines), start_index + 1)
    rows = _iter_valid_rows(numbered_lines, delimiter, corpus, on_malformed)
    if corpus.header is False:
        header = [str(column_number) for column_number in range(1, column_count + 1)]
    else:
        header = _read_header(rows, start_index + 1, read_keys)
        column_count = max((index + 1 for index, name in enumerate(header) if name), default=0)
    column_count_source = "most rows" if corpus.header is False else "the header"
    detects_repeated_header = corpus.header is not False and column_count > 1
    text_keys = set(map(normalize_field_name, corpus.text_fields))
    column_nulls = [_TEXT_NULL_VALUES if normalize_field_name(name) in text_keys else NULL_VALUES for name in header]

    for line_number, row, text in rows:
        if not "".join(row).strip() or (detects_repeated_header and row == header):  # as in concatenated files
            continue
        if detects_repeated_header and row[0] in header and sorted(row) == sorted(header):
            raise ParseError(line_number, "the header is repeated with a different column order. Use two files")
        # Many TSV files use no quoting. An unbalanced quote then merges the following rows into one cell.
        if corpus.quoting is None and delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in row):
            raise ParseError(
                line_number,
                t"a quoted cell appears to contain several rows. "
                t"Set {_DISABLE_QUOTING} if quotes are plain text here, or else to true",
            )
        if column_count <= len(row) <= len(header) and not any(row[column_count:]):
            record: Record = {}
            for column, cell in enumerate(row):
                is_null = cell in column_nulls[column] and (
                    corpus.quoting is False or not is_quoted(cell, column, text, delimiter)
                )
                record[header[column]] = None if is_null else cell
            yield line_number, record
        else:
            message = f"expected {column_count} fields as in {column_count_source}, got {len(row)}"
            on_malformed(ParseError(line_number, message), text)


def _read_header(
    rows: Iterator[tuple[int, list[str], str]], expected_line_number: int, field_keys: Collection[str]
) -> list[str]:
    line_number, header, _ = next(rows, (0, [], ""))
    if line_number > expected_line_number:
        raise ParseError(expected_line_number, "the header is malformed")
    for name in header:
        if normalize_field_name(name) in field_keys and header.count(name) > 1:
            raise ParseError(line_number, f"two columns are named {name!r}")
    return header


def _find_header(sample: list[str], field_keys: Collection[str]) -> tuple[int, str]:
    """Return the index of the header's line, and the delimiter."""
    top_lines = sample[:MAX_HEADER_SEARCH_LINES]
    header = find_header_by_names(
        top_lines, lambda cells: any(normalize_field_name(cell) in field_keys for cell in cells)
    )
    if header.has_known_names:
        return header.line_index, header.delimiter
    delimiter, _ = detect_delimiter(sample)
    first_column = 0 if delimiter == NO_DELIMITER else 1  # a title has only a first cell
    for index, line in enumerate(top_lines):
        if any(split_line(line, delimiter)[first_column:]):
            return index, delimiter
    return 0, delimiter


def _verify_header(rows: list[list[str]], line_number: int) -> None:
    if not rows:
        return
    has_common_name = any(normalize_field_name(cell) in (*COMMON_TEXT_FIELDS, "id") for cell in rows[0])
    if not is_header_row(rows[0], rows[1:], has_common_name=has_common_name):
        cells = ", ".join(repr(cell[:40]) for cell in rows[0][:10])
        raise ParseError(
            line_number, t"{cells} may be a record or a header. {NO_HEADER_HINT}. Otherwise {_ENABLE_HEADER}"
        )


def _iter_valid_rows(
    lines: Iterable[NumberedLine], delimiter: str, corpus: CorpusSettings, on_malformed: MalformedRecordHandler
) -> Iterator[tuple[int, list[str], str]]:
    for line_number, row, text in split_rows(lines, delimiter, quoting=corpus.quoting is not False):
        if not isinstance(row, list):
            error = ParseError(
                line_number, t"invalid CSV: {row}. If quotes are plain text here, set {_DISABLE_QUOTING}"
            )
            # After a quote that is not closed on its line, the start of the next row is unknown.
            if "\n" in text[:-1] or text.count('"') % 2:
                raise error
            on_malformed(error, text)
        elif is_text(text):
            yield line_number, row, text
        else:
            on_malformed(make_encoding_error(line_number, text, corpus.encoding), text)
