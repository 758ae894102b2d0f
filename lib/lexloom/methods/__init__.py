"""The methods that make a space. Each is a module of this package that defines `METHOD`.

A module's name, with hyphens, is the method's name in pipeline files and stored manifests. Modules import heavy
libraries inside functions, so that validating settings and opening a word space stay fast.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any

from lexloom.alignment import Aligner
from lexloom.errors import InputError
from lexloom.settings import MethodSettings
from lexloom.spaces import Space


@dataclass(frozen=True)
class Method[Settings: MethodSettings, Input]:
    """Everything that the rest of Lexloom knows about a method."""

    settings_type: type[Settings]
    input_type: type[Input]  # a class of `lexloom.training_inputs`, which decides what is computed for it and where
    train: Callable[[Settings, Input], Space]
    open_space: Callable[[Path], Space]  # from the directory that the space's `save` wrote
    aligner: Aligner | None  # without one, every new version has a new compatibility id
    has_word_vectors: bool = True  # whether its spaces are `WordSpace`s
    version: int = 1  # part of a space's cache key; raise it when `train` gives other results
    # Forms with other settings and input, by the key whose presence selects each. All must open alike.
    variants: Mapping[str, Method[Any, Any]] = field(default_factory=dict)


@cache
def list_method_names() -> list[str]:
    return sorted(module.name.replace("_", "-") for module in iter_modules(__path__))


def get_method(name: str, setting_keys: Container[str] = ()) -> Method[Any, Any]:
    """Return the method of this name, or the variant that one of `setting_keys` selects.

    Raises InputError for an unknown name, so that a name from a stored file can import nothing else.
    """
    if name not in list_method_names():
        raise InputError(f"This release of Lexloom has no method {name!r}. Upgrade it.")
    method = import_module(f"{__name__}.{name.replace('-', '_')}").METHOD
    return next((variant for key, variant in method.variants.items() if key in setting_keys), method)


def has_word_vectors(kind: str) -> bool:
    """Return whether a version of this kind, which may also be `study` or `embeddings`, is a `WordSpace`."""
    return kind in list_method_names() and get_method(kind).has_word_vectors
