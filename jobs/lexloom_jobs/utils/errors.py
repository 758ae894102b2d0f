"""Adds the path of a setting to errors."""

from collections.abc import Iterator
from contextlib import contextmanager

from lexloom.errors import InputError, Setting


@contextmanager
def prefix_errors(*keys: str) -> Iterator[None]:
    """Attribute each InputError to the setting at `keys`, and prefix its message with their dotted form."""
    try:
        yield
    except InputError as error:
        message = t"{Setting('.'.join(keys))}: {error}"
        raise InputError(message, setting=keys, path=error.path, line=error.line) from error
