"""Carries fields through as typed Arrow columns, and finds the one type that each has in a whole corpus.

A batch of documents has a column for each field that one of its records has. The cells of a CSV file stay strings
until the whole corpus has been seen, since a later `00123` makes the column text.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lexloom.errors import InputError
from lexloom_jobs.corpus.fields import MISSING

FIELD_PREFIX, CELL_PREFIX = "field:", "cell:"  # of the column names in a batch: typed values, and those of a CSV file
_AMBIGUOUS_NUMBERS = pa.float16()  # stands for cells like 1.200, where the point may separate thousands
_LONG_INTEGERS = pa.uint64()  # stands for those that int64 holds and a double does not
_PUBLISHED_CELL_TYPES = {_AMBIGUOUS_NUMBERS: pa.string(), _LONG_INTEGERS: pa.int64()}
# No leading zero, which marks a code, and no more digits before the point than the type holds.
_CELL_PATTERNS = {
    pa.int64(): r"^-?(0|[1-9]\d{0,14})$",
    _LONG_INTEGERS: r"^-?(0|[1-9]\d{0,17})$",
    _AMBIGUOUS_NUMBERS: r"^-?(0|[1-9]\d{0,14}|[1-9]\d{0,2}\.\d{3})$",
    pa.float64(): r"^-?((0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d\d?)?|[iI]nf)$",
    pa.bool_(): r"(?i)^(true|false)$",
}
_NUMERIC_CELL_TYPES = [pa.int64(), _AMBIGUOUS_NUMBERS, pa.float64()]  # a column has the last that one of its cells has
_NON_TEXT_NULL_VALUES = pa.array(["", "na", "n/a", "null", "nan", "none"])  # missing only in a column that is not text


def create_column(name: str, values: Sequence[Any], data_type: pa.DataType | None) -> pa.Array:
    """Without `data_type`, it is inferred from the values."""
    values = [None if value is MISSING else value for value in values]
    try:
        if {bool, float} <= set(map(type, values)):
            raise ValueError("Arrow would convert a Boolean to a number")
        return pa.array(values, data_type)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        examples = {type(value): f"{value!r:.40}" for value in reversed(values) if value is not None}
        detail = " and ".join(examples.values()) if len(examples) > 1 else f"{error!s:.200}"
        raise InputError(f"The values of the field {name!r} do not fit one type: {detail}.") from error


def infer_types(batch: pa.Table) -> Iterator[pa.Field]:
    """Yield the type of each carried column, under its prefixed name."""
    for field in batch.schema:
        if field.name.startswith(FIELD_PREFIX):
            yield pa.field(field.name, _simplify_type(field.type))
        elif field.name.startswith(CELL_PREFIX):
            yield pa.field(field.name, _infer_cell_type(batch[field.name]))


def merge_types(fields: Iterable[pa.Field]) -> pa.Schema:
    """Return the type of each name that holds the values of all its `fields`."""
    types: dict[str, pa.DataType] = {}
    for field in fields:
        name, previous_type = field.name, types.get(field.name, pa.null())
        if name.startswith(CELL_PREFIX):
            types[name] = _promote_cell_types(previous_type, field.type)
        else:
            types[name] = _promote_types(name.removeprefix(FIELD_PREFIX), previous_type, field.type)
    return pa.schema(types)


def resolve_type(name: str, merged_types: pa.Schema) -> pa.DataType | None:
    """Return the type in which a field is published, or None if no record has it."""
    types = dict(zip(merged_types.names, merged_types.types, strict=True))
    field_type, cell_type = types.get(FIELD_PREFIX + name), types.get(CELL_PREFIX + name)
    if cell_type and field_type != pa.string():
        cell_type = _PUBLISHED_CELL_TYPES.get(cell_type, cell_type)
        field_type = _promote_types(name, types.get(FIELD_PREFIX + name, pa.null()), cell_type)
    if field_type is not None and _has_empty_struct(field_type):
        raise InputError(f"The field {name!r} holds only empty objects, which Parquet cannot store.")
    return pa.string() if field_type == pa.null() else field_type


def extract_column(batch: pa.Table, field: pa.Field) -> pa.ChunkedArray | pa.Array:
    """Return a carried column in the type that `resolve_type` gave."""
    if CELL_PREFIX + field.name in batch.column_names:
        cells = batch[CELL_PREFIX + field.name]
        column = pc.if_else(pc.equal(cells, ""), None, cells) if field.type == pa.string() else _mask_null_cells(cells)
    elif FIELD_PREFIX + field.name in batch.column_names:
        column = batch[FIELD_PREFIX + field.name]
    else:
        return pa.nulls(len(batch), field.type)
    try:
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise InputError(f"A value of the field {field.name!r} does not fit {field.type}: {error!s:.200}") from error


def _infer_cell_type(cells: pa.ChunkedArray) -> pa.DataType:
    cells = _mask_null_cells(cells).drop_null()
    if not len(cells):
        return pa.null()
    for data_type, pattern in _CELL_PATTERNS.items():
        if pc.all(pc.match_substring_regex(cells, pattern)).as_py():
            return data_type
    return pa.string()


def _mask_null_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), _NON_TEXT_NULL_VALUES), None, cells)


def _simplify_type(data_type: pa.DataType) -> pa.DataType:
    """Drop what only says how a writer held the values in memory."""
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    if data_type in (pa.large_string(), pa.string_view()):
        return pa.string()
    return pa.binary() if data_type in (pa.large_binary(), pa.binary_view()) else data_type


def _promote_cell_types(left: pa.DataType, right: pa.DataType) -> pa.DataType:
    types = {left, right} - {pa.null()} or {left}
    if len(types) == 1:
        return types.pop()
    if types == {pa.int64(), _LONG_INTEGERS}:
        return _LONG_INTEGERS
    return max(types, key=_NUMERIC_CELL_TYPES.index) if types <= {*_NUMERIC_CELL_TYPES} else pa.string()


def _promote_types(name: str, left: pa.DataType, right: pa.DataType) -> pa.DataType:
    if left in (pa.null(), right):
        return right
    try:
        schemas = [pa.schema({name: data_type}) for data_type in (left, right)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        raise InputError(f"The field {name!r} has values of two types, {left} and {right}. Use one.") from None


def _has_empty_struct(data_type: pa.DataType) -> bool:
    children = [data_type.field(index).type for index in range(data_type.num_fields)]
    return any(map(_has_empty_struct, children)) if children else pa.types.is_struct(data_type)
