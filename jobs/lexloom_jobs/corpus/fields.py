"""Looks up the fields of a record, and converts their values to strings."""

import unicodedata
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from lexloom.errors import StructuredError

Record = dict[str, Any]
Records = Iterator[tuple[int, Record]]  # each with its line or row number

COMMON_TEXT_FIELDS = ("text", "body", "content", "article", "document", "review", "sentence")
MISSING: Any = object()


class FieldError(StructuredError):
    """A record lacks a field, or the field has the wrong type."""


@lru_cache(maxsize=4096)
def normalize_field_name(name: str) -> str:
    """Return the key for matching `name`, which ignores case, surrounding whitespace and Unicode normalization."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def get_field(record: Record, name: str, null_parent_value: Any = None) -> Any:
    """Return the value of `name`, or MISSING. A key that contains a dot takes precedence over a nested field."""
    if name in record:
        return record[name]
    key = normalize_field_name(name)
    if matches := [candidate for candidate in record if normalize_field_name(candidate) == key]:
        if len(matches) > 1:
            raise FieldError(f"the fields {matches[0]!r} and {matches[1]!r} both match {name!r}")
        return record[matches[0]]
    dot_index = name.find(".")
    while dot_index >= 0:
        parent = get_field(record, name[:dot_index], null_parent_value)
        if parent is None:
            return null_parent_value
        if isinstance(parent, dict):
            value = get_field(parent, name[dot_index + 1 :], null_parent_value)
            if value is not MISSING:
                return value
        dot_index = name.find(".", dot_index + 1)
    return MISSING


def iter_leaves(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value that is not an object, nulls included, with its dotted name."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from iter_leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def format_field_names(records: Iterable[Record]) -> str:
    names = dict.fromkeys(name for record in records for name, _ in iter_leaves(record))
    return ", ".join(repr(name[:40]) for name in list(names)[:20]) or "none"


def convert_to_string(value: Any, name: str) -> str:
    """A missing value becomes the empty string."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # pandas writes NaN for a missing text
        return ""
    if isinstance(value, bytes):  # some Parquet writers omit the string annotation
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise FieldError(f"the field {name!r} holds bytes that are not UTF-8 text") from None
    if isinstance(value, list | dict):
        raise FieldError(f"the field {name!r} holds a {type(value).__name__}, not text")
    # The string must not depend on the column's numeric type: pandas writes 12.0, and Oracle 12.0000000000.
    if isinstance(value, Decimal):
        digits = f"{value:f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
