"""The values of columns as text: in `--where`, in JSON, and on a terminal."""

import base64
import json
import math
import unicodedata
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa

from lexloom.errors import InputError
from lexloom_registry.client.column_values import get_python_type, get_value_type
from lexloom_registry.client.row_filter import get_column_type

_NULL_TEXT = "null"
_JOINERS = "\u200c\u200d"  # not printable, but part of the spelling in Persian, Indic scripts and emoji
_PARSERS: dict[type | None, tuple[Callable[[str], Any], str]] = {
    bool: (lambda text: {"true": True, "false": False}[text.lower()], "true or false"),
    int: (int, "an integer"),
    float: (float, "a number"),
    Decimal: (Decimal, "a decimal number"),
    datetime: (datetime.fromisoformat, "an ISO 8601 timestamp"),
    date: (date.fromisoformat, "an ISO 8601 date"),
    time: (time.fromisoformat, "an ISO 8601 time"),
    timedelta: (lambda text: timedelta(seconds=float(text)), "a number of seconds"),
    bytes: (lambda text: base64.b64decode(text, validate=True), "base64"),
}


def parse_conditions(conditions: Sequence[str], schema: pa.Schema) -> dict[str, list[Any]]:
    """Convert COLUMN=VALUE options to the `where` of a search."""
    where: dict[str, list[Any]] = {}
    for condition in conditions:
        name, separator, text = condition.partition("=")
        if not separator:
            raise InputError(f"--where expects COLUMN=VALUE, got {condition!r}.")
        where.setdefault(name, []).append(_parse_value(name, text, get_value_type(get_column_type(schema, name))))
    return where


def _parse_value(name: str, text: str, value_type: pa.DataType) -> Any:
    python_type = get_python_type(value_type)
    if text == _NULL_TEXT and python_type is not str:
        return None
    if python_type not in _PARSERS:
        return text
    parse, expected = _PARSERS[python_type]
    try:
        value = parse(text)
    except ValueError, KeyError, ArithmeticError:
        raise InputError(f"--where {name} expects {expected} or {_NULL_TEXT}, got {text!r}.") from None
    return value.replace(tzinfo=UTC) if python_type is datetime and value_type.tz and not value.tzinfo else value


def convert_to_json(value: Any) -> Any:
    """Return a value of strict JSON, in the form that `--where` parses. NaN and infinity become null."""
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | int() | str():
            return value
        case dict():
            return {key: convert_to_json(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(convert_to_json, value))
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return base64.b64encode(value).decode()
    return str(value)  # a Decimal, which a JSON number would round


def format_for_terminal(value: Any, max_characters: int | None = None) -> str:
    """Return a JSON value as one line in which control and bidirectional formatting characters are escaped."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if max_characters and len(text) > max_characters:
        text = text[: max_characters - 3] + "..."
    return "".join(character if _is_displayable(character) else ascii(character)[1:-1] for character in text)


def _is_displayable(character: str) -> bool:
    return character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs"
