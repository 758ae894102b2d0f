"""Flattens nested settings and metadata to dotted keys."""

from collections.abc import Iterator, Mapping
from typing import Any


def flatten_mapping(mapping: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value that is not None, with its keys joined by dots."""
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            yield from flatten_mapping(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value
