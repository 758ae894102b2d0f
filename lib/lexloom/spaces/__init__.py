"""The protocol that every embedding space implements. Importing this package needs only numpy."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.text.packed_texts import PackedTexts

Precision = Literal["float32", "auto"]

_ENCODE_BATCH_SIZE = 1000  # texts
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Encoding:
    """The result of `Space.encode` for one text."""

    vector: Array  # (dim,)
    cloud: Array  # (tokens, width); no rows if every token is out of vocabulary
    truncated: bool = False  # whether the model ignored the end of the text


@dataclass(frozen=True)
class Trace:
    """The result of `Space.trace`: the vector of each token of a text, at each layer."""

    tokens: list[str]  # in text order
    layers: Array  # (layers, tokens, width), from the input layer to the last


class ReportTable(TypedDict):
    """A table for the report. The first cell of a row is its label."""

    title: str
    columns: list[str]
    rows: list[list[str]]


class SpaceDescription(TypedDict, total=False):
    exhibits: list[ReportTable]
    curve: dict[str, list[float]]  # the objective after each epoch: `training`, and optionally `held_out`
    scores: dict[str, Any]  # if present, they replace the scores on the standard evaluation sets


class Space(Protocol):
    """Maps texts to vectors and point clouds."""

    def embed(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Embed `texts` as documents, and return a float32 array (texts, dim).

        `precision="auto"` allows reduced precision where that is faster.

        Raises:
            TypeError: `texts` is a single string, or contains a value that is not a string.
        """

    def embed_queries(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Like `embed`, for search queries. The two are equal unless the model has a query prompt or route."""

    def encode(self, texts: Sequence[str], layer: int | None = None) -> Iterator[Encoding]:
        """Yield the vector (dim,) and the point cloud (tokens, width) of each text, in order.

        `layer` selects the cloud's layer: 0 is the input, -1 the last, and None the space's default.

        Raises:
            InputError: `layer` is out of range.
            TypeError: `texts` is a single string, or contains a value that is not a string.
        """

    def trace(self, text: str) -> Trace:
        """Return the tokens of `text`, and their vectors at every layer (layers, tokens, width)."""

    def describe(self) -> SpaceDescription:
        """Return the method-specific content of the report."""

    def save(self, directory: Path) -> None:
        """Write the data files from which the method's `open_space` restores the space."""


def check_layer(layer: int | None, layer_count: int) -> None:
    if layer is not None and not -layer_count <= layer < layer_count:
        raise InputError(f"layer is {layer}, but this space's layers run from 0 to {layer_count - 1}.")


def check_k(k: int) -> None:
    if k < 1:
        raise InputError(f"k must be at least 1, got {k}.")


def check_texts(texts: Iterable[str]) -> list[str]:
    """Return `texts` as a list. Raise TypeError unless it is a collection of strings."""
    # A string is also a sequence of strings, and would give a row for each character.
    if isinstance(texts, str):
        raise TypeError("Expected a list of texts, got one string. Wrap it in a list.")
    text_list = list(texts)
    if not all(issubclass(text_type, str) for text_type in set(map(type, text_list))):
        index, text = next((index, text) for index, text in enumerate(text_list) if not isinstance(text, str))
        raise TypeError(f"Expected a list of texts, got {text!r:.40} at index {index}.")
    return text_list


def validate_texts(texts: Iterable[str]) -> Sequence[str]:
    """Return `texts` as strings that UTF-8 can encode. Raise TypeError for any other type."""
    if isinstance(texts, PackedTexts):
        return texts
    return [text if text.isascii() else _replace_surrogates(text) for text in check_texts(texts)]


def _replace_surrogates(text: str) -> str:
    """Replace each surrogate code point with U+FFFD, since tokenizers require valid UTF-8."""
    try:
        text.encode()  # several times faster than a regex search
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", text)
    return text


def encode_in_batches(
    texts: Sequence[str], layer: int | None, encode_batch: Callable[[Sequence[str]], Iterable[Encoding]]
) -> Iterator[Encoding]:
    """Implement `Space.encode` for a space with one layer."""
    check_layer(layer, 1)
    return chain.from_iterable(map(encode_batch, batched(validate_texts(texts), _ENCODE_BATCH_SIZE, strict=False)))
