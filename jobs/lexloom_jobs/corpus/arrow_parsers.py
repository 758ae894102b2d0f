"""Parses regular text, JSON Lines and Parquet in Arrow, with no Python object for each record.

A parser raises ValueError at anything that the record parsers might treat differently, such as a missing field.
"""

import codecs
import io
import json
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.columns import FIELD_PREFIX
from lexloom_jobs.corpus.line_reader import MAX_RECORD_CHARACTERS, open_byte_stream
from lexloom_jobs.corpus.shards import Split, compute_row_group_starts

DOCUMENT_SCHEMA = pa.schema({"id": pa.string(), "text": pa.large_string()})  # a missing id is null
BATCH_BYTES = 1 << 22
MIN_SPLIT_BYTES = 1 << 16  # Arrow's overhead for each call exceeds its gain on less
_MIN_PARQUET_BATCH_ROWS, _MAX_PARQUET_BATCH_ROWS = 64, 1 << 14
_STRING_TYPES = pa.string(), pa.large_string(), pa.string_view()
_JSON_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def can_parse(split: Split, corpus: CorpusSettings) -> bool:
    file_format = split.file.format
    has_line_records = file_format == "jsonl" or (file_format, corpus.unit) == ("text", "line")
    is_utf8 = codecs.lookup(corpus.encoding).name.startswith("utf-8")
    return split.text_bytes >= MIN_SPLIT_BYTES and (file_format == "parquet" or (has_line_records and is_utf8))


def parse_split(split: Split, corpus: CorpusSettings, carried_fields: Sequence[str] = ()) -> Iterator[pa.Table]:
    """Yield tables of DOCUMENT_SCHEMA and the carried fields, with a row for each record, blank or not."""
    if split.file.format == "text":
        for _, lines in _read_line_blocks(split):
            yield pa.table([pa.nulls(len(lines), pa.string()), pc.utf8_trim_whitespace(lines)], schema=DOCUMENT_SCHEMA)
        return
    read_records = _read_parquet if split.file.format == "parquet" else _read_json_lines
    for records in read_records(split, corpus, carried_fields):
        records.validate(full=True)  # neither of Arrow's readers checks that its strings are UTF-8
        documents = _map_fields(records, corpus)
        for name in carried_fields:
            documents = documents.append_column(FIELD_PREFIX + name, records[name])
        yield documents


def is_blank(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts))


def _read_line_blocks(split: Split) -> Iterator[tuple[bytes, pa.Array]]:
    """Yield blocks of complete lines: their bytes, and the lines with their line breaks."""
    with split.file.location.open() as file:
        stream = io.BufferedReader(open_byte_stream(file, split))
        is_first_block = True
        while block := stream.read(BATCH_BYTES) + stream.readline(MAX_RECORD_CHARACTERS + 1):
            if is_first_block:
                block, is_first_block = block.removeprefix(codecs.BOM_UTF8), False
            line_ends = np.flatnonzero(np.frombuffer(block, np.uint8)[:-1] == ord("\n")) + 1
            offsets = np.concatenate([[0], line_ends, [len(block)]])
            lines = pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(block))
            lines.validate(full=True)
            has_bare_return = b"\r" in block and block.count(b"\r") != block.count(b"\r\n")
            has_byte_order_mark = pc.any(pc.starts_with(lines, "\ufeff")).as_py()
            if has_bare_return or has_byte_order_mark or b"\0" in block:
                raise ValueError("The block has a control character.")
            if np.diff(offsets).max() > MAX_RECORD_CHARACTERS:
                raise ValueError("A line may be too long.")
            yield block, lines


def _read_json_lines(split: Split, corpus: CorpusSettings, carried_fields: Sequence[str]) -> Iterator[pa.Table]:
    import pyarrow.json

    for block, raw_lines in _read_line_blocks(split):
        lines = pc.ascii_trim(raw_lines, " \t\r\n")
        object_count = pc.sum(pc.and_(pc.starts_with(lines, "{"), pc.ends_with(lines, "}"))).as_py()
        is_content = pc.greater(pc.binary_length(lines), 0)
        if object_count != pc.sum(is_content).as_py():  # Arrow ignores line breaks
            raise ValueError("A line is not an object.")
        if not object_count:
            continue
        types = dict.fromkeys(corpus.text_fields, pa.large_string())
        first_record = json.loads(lines[pc.index(is_content, True).as_py()].as_py())
        if corpus.id_field:
            types.setdefault(
                corpus.id_field, pa.int64() if type(first_record.get(corpus.id_field)) is int else pa.string()
            )
        for name in carried_fields:
            types.setdefault(name, _JSON_TYPES.get(type(first_record.get(name)), pa.string()))
        records = pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block)),
            pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
        )
        if len(records) != object_count or any(column.null_count for column in records.columns):
            raise ValueError("A line has several objects, or lacks a field under its exact name.")
        yield records


def _read_parquet(split: Split, corpus: CorpusSettings, carried_fields: Sequence[str]) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    names = list(dict.fromkeys(filter(None, [*corpus.text_fields, corpus.id_field])))
    with split.file.location.open() as file:
        parquet_file = pq.ParquetFile(file)
        schema, metadata = parquet_file.schema_arrow, parquet_file.metadata
        for name in names:
            data_type = schema.field(name).type if schema.names.count(name) == 1 else pa.null()
            if not (data_type in _STRING_TYPES or pa.types.is_integer(data_type)):
                raise ValueError(f"No column of strings or integers is named {name!r}.")
        if any(schema.names.count(name) != 1 for name in carried_fields):
            raise ValueError("A carried field is not a column under its exact name.")
        names = list(dict.fromkeys([*names, *carried_fields]))
        for group_index, (_, offset) in enumerate(compute_row_group_starts(metadata, split.file.stat.size)):
            if split.start <= offset < split.stop:
                group = metadata.row_group(group_index)
                row_count = BATCH_BYTES * group.num_rows // max(1, group.total_byte_size)
                row_count = min(max(row_count, _MIN_PARQUET_BATCH_ROWS), _MAX_PARQUET_BATCH_ROWS)
                for batch in parquet_file.iter_batches(row_count, [group_index], names, use_threads=False):
                    yield pa.Table.from_batches([batch])


def _map_fields(records: pa.Table, corpus: CorpusSettings) -> pa.Table:
    texts = reduce(_join_texts, (records[name].cast(pa.large_string()).fill_null("") for name in corpus.text_fields))
    ids = pa.nulls(len(records), pa.string())
    if corpus.id_field:
        provided_ids = records[corpus.id_field].cast(pa.string())
        ids = pc.if_else(pc.equal(provided_ids, ""), ids, provided_ids)
    return pa.table([ids, texts], schema=DOCUMENT_SCHEMA)


def _join_texts(left: pa.ChunkedArray, right: pa.ChunkedArray) -> pa.ChunkedArray:
    joined = pc.binary_join_element_wise(left, right, pa.scalar("\n", pa.large_string()))
    return pc.if_else(is_blank(left), right, pc.if_else(is_blank(right), left, joined))
