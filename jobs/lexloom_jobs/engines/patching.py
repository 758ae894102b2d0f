"""Temporary replacement of a library's attribute."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def replace_attribute(target: object, name: str, replacement: object) -> Iterator[None]:
    """Raise AttributeError if `target` lacks `name`, so that a renamed attribute cannot silently disable a patch."""
    original = getattr(target, name)
    setattr(target, name, replacement)
    try:
        yield
    finally:
        setattr(target, name, original)
