"""The correspondence between the Arrow types of columns and Python's values."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa

_PYTHON_TYPES = [
    (pa.types.is_string, str),
    (pa.types.is_large_string, str),
    (pa.types.is_boolean, bool),
    (pa.types.is_integer, int),
    (pa.types.is_floating, float),
    (pa.types.is_decimal, Decimal),
    (pa.types.is_timestamp, datetime),
    (pa.types.is_date, date),
    (pa.types.is_time, time),
    (pa.types.is_duration, timedelta),
    (pa.types.is_binary, bytes),
    (pa.types.is_large_binary, bytes),
    (pa.types.is_fixed_size_binary, bytes),
]


def is_list_type(data_type: pa.DataType) -> bool:
    return pa.types.is_list(data_type) or pa.types.is_large_list(data_type) or pa.types.is_fixed_size_list(data_type)


def get_value_type(column_type: pa.DataType) -> pa.DataType:
    """Return the type of a column's values after `convert_for_python`, or of their items if they are lists."""
    while is_list_type(column_type):
        column_type = column_type.value_type
    return _get_converted_type(column_type)


def get_python_type(value_type: pa.DataType) -> type | None:
    """Return the Python type of a scalar Arrow type, or None for any other."""
    return next((python_type for has_type, python_type in _PYTHON_TYPES if has_type(value_type)), None)


def convert_for_python(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Decode dictionaries, and truncate nanoseconds to microseconds, since Python's types hold none."""
    converted_type = _get_converted_type(array.type)
    return array if converted_type == array.type else array.cast(converted_type, safe=False)


def _get_converted_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(data_type):
        return _get_converted_type(data_type.value_type)
    if is_list_type(data_type):
        item_type = _get_converted_type(data_type.value_type)
        return data_type if item_type == data_type.value_type else pa.large_list(item_type)
    if pa.types.is_struct(data_type):
        return pa.struct(field.with_type(_get_converted_type(field.type)) for field in data_type)
    if pa.types.is_map(data_type):
        return pa.map_(_get_converted_type(data_type.key_type), _get_converted_type(data_type.item_type))
    if pa.types.is_timestamp(data_type) and data_type.unit == "ns":
        return pa.timestamp("us", data_type.tz)
    replacements = {
        pa.time64("ns"): pa.time64("us"),
        pa.duration("ns"): pa.duration("us"),
        pa.float16(): pa.float32(),
        pa.string_view(): pa.large_string(),
        pa.binary_view(): pa.large_binary(),
    }
    return next((new_type for old_type, new_type in replacements.items() if old_type == data_type), data_type)
