"""Maps Arrow types to PostgreSQL's, and encodes whole arrays in their binary wire formats."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import postgres
from psycopg.adapt import PyFormat, Transformer

from lexloom.arrays import Array, compute_offsets
from lexloom_registry.client.column_values import is_list_type

_EPOCH_DAYS = 10_957  # PostgreSQL counts from 2000-01-01
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400_000_000
_NUL_REPLACEMENT = "\ufffd"  # one character, so that offsets stay valid
_JSONB_VERSION = b"\1"
_EMPTY = pa.scalar(b"", pa.large_binary())
_NUMBER_TYPES = {
    pa.bool_(): ("boolean", "u1"),
    **dict.fromkeys((pa.int8(), pa.uint8(), pa.int16()), ("smallint", ">i2")),
    **dict.fromkeys((pa.uint16(), pa.int32()), ("integer", ">i4")),
    **dict.fromkeys((pa.uint32(), pa.int64()), ("bigint", ">i8")),
    **dict.fromkeys((pa.float16(), pa.float32()), ("real", ">f4")),
    pa.float64(): ("double precision", ">f8"),
}


@dataclass(frozen=True)
class ColumnType:
    name: str  # as `format_type` spells it
    encode: Callable[[pa.Array], pa.Array]  # to large_binary; the result for a null is arbitrary

    def encode_fields(self, values: pa.Array) -> list[pa.Array]:
        """Return the length of each value, which is -1 for a null, and its bytes."""
        payloads = self.encode(values)
        lengths = pc.binary_length(payloads)
        if (is_null := values.is_null()).true_count:
            payloads, lengths = pc.if_else(is_null, _EMPTY, payloads), pc.if_else(is_null, -1, lengths)
        return [_wrap_rows(lengths.to_numpy().astype(">i4")), payloads]


def join_bytes(*parts: pa.Array | bytes) -> pa.Array:
    """Concatenate `parts` for each row."""
    operands = (pa.scalar(part, pa.large_binary()) if isinstance(part, bytes) else part for part in parts)
    return pc.binary_join_element_wise(*operands, _EMPTY)


def get_vector_type(dim: int) -> ColumnType:
    def encode(vectors: pa.Array) -> pa.Array:
        words = np.empty((len(vectors), 1 + dim), ">u4")
        words[:, 0] = dim << 16  # two bytes of length, and two unused
        words[:, 1:] = vectors.flatten().to_numpy().view(np.uint32).reshape(-1, dim)
        return _wrap_rows(words)

    return ColumnType(f"vector({dim})", encode)


def get_postgres_type(data_type: pa.DataType) -> ColumnType:
    """Return jsonb for a type that has no closer equivalent, such as a struct, a map or a nested list."""
    types = pa.types
    if data_type in _NUMBER_TYPES:
        name, dtype = _NUMBER_TYPES[data_type]
        return ColumnType(name, lambda values: _wrap_rows(_convert_to_numpy(values).astype(dtype)))
    if data_type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return ColumnType("text", _encode_texts)
    if data_type in (pa.binary(), pa.large_binary(), pa.binary_view()) or types.is_fixed_size_binary(data_type):
        return ColumnType("bytea", lambda values: values.cast(pa.large_binary()))
    if data_type == pa.uuid():
        return ColumnType("uuid", lambda values: values.storage.cast(pa.large_binary()))
    if data_type == pa.uint64():
        return ColumnType("numeric(20,0)", _encode_decimals)
    if types.is_decimal(data_type):
        return ColumnType(f"numeric({data_type.precision},{data_type.scale})", _encode_decimals)
    if types.is_date(data_type):
        return ColumnType("date", _encode_dates)
    if types.is_timestamp(data_type):
        name = f"timestamp {'with' if data_type.tz else 'without'} time zone"
        return ColumnType(name, lambda values: _encode_microseconds(values, _EPOCH_MICROSECONDS))
    if types.is_time(data_type):
        return ColumnType("time without time zone", _encode_microseconds)
    if types.is_duration(data_type):  # followed by the days and the months
        return ColumnType("interval", lambda values: join_bytes(_encode_microseconds(values), bytes(8)))
    if types.is_dictionary(data_type):
        value_type = get_postgres_type(data_type.value_type)
        return ColumnType(value_type.name, lambda values: value_type.encode(values.dictionary_decode()))
    if isinstance(data_type, pa.JsonType):
        return ColumnType("jsonb", lambda values: _encode_json(values, json.loads))
    if is_list_type(data_type) and not types.is_nested(data_type.value_type):
        return _get_array_type(get_postgres_type(data_type.value_type))
    return ColumnType("jsonb", _encode_json)


def _get_array_type(element_type: ColumnType) -> ColumnType:
    element_oid = postgres.types[element_type.name.partition("(")[0]].oid

    def encode(lists: pa.Array) -> pa.Array:
        lengths = _convert_to_numpy(lists.value_lengths())
        headers = np.empty((len(lists), 5), ">i4")
        headers[:] = 1, 0, element_oid, 0, 1  # dimensions, flags, element type, length, lower bound
        headers[:, 3] = lengths
        elements = join_bytes(*element_type.encode_fields(lists.flatten()))
        bodies = pc.binary_join(pa.LargeListArray.from_arrays(compute_offsets(lengths), elements), _EMPTY)
        return join_bytes(_wrap_rows(headers), bodies)

    return ColumnType(f"{element_type.name}[]", encode)


def _wrap_rows(array: Array) -> pa.Array:
    """Return the bytes of each row of a contiguous array, without a copy."""
    offsets = np.arange(len(array) + 1, dtype=np.int64) * (array.itemsize * math.prod(array.shape[1:]))
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(array)]
    return pa.Array.from_buffers(pa.large_binary(), len(array), buffers)


def _convert_to_numpy(values: pa.Array) -> Array:
    """Nulls become zeros."""
    if values.null_count:
        values = values.fill_null(pa.scalar(0).cast(values.type))
    return values.to_numpy(zero_copy_only=False)


def _encode_texts(values: pa.Array) -> pa.Array:
    texts = values.cast(pa.large_string())
    if may_contain_nul(texts):
        texts = pc.replace_substring(texts, "\0", _NUL_REPLACEMENT)
    return texts.cast(pa.large_binary())


def may_contain_nul(texts: pa.Array) -> bool:
    """Scan the whole buffer, which is many times as fast as searching each value. A slice may share that buffer."""
    return not np.frombuffer(texts.buffers()[2] or b"", np.uint8).all()


def _encode_dates(values: pa.Array) -> pa.Array:
    days = _convert_to_numpy(values.cast(pa.date32(), safe=False).view(pa.int32()))
    return _wrap_rows((days - _EPOCH_DAYS).astype(">i4"))


def _encode_microseconds(values: pa.Array, epoch_microseconds: int = 0) -> pa.Array:
    ticks = _convert_to_numpy(values.view(pa.int64() if values.type.bit_width == 64 else pa.int32()))
    microseconds = ticks.astype(f"timedelta64[{values.type.unit}]").astype("timedelta64[us]").view(np.int64)
    return _wrap_rows((microseconds - epoch_microseconds).astype(">i8"))


def _encode_decimals(values: pa.Array) -> pa.Array:
    dumper = Transformer().get_dumper(Decimal(), PyFormat.BINARY)
    return pa.array((dumper.dump(Decimal(value or 0)) for value in values.to_pylist()), pa.large_binary())


def _encode_json(values: pa.Array, parse: Callable[[Any], Any] = lambda value: value) -> pa.Array:
    documents = (None if value is None else _convert_to_jsonb(parse(value)) for value in values.to_pylist())
    return pa.array((_JSONB_VERSION + json.dumps(document).encode() for document in documents), pa.large_binary())


def _convert_to_jsonb(value: Any) -> Any:
    """Spell the values that JSON lacks as strings, as PostgreSQL's `to_jsonb` does."""
    match value:
        case dict():
            return {_convert_to_jsonb(key): _convert_to_jsonb(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_convert_to_jsonb, value))
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case None | int() | float():
            return value
        case bytes():
            return f"\\x{value.hex()}"
        case date() | time():
            return value.isoformat()
        case _:
            return str(value).replace("\0", _NUL_REPLACEMENT)
