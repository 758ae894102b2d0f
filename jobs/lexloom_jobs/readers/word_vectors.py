"""Reads word vectors in the text formats of GloVe, word2vec and fastText, and in word2vec's binary format."""

import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, compress, islice
from typing import NamedTuple

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError, ParseError
from lexloom.spaces.words import MAX_DIM, MAX_WORDS
from lexloom.tabular.row_parser import NumberedLine
from lexloom_jobs.corpus.line_reader import (
    annotate_read_errors,
    is_text,
    make_encoding_error,
    open_byte_stream,
    read_raw_lines,
)
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.readers.numeric_parser import batch_lines, parse_numbers

_WORD2VEC_HEADER = re.compile(r"(\d+)\s+(\d+)")
_BINARY_START = re.compile(rb"(\d{1,18}) (\d{1,18})\s*\n([^ ]* )")  # the header and the first word
_TEXT_NUMBER = re.compile(rb"[ \t][-+]?(?:\.?\d[-+.,\de]*|nan|inf)(?!\S)", re.IGNORECASE)
_NON_TEXT_BYTE = re.compile(rb"[^\s -~]")
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_BLOCK_BYTES = 1 << 17
_SAMPLE_LINES = 5
_MAX_WORD_BYTES = 1024
_NUMBER_OR_EMPTY = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?|")
_DECIMAL_NUMBER = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?")
_MIN_TRUNCATED_WORD_BYTES = 48  # word2vec cuts a word at a byte limit, 98 by default, even inside a character
_ENCODING_SETTING = "the space's `encoding`"

log = logging.getLogger(__name__)


class _Rows(NamedTuple):
    words: list[str]  # an undecodable byte is a lone surrogate
    vectors: Array
    line_numbers: Sequence[int]


def read_vectors(split: Split, encoding: str, max_words: int | None) -> tuple[list[str], Array]:
    """Return the words of the first `max_words` rows, or of all, and their float32 vectors (word count, dim).

    A row with a blank or undecodable word, or with a value that is not finite, is skipped and counted in a warning.
    """
    with annotate_read_errors(split):
        if shape := _detect_binary_shape(split):
            rows = _read_binary_rows(split, encoding, max_words, *shape)
        else:
            rows = _read_text_rows(split, encoding, max_words)
        _check_encoding(rows, encoding)
        return _drop_unusable_rows(rows, split)


def _iter_blocks(split: Split) -> Iterator[bytes]:
    with split.file.location.open() as file:
        yield from iter(partial(open_byte_stream(file, split).read, _BLOCK_BYTES), b"")


def _detect_binary_shape(split: Split) -> tuple[int, int] | None:
    """Return the word count and dim of a binary file. Its header is that of a text file, so the first rows decide."""
    sample = next(_iter_blocks(split), b"")
    if sample.startswith(_FASTTEXT_MAGIC):
        raise InputError(f"{split.file.location} is a fastText model. Set `path` to the .vec file of its vectors.")
    if not (start := _BINARY_START.match(sample)):
        return None
    word_count, dim = int(start[1]), int(start[2])
    lines = sample[start.start(3) :].split(b"\n")[:_SAMPLE_LINES]
    has_text_row = any(len(_TEXT_NUMBER.findall(line)) >= dim for line in lines)
    return None if has_text_row or not _NON_TEXT_BYTE.search(sample[start.end() :][: 4 * dim]) else (word_count, dim)


