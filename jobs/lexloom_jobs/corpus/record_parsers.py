"""Parses the formats that have fields into records, each with its line or row number."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pydantic_core import from_json

from lexloom.errors import Message, ParseError
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.csv_records import read_csv_records
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.fields import COMMON_TEXT_FIELDS, Record, Records, normalize_field_name
from lexloom_jobs.corpus.line_reader import (
    MAX_RECORD_CHARACTERS,
    MalformedRecordHandler,
    annotate_read_errors,
    is_text,
    make_encoding_error,
    make_too_long_error,
    read_raw_lines,
)
from lexloom_jobs.corpus.parquet_records import read_parquet_records
from lexloom_jobs.corpus.shards import Split

SAMPLE_RECORD_COUNT = 200
_ARRAY_ITEM_PREFIX = re.compile(r"\s*[\[,]\s*")
# The first two alternatives consume an escaped backslash and a complete surrogate pair.
_LONE_SURROGATE = re.compile(r"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE)


def read_records(
    split: Split,
    corpus: CorpusSettings,
    fields: Collection[str],
    on_malformed: MalformedRecordHandler,
    *,
    all_fields: bool = False,
    carried_fields: Collection[str] = (),
) -> Records:
    """Unless `all_fields` is set, only `fields` and `carried_fields` are guaranteed to be read.

    `fields` also identify a CSV file's header. If they are empty, none is known yet.
    """
    field_keys = set(map(normalize_field_name, fields or COMMON_TEXT_FIELDS))
    read_keys = field_keys | set(map(normalize_field_name, carried_fields))
    if split.file.format == "parquet":
        return read_parquet_records(split, read_keys, all_fields=all_fields)
    lines = read_raw_lines(split, corpus.encoding)
    if split.file.format == "csv":
        return read_csv_records(lines, corpus, field_keys, read_keys, on_malformed, is_inferring=not fields)
    return _read_json_records(lines, corpus.encoding, on_malformed, allow_array=split.start == 0)


def sample_records(
    file: CorpusFile,
    corpus: CorpusSettings,
    fields: Collection[str],
    on_malformed: MalformedRecordHandler,
    *,
    all_fields: bool = False,
) -> list[Record]:
    """Return the first records of `file`. The parameters are those of `read_records`."""
    split = Split.from_file(file)
    with annotate_read_errors(split):
        records = read_records(split, corpus, fields, on_malformed, all_fields=all_fields)
        return [record for _, record in islice(records, SAMPLE_RECORD_COUNT)]


def join_lines(lines: Iterable[str], subject: str, hint: Message) -> str:
    """Concatenate `lines`. `subject` and `hint` are for the error when they exceed MAX_RECORD_CHARACTERS."""
    buffer, character_count = [], 0
    for line in lines:
        buffer.append(line)
        character_count += len(line)
        if character_count > MAX_RECORD_CHARACTERS:
            raise make_too_long_error(1, subject, hint)
    return "".join(buffer)


def _read_json_records(
    lines: Iterator[str], encoding: str, on_malformed: MalformedRecordHandler, *, allow_array: bool
) -> Records:
    """Parse JSON Lines. With `allow_array`, the first non-blank line may start one array of all records instead."""
    for line_number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        if allow_array and line.lstrip().startswith("["):
            text = join_lines(chain([line], lines), "the array", "Save it as JSON Lines")
            # A syntax error is always fatal here, since the start of the next item is unknown.
            array = _parse_json(line_number, text, encoding)
            items: Iterable[tuple[Any, int]] = zip(array, _iter_item_line_numbers(text, line_number), strict=False)
        else:
            allow_array = False
            try:
                items = [(_parse_json(line_number, line.rstrip(), encoding), line_number)]
            except ParseError as error:
                on_malformed(error, line)
                continue
        for item, item_line_number in items:
            if isinstance(item, dict):
                yield item_line_number, item
            else:
                message = f"expected a JSON object, got {type(item).__name__}"
                on_malformed(ParseError(item_line_number, message), str(item))


def _iter_item_line_numbers(array_text: str, line_number: int) -> Iterator[int]:
    """Yield the line number at which each item starts, in a valid JSON array that starts at `line_number`."""
    decoder = json.JSONDecoder()
    item_start = item_stop = 0
    while prefix := _ARRAY_ITEM_PREFIX.match(array_text, item_stop):
        line_number += array_text.count("\n", item_start, prefix.end())
        yield line_number
        item_start = prefix.end()
        _, item_stop = decoder.raw_decode(array_text, item_start)


def _parse_json(line_number: int, text: str, encoding: str) -> Any:
    if not is_text(text):
        raise make_encoding_error(line_number, text, encoding)
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        # JSON allows a lone surrogate, as left by truncating UTF-16 text inside an emoji. UTF-8 cannot encode one.
        repaired_text = _LONE_SURROGATE.sub(lambda match: r"\ufffd" if match[1] else match[0], text)
        if repaired_text != text:
            return _parse_json(line_number, repaired_text, encoding)
        reason, _, position = str(error).rpartition(" at line ")
        line_offset = int(position.split()[0]) - 1 if reason else 0
        raise ParseError(line_number + line_offset, f"invalid JSON: {reason or error}") from error
