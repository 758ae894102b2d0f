"""The `where` argument of a search, as a filter on Arrow tables."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom.errors import InputError, format_suggestion
from lexloom_registry.client.column_values import convert_for_python, get_python_type, get_value_type, is_list_type
from lexloom_registry.formats.embedding_rows import EmbeddingRows

_ACCEPTED_TYPES: dict[type, Any] = {int: Integral, float: Real, Decimal: Decimal | int}
# Python's subclasses that are different types in a column.
_REJECTED_SUBCLASSES: dict[type, type] = {int: bool, float: bool, Decimal: bool, date: datetime}


class RowFilter:
    """Selects the rows in which every column of `where` has one of its allowed values."""

    def __init__(self, where: Mapping[str, Any] | None, schema: pa.Schema) -> None:
        if not isinstance(where, Mapping | None):
            raise TypeError(f"where must map column names to values, got {where!r:.60}.")
        self._allowed_values = {
            name: _build_value_set(name, get_column_type(schema, name), values)
            for name, values in (where or {}).items()
        }

    @property
    def column_names(self) -> list[str]:
        return list(self._allowed_values)

    def compute_mask(self, table: pa.Table) -> Array:
        mask = np.ones(len(table), bool)
        for name, allowed_values in self._allowed_values.items():
            mask &= np.concatenate([_match_values(chunk, allowed_values) for chunk in table[name].chunks])
        return mask


def get_filter_schema(rows: EmbeddingRows) -> pa.Schema:
    """Return the columns that `where` can name."""
    return pa.schema(map(rows.schema.field, ["id", *rows.attribute_names]))


def get_column_type(schema: pa.Schema, name: object) -> pa.DataType:
    """Return the type of a column that `where` names. Raise InputError if `schema` does not have it."""
    if name not in schema.names:
        raise InputError(f"where names the unknown column {name!r}. {format_suggestion(str(name), schema.names)}")
    return schema.field(name).type


def _match_values(array: pa.Array, allowed_values: pa.Array) -> Array:
    if is_list_type(array.type):
        mask = array.is_null().to_numpy(zero_copy_only=False) & bool(allowed_values.null_count)
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        mask[np.arange(len(array)).repeat(lengths)[_match_values(array.flatten(), allowed_values)]] = True
        return mask
    if len(allowed_values) == allowed_values.null_count:  # is_in does not support every type
        return array.is_null().to_numpy(zero_copy_only=False) & bool(allowed_values.null_count)
    return pc.is_in(convert_for_python(array), allowed_values).to_numpy(zero_copy_only=False)


def _build_value_set(name: str, column_type: pa.DataType, values: Any) -> pa.Array:
    value_type = get_value_type(column_type)
    if isinstance(values, np.ndarray | np.generic):
        values = values.tolist()
    values = list(values) if isinstance(values, list | tuple | set | frozenset | range) else [values]
    if pa.types.is_null(value_type):  # no record had a value from which to infer a type
        return pa.nulls(sum(value is None for value in values))
    python_type = get_python_type(value_type)
    for value in values:
        if value is not None:
            _check_value(name, value_type, python_type, value)
    if python_type is float and 0 in values:
        values += [0.0, -0.0]  # is_in compares their bits
    return _convert_values(values, value_type, python_type)


def _check_value(name: str, value_type: pa.DataType, python_type: type | None, value: Any) -> None:
    if python_type is None:
        raise InputError(f"where can compare the column {name!r} of type {value_type} only with None.")
    is_accepted = isinstance(value, _ACCEPTED_TYPES.get(python_type, python_type))
    if not is_accepted or isinstance(value, _REJECTED_SUBCLASSES.get(python_type, ())):
        expected = python_type.__name__
    elif python_type is datetime and (value.tzinfo is None) != (value_type.tz is None):
        expected = f"a datetime {'with' if value_type.tz else 'without'} a time zone"
    else:
        return
    raise InputError(f"where[{name!r}] expects {expected} for a column of type {value_type}, got {value!r:.80}.")


def _convert_values(values: list[Any], value_type: pa.DataType, python_type: type | None) -> pa.Array:
    """Omit each value that the type cannot represent, such as 300 in int8, since no row has it."""
    if python_type not in (datetime, time, timedelta):  # Arrow would truncate these to the type's unit
        with suppress(ValueError, TypeError, OverflowError):
            return pa.array(values, value_type)
    representable_values = []
    for value in values:
        with suppress(ValueError, TypeError, OverflowError):
            if pa.scalar(value, value_type).as_py() == value or python_type is float:
                representable_values.append(value)
    return pa.array(representable_values, value_type)