def _read_binary_rows(split: Split, encoding: str, max_words: int | None, word_count: int, dim: int) -> _Rows:
    from gensim.models import KeyedVectors

    _check_shape(split, 1, max_words or word_count, dim)
    max_bytes = (max_words or word_count) * (4 * dim + _MAX_WORD_BYTES)
    with tempfile.NamedTemporaryFile(suffix=".bin") as copy:  # gensim takes a path, but no stream
        copy.writelines(islice(_iter_blocks(split), max_bytes // _BLOCK_BYTES + 2))
        copy.flush()
        try:
            model = KeyedVectors.load_word2vec_format(
                copy.name, binary=True, encoding=encoding, unicode_errors="surrogateescape", limit=max_words
            )
        except EOFError as error:
            message = f"the header declares {word_count:,} binary vectors of {dim:,} float32, but the file ends earlier"
            raise ParseError(1, message) from error
    words = list(model.key_to_index)  # without duplicates, which leave unused rows at the end
    return _Rows(words, model.vectors[: len(words)], range(2, len(words) + 2))


def _read_text_rows(split: Split, encoding: str, max_words: int | None) -> _Rows:
    lines = _iter_non_empty_lines(split, encoding)
    line_number, first_line = next(lines, (1, ""))
    if header := _WORD2VEC_HEADER.fullmatch(first_line.strip()):
        declared_count, dim = int(header[1]), int(header[2])
    else:
        cells = re.findall(r"[^ \t]+", first_line)  # other whitespace, such as U+00A0, belongs to the word
        has_blank_word = first_line.startswith((" ", "\t")) and _DECIMAL_NUMBER.fullmatch(cells[0])
        declared_count, dim = None, len(cells) - (not has_blank_word)
        _check_text(line_number, cells[-1] if cells else "", encoding)
        if cells != ["word", *map(str, range(dim))]:  # pandas' header
            lines = chain([(line_number, first_line)], lines)
    _check_shape(split, line_number, max_words or declared_count or 0, dim)

    line_numbers: list[int] = []
    words, vector_batches = [], [np.empty((0, dim), np.float32)]
    for batch in batch_lines(islice(lines, max_words or MAX_WORDS + 1)):
        rows = _parse_batch(batch, dim, encoding)
        words += rows.words
        line_numbers += rows.line_numbers
        vector_batches.append(rows.vectors)
    _check_shape(split, line_number, len(words), dim)
    if not declared_count and all(map(_DECIMAL_NUMBER.fullmatch, words)):
        raise ParseError(1, "expected a word before each vector")
    if declared_count is not None:
        has_undeclared_row = len(words) == declared_count + 1 and words[-1] == "<unk>"  # as GloVe writes it
        if len(words) != min(declared_count, max_words or declared_count) and not has_undeclared_row:
            raise ParseError(1, f"the header declares {declared_count:,} words, but the file contains {len(words):,}")
    return _Rows(words, np.concatenate(vector_batches), line_numbers)


def _check_shape(split: Split, line_number: int, word_count: int, dim: int) -> None:
    if not 1 <= dim <= MAX_DIM:
        raise ParseError(line_number, f"expected a word and from 1 to {MAX_DIM} numbers")
    if word_count > MAX_WORDS:
        raise InputError(
            f"{split.file.location} contains more than {MAX_WORDS:,} words. Set `words` to read only the first ones."
        )


def _check_text(line_number: int, text: str, encoding: str) -> None:
    if not is_text(text):
        raise make_encoding_error(line_number, text, encoding, _ENCODING_SETTING)


def _iter_non_empty_lines(split: Split, encoding: str) -> Iterator[NumberedLine]:
    for line_number, line in enumerate(read_raw_lines(split, encoding), 1):
        if text := line.rstrip(" \t\n"):
            yield line_number, text


def _parse_batch(lines: list[NumberedLine], dim: int, encoding: str) -> _Rows:
    words, vector_lines = [], []
    for line_number, line in lines:
        text = line.replace("\t", " ")
        word_token_count = max(1, text.count(" ") - dim + 1)
        *word_tokens, vector_text = text.split(" ", word_token_count)
        _check_text(line_number, vector_text, encoding)
        # Some of GloVe's words contain spaces. A number after the first token indicates too long a vector instead.
        if not word_tokens or (any(word_tokens) and any(map(_NUMBER_OR_EMPTY.fullmatch, word_tokens[1:]))):
            raise ParseError(line_number, f"expected a word and {dim} numbers, separated by single spaces")
        words.append(" ".join(word_tokens))
        vector_lines.append((line_number, vector_text))
    vectors = parse_numbers(vector_lines, " ", dim, np.float32, allow_non_finite=True)
    return _Rows(words, vectors, [line_number for line_number, _ in lines])


def _check_encoding(rows: _Rows, encoding: str) -> None:
    """Reject a file in which most non-ASCII words are undecodable, apart from those that may have been truncated."""
    indices = [index for index, word in enumerate(rows.words) if not word.isascii()]
    valid_count = sum(is_text(rows.words[index]) for index in indices)
    invalid_indices = [
        index
        for index in indices
        if not is_text(word := rows.words[index]) and len(word.encode(errors="replace")) < _MIN_TRUNCATED_WORD_BYTES
    ]
    if len(invalid_indices) > valid_count:
        _check_text(rows.line_numbers[invalid_indices[0]], rows.words[invalid_indices[0]], encoding)


def _drop_unusable_rows(rows: _Rows, split: Split) -> tuple[list[str], Array]:
    masks_by_reason = {
        "a blank word": np.array([not word.strip(" \t\r\n") for word in rows.words], bool),
        "an undecodable word": ~np.fromiter(map(is_text, rows.words), bool),
        "a value that is not finite": ~np.isfinite(rows.vectors).all(axis=1),
    }
    is_usable = np.ones(len(rows.words), bool)
    for reason, mask in masks_by_reason.items():
        if len(indices := np.flatnonzero(mask & is_usable)):
            message = "Skipped %d of the %d rows of %s for %s, first on line %d."
            log.warning(message, len(indices), len(mask), split.file.location, reason, rows.line_numbers[indices[0]])
            is_usable[indices] = False
    if not is_usable.any():
        raise ParseError(1, "expected at least one row with a word and finite numbers")
    if is_usable.all():
        return rows.words, rows.vectors
    return list(compress(rows.words, is_usable)), rows.vectors[is_usable]
