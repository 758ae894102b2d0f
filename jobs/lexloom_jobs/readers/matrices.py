"""Reads dense matrices, and the word list of a count matrix."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.counts.matrix import Band
from lexloom.errors import InputError, ParseError
from lexloom.spaces.words import MAX_WORDS
from lexloom.tabular.number_parser import is_number
from lexloom.tabular.row_parser import iter_content_lines, split_line
from lexloom.tabular.schema_inference import has_row_number_column, is_word
from lexloom.tabular.table_reader import TableReader
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.corpus.line_reader import annotate_read_errors, read_lines
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.readers.numeric_parser import batch_lines, parse_numbers

# A word, optionally quoted, and optionally followed by empty cells or a count.
_WORD_LIST_ENTRY = re.compile(r'^(?:"(.+)"|(.+?))(?:[,;]+|[\s,;]+\d+)?$')


class _RowBatch(NamedTuple):
    line_numbers: list[int]
    labels: list[str]  # empty if the rows have none
    values: Array


def read_word_list(split: Split, tokenizer: Tokenizer) -> list[str]:
    """Read one word per line, normalized by `tokenizer`."""
    words: dict[str, None] = {}
    with annotate_read_errors(split):
        for line_number, line in enumerate(map(str.strip, read_lines(split, None)), 1):
            word = tokenizer.normalize(_WORD_LIST_ENTRY.sub(r"\1\2", line))
            if word in words:
                message = f"{word!r} is listed twice. If the entries differ in case, set tokenizer.lowercase to false"
                raise ParseError(line_number, message)
            if word:
                words[word] = None
            if len(words) > MAX_WORDS:
                raise ParseError(line_number, f"the list exceeds the limit of {MAX_WORDS:,} words")
    return list(words)


def read_count_matrix(split: Split, words: Sequence[str]) -> Iterator[Band]:
    """Stream the lower triangle of a dense symmetric matrix, which has one row for each of `words`."""
    location, word_count = split.file.location, len(words)
    start_row = 0
    row_labels: list[str] = []
    # Symmetry is tested without loading the matrix A, by comparing A @ x with x @ A for a random vector x.
    probe = np.random.default_rng(0).uniform(1, 2, word_count)
    right_product, left_product = np.zeros((2, word_count))
    with annotate_read_errors(split):
        table = _open_table(split)
        _check_labels(table.header[-word_count:], words, split)
        for line_numbers, labels, values in _iter_row_batches(table, word_count):
            stop_row = start_row + len(values)
            if stop_row > word_count:
                message = f"there are more rows than the {word_count:,} words. Remove any numeric header"
                raise ParseError(line_numbers[word_count - start_row], message)
            if values.min() < 0:
                raise ParseError(line_numbers[values.min(axis=1).argmin()], "a count is negative")
            right_product[start_row:stop_row] = values @ probe
            left_product += probe[start_row:stop_row] @ values
            rows, columns = np.nonzero(np.tril(values, start_row))
            row_offsets = compute_offsets(np.bincount(rows, minlength=len(values)))
            yield Band(start_row, row_offsets, columns.astype(np.uint32), values[rows, columns])
            start_row = stop_row
            row_labels += labels
    if start_row < word_count:
        raise InputError(f"{location} has {start_row:,} rows, but there are {word_count:,} words.")
    _check_labels(row_labels, words, split)
    asymmetric_rows = np.flatnonzero(~np.isclose(right_product, left_product, rtol=1e-5))
    if len(asymmetric_rows):
        raise InputError(f"{location} is not symmetric: row {asymmetric_rows[0] + 1} differs from its column.")


def read_matrix(split: Split) -> Array:
    """Read a dense float64 matrix, dropping any header and row labels."""
    with annotate_read_errors(split):
        table = _open_table(split)
        batches = [batch.values for batch in _iter_row_batches(table, None)]
        if not batches:
            raise ParseError(table.first_line_number, "expected numbers")
        if not table.header:
            _reject_index_values(table, first_row=batches[0][0])
    return np.concatenate(batches)


def _reject_index_values(table: TableReader, first_row: Array) -> None:
    """Raise ParseError if the first row or column of a table with no header looks like indices."""
    hint = "Remove it, or save the matrix as .npy"
    if len(first_row) > 2 and (first_row == np.arange(len(first_row))).all():
        raise ParseError(table.first_line_number, f"this row looks like pandas' header of column indices. {hint}")
    if table.first_line_number > 1 and len(table.sample_rows) > 2 and has_row_number_column(table.sample_rows):
        raise ParseError(table.first_line_number, f"the first column looks like row numbers. {hint}")


def _open_table(split: Split) -> TableReader:
    content_lines = iter_content_lines(read_lines(split, None), allow_hashtags=True)
    lines = ((line_number, line.removesuffix(";")) for line_number, line in content_lines)
    return TableReader.from_lines(lines, split.file.location, 2)


def _has_row_labels(table: TableReader, column_count: int | None) -> bool:
    if not table.schema.numeric_columns or table.schema.column_count == column_count:
        return False
    first_column = [cells[0] for cells in table.sample_rows]
    return 2 * sum(map(is_word, first_column)) > len(first_column) or not any(first_column) or table.has_index_column


def _iter_row_batches(table: TableReader, column_count: int | None) -> Iterator[_RowBatch]:
    """`column_count` is the expected number of values per row, or None to infer it."""
    has_labels = _has_row_labels(table, column_count)
    column_count = column_count or table.schema.column_count - has_labels
    for batch in batch_lines(table.lines):
        lines = [(line_number, _convert_to_tab_delimited(text, table.delimiter)) for line_number, text in batch]
        labels = []
        if has_labels:
            labels = [text.partition("\t")[0].strip() for _, text in lines]
            lines = [(line_number, text.partition("\t")[2]) for line_number, text in lines]
        normalized_lines = table.decimal_parser.normalize_decimal_separators(lines)
        try:
            values = parse_numbers(normalized_lines, "\t", column_count, np.float64)
        except ParseError as error:
            raw_text = dict(batch)[error.line]
            message = f"expected {column_count:,} finite numbers, got {raw_text[:40]!r}"
            raise table.make_parse_error(error.line, message) from None
        yield _RowBatch([line_number for line_number, _ in batch], labels, values)


def _convert_to_tab_delimited(line: str, delimiter: str) -> str:
    if delimiter == " ":
        line = " ".join(line.split())
    return ("\t".join(split_line(line, delimiter)) if '"' in line else line.replace(delimiter, "\t")).rstrip()


def _check_labels(labels: Sequence[str], words: Sequence[str], split: Split) -> None:
    """If most `labels` are in `words`, require the same order. Generic labels, such as V1 or 0, are ignored."""
    normalize = Tokenizer().normalize
    labels = list(map(normalize, labels))
    words = list(map(normalize, words))
    vocabulary = set(words)
    if 2 * sum(label in vocabulary and not is_number(label) for label in labels) > len(labels):
        for label, word in zip(labels, words, strict=False):
            if label != word:
                raise InputError(f"{split.file.location} has the label {label!r} where the word list has {word!r}.")
