"""The base class of spaces that embed a complete text, and have no matrix of word vectors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from lexloom.arrays import Array
from lexloom.spaces import Encoding, Precision, Trace, encode_in_batches, validate_texts
from lexloom.text.tokenizer import Tokenizer
from lexloom.utils.batching import batch_by_weight

_EMBED_BATCH_CHARACTERS = 1 << 23


class TextSpace(ABC):
    """A word's point in a cloud is its embedding as a one-word text. A word that embeds to zeros is omitted."""

    tokenizer: Tokenizer

    @property
    @abstractmethod
    def dim(self) -> int: ...

    @abstractmethod
    def _embed_batch(self, texts: Sequence[str]) -> Array:
        """Return an array (texts, dim), with zeros for a text that has no in-vocabulary feature."""

    def embed(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return a float32 array (texts, dim). `precision` has no effect. See `Space.embed`."""
        batches = batch_by_weight(validate_texts(texts), lambda text: len(text) + self.dim, _EMBED_BATCH_CHARACTERS)
        return np.concatenate([np.empty((0, self.dim)), *map(self._embed_batch, batches)], dtype=np.float32)

    def embed_queries(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return the same vectors as `embed`."""
        return self.embed(texts, precision)

    def encode(self, texts: Sequence[str], layer: int | None = None) -> Iterator[Encoding]:
        """Yield each text's vector, and the points of its distinct words. There is one layer. See `Space.encode`."""
        return encode_in_batches(texts, layer, self._encode_with_clouds)

    def trace(self, text: str) -> Trace:
        """Return the tokens of `text` that have a point, and those points as an array (1, tokens, dim)."""
        words = self.tokenizer.split(text)
        point_by_word = self._embed_distinct_words(words)
        tokens = [word for word in words if word in point_by_word]
        return Trace(tokens, self._stack_word_points(tokens, point_by_word)[None])

    def _encode_with_clouds(self, texts: Sequence[str]) -> Iterator[Encoding]:
        words_by_text = [sorted(set(self.tokenizer.split(text))) for text in texts]
        point_by_word = self._embed_distinct_words(list(chain.from_iterable(words_by_text)))
        clouds = (self._stack_word_points(words, point_by_word) for words in words_by_text)
        return map(Encoding, self.embed(texts), clouds, strict=True)

    def _embed_distinct_words(self, words: list[str]) -> dict[str, Array]:
        distinct_words = list(dict.fromkeys(words))
        points = self.embed(distinct_words)
        return {word: point for word, point in zip(distinct_words, points, strict=True) if point.any()}

    def _stack_word_points(self, words: list[str], point_by_word: dict[str, Array]) -> Array:
        points = [point_by_word[word] for word in words if word in point_by_word]
        return np.array(points, np.float32).reshape(-1, self.dim)
