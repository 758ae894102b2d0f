"""The spaces of the method `static`. Using them requires neither torch nor a GPU."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from lexloom.arrays import Array, load_memory_mapped, normalize_rows
from lexloom.pretrained.subword_tokenizer import SubwordTokenizer
from lexloom.spaces import Encoding, Precision, SpaceDescription, Trace, encode_in_batches, validate_texts
from lexloom.spaces.token_table import (
    Mixtures,
    average_rows,
    dequantize_rows,
    embed_in_batches,
    sum_and_normalize_rows,
)
from lexloom.spaces.word_embedder import TextTable, WordEmbedder
from lexloom.text.blocks import TokenBlock, Vocabulary
from lexloom.text.tokenized_texts import build_word_index
from lexloom.text.tokenizer import Tokenizer

_FORMAT_VERSION = 2  # release 0.1.0 has no such method
_TOKENIZER_FILE, _TOKENIZER_CONFIG_FILE = "model/tokenizer.json", "model/tokenizer_config.json"


@dataclass(frozen=True, eq=False, kw_only=True)
class StaticSpace(ABC):
    """A text's vector is the pooled table rows of its tokens. It implements `Space`."""

    curve: dict[str, list[float]] = field(default_factory=dict, repr=False)  # of the training objective

    @abstractmethod
    def embed(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return a float32 array (texts, dim). `precision` has no effect. See `Space.embed`."""

    @abstractmethod
    def get_rows(self, row_indices: Sequence[int] | slice) -> Array:
        """Return these rows of the table, as float32."""

    @abstractmethod
    def _look_up_rows(self, text: str) -> list[int]: ...

    @abstractmethod
    def _get_token(self, row: int) -> str: ...

    @abstractmethod
    def _save_table(self, directory: Path) -> dict[str, Any]:
        """Write the files, and return the keys for space.json."""

    def embed_queries(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return the same vectors as `embed`."""
        return self.embed(texts, precision)

    def encode(self, texts: Sequence[str], layer: int | None = None) -> Iterator[Encoding]:
        """Yield each text's vector, and the rows of its distinct tokens. There is one layer. See `Space.encode`."""
        return encode_in_batches(texts, layer, self._encode_batch)

    def trace(self, text: str) -> Trace:
        """Return the tokens of `text` that have a row, and those rows as an array (1, tokens, dim)."""
        rows = self._look_up_rows(*validate_texts([text]))
        return Trace(list(map(self._get_token, rows)), self.get_rows(rows)[None])

    def list_tokens_and_rows(self) -> tuple[list[str], Array]:
        rows = self.get_rows(slice(None))
        return list(map(self._get_token, range(len(rows)))), rows

    def describe(self) -> SpaceDescription:
        return SpaceDescription(curve=self.curve) if self.curve else {}

    def save(self, directory: Path) -> None:
        metadata = self._save_table(directory) | {"curve": self.curve}
        (directory / "space.json").write_text(json.dumps({"format": _FORMAT_VERSION} | metadata))

    def _encode_batch(self, texts: Sequence[str]) -> Iterator[Encoding]:
        clouds = (self.get_rows(sorted(set(self._look_up_rows(text)))) for text in texts)
        return map(Encoding, self.embed(texts), clouds, strict=True)


@dataclass(frozen=True, eq=False)
class WordTableSpace(StaticSpace):
    """A row for each word of a corpus. An unseen word counts as the words that it is spelt like."""

    vocabulary: Vocabulary = field(repr=False)
    table: TextTable = field(repr=False)
    tokenizer: Tokenizer

    @classmethod
    def open(cls, directory: Path, metadata: dict[str, Any]) -> Self:
        words = json.loads((directory / "words.json").read_bytes())
        vocabulary = Vocabulary(words, np.load(directory / "frequencies.npy"))
        tokenizer = Tokenizer.from_stored(metadata["tokenizer"])
        return cls(vocabulary, TextTable.open(directory), tokenizer, curve=metadata["curve"])

    def embed(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        return self._embedder.embed(texts)

    def get_rows(self, row_indices: Sequence[int] | slice) -> Array:
        return dequantize_rows(self.table.rows[row_indices])

    def _look_up_rows(self, text: str) -> list[int]:
        return self._embedder.look_up_rows(text)

    def _get_token(self, row: int) -> str:
        return self.vocabulary.words[row]

    def _save_table(self, directory: Path) -> dict[str, Any]:
        (directory / "words.json").write_text(json.dumps(self.vocabulary.words, ensure_ascii=False), encoding="utf-8")
        np.save(directory / "frequencies.npy", self.vocabulary.frequencies)
        self.table.save(directory)
        return {"tokenizer": self.tokenizer.to_stored(), "format": max(_FORMAT_VERSION, self.tokenizer.format_version)}

    @cached_property
    def _embedder(self) -> WordEmbedder:
        return WordEmbedder(self.table, build_word_index(self.vocabulary.words), self.tokenizer)


@dataclass(frozen=True, eq=False)
class SubwordTableSpace(StaticSpace):
    """A row for each token of a model's tokenizer.

    Attributes:
        table: From `quantize_table`, whose sums are always L2-normalized, or float32.
        normalize: Whether a text's mean row is L2-normalized.
        skipped_token_id: A token that does not count, such as the unknown token.
        max_tokens: How many leading tokens of a text count, or None for all.
        max_characters: The same for characters.
        prompts: The text to put before a `query` and before a `document`.
    """

    table: Array = field(repr=False)
    subword_tokenizer: SubwordTokenizer = field(repr=False)
    normalize: bool = True
    skipped_token_id: int | None = None
    max_tokens: int | None = None
    max_characters: int | None = None
    prompts: dict[str, str] = field(default_factory=dict)

    @classmethod
    def open(cls, directory: Path, metadata: dict[str, Any]) -> Self:
        config = json.loads((directory / _TOKENIZER_CONFIG_FILE).read_bytes())
        tokenizer = SubwordTokenizer((directory / _TOKENIZER_FILE).read_bytes(), **config)
        table = load_memory_mapped(directory / "table.npy")
        return cls(table, tokenizer, **metadata["subwords"], curve=metadata["curve"])

    def embed(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        return self._embed_with_prompt(texts, self.prompts.get("document", ""))

    def embed_queries(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return the same vectors as `embed`, unless the model has prompts."""
        return self._embed_with_prompt(texts, self.prompts.get("query", ""))

    def get_rows(self, row_indices: Sequence[int] | slice) -> Array:
        return dequantize_rows(self.table[row_indices])

    def _embed_with_prompt(self, texts: Sequence[str], prompt: str) -> Array:
        def embed_batch(batch: Sequence[str], output: Array, is_compiled: bool) -> None:
            block = self._tokenize(batch, prompt)
            rows, offsets = block.tokens.view(np.int32), block.offsets
            if self.table.dtype == np.int16:
                mixtures = Mixtures.create_empty()
                sum_and_normalize_rows(self.table, mixtures, rows, offsets, output, is_compiled=is_compiled)
                return
            average_rows(self.table, rows, offsets, output, is_compiled=is_compiled)
            if self.normalize:
                output[:] = normalize_rows(output)

        return embed_in_batches(texts, self.table.shape[1], embed_batch)

    def _tokenize(self, texts: Sequence[str], prompt: str) -> TokenBlock:
        if self.max_characters is not None:
            texts = [text[: self.max_characters] for text in texts]
        block = self.subword_tokenizer.tokenize(texts, prompt)
        if self.max_tokens is not None:
            starts = block.offsets[:-1].repeat(np.diff(block.offsets))
            block = block.filter_tokens(np.arange(len(block.tokens)) - starts < self.max_tokens)
        if self.skipped_token_id is not None and (is_skipped := block.tokens == self.skipped_token_id).any():
            block = block.filter_tokens(~is_skipped)
        return block

    def _look_up_rows(self, text: str) -> list[int]:
        return self._tokenize([text], self.prompts.get("document", "")).tokens.tolist()

    def _get_token(self, row: int) -> str:
        return self.subword_tokenizer.backend.id_to_token(row) or f"[unused {row}]"

    def _save_table(self, directory: Path) -> dict[str, Any]:
        (directory / _TOKENIZER_FILE).parent.mkdir()
        (directory / _TOKENIZER_FILE).write_bytes(self.subword_tokenizer.tokenizer_json)
        config = {"split_special_tokens": self.subword_tokenizer.backend.encode_special_tokens}
        (directory / _TOKENIZER_CONFIG_FILE).write_text(json.dumps(config))
        np.save(directory / "table.npy", self.table)
        keys = "normalize", "skipped_token_id", "max_tokens", "max_characters", "prompts"
        return {"subwords": {key: getattr(self, key) for key in keys}}


def open_static_space(directory: Path) -> StaticSpace:
    metadata = json.loads((directory / "space.json").read_bytes())
    return (SubwordTableSpace if "subwords" in metadata else WordTableSpace).open(directory, metadata)
