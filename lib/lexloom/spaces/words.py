"""A space with a vector for each word."""

import json
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from lexloom.arrays import Array, argsort_top_k, load_memory_mapped, normalize_rows
from lexloom.errors import InputError, LexloomError
from lexloom.settings import Pooling
from lexloom.spaces import Encoding, Precision, SpaceDescription, Trace, check_k, encode_in_batches, validate_texts
from lexloom.spaces.spelling import SpellingIndex
from lexloom.spaces.token_table import quantize_table
from lexloom.spaces.weighting import compute_word_weights, estimate_probabilities, whiten_words
from lexloom.spaces.word_embedder import TextTable, WordEmbedder
from lexloom.text.tokenized_texts import build_word_index
from lexloom.text.tokenizer import Tokenizer

MAX_DIM = 2048
MAX_WORDS = 2_000_000
_MAX_COSINES_PER_BATCH = 1 << 24
_PROBE_WORD_COUNT = 12
_MAX_HINT_CANDIDATES = 50_000  # the most frequent words
_MIN_FREQUENT_WORD_FREQUENCY = 20

AnalogyRule = Literal["add", "mul"]


class _LowercaseFallbackIndex(dict[str, int]):
    """Row indices by word. `get` tries the exact word, then its lowercase form."""

    def get(self, word: str, default: Any = None, /) -> Any:
        return self[word] if word in self else super().get(unicodedata.normalize("NFC", word.lower()), default)


@dataclass(frozen=True, eq=False)
class WordSpace:
    """A vocabulary with one vector for each word. It implements `Space`.

    A word in a query is normalized by `tokenizer` first. `word in space` tests whether it is in the vocabulary.

    Attributes:
        words: The vocabulary, by descending frequency.
        vectors: float32 (words, dim). Row i belongs to `words[i]`.
        frequencies: The corpus frequency of each word (words,).
        tokenizer: The tokenizer that was used in training.
        singular_values: Those of the weighted counts, if the space was trained by SVD.
        singular_extreme_rows: For each of them, the result of `lexloom.directions.find_extreme_rows`.
        rotation: (dim, dim) if the space was aligned: `vectors` are the trained vectors times this matrix.
        lowercase_fallback: Whether an out-of-vocabulary word is looked up again in lowercase.
        text_table: The weighted rows that `embed` adds up, or None for the plain mean of `vectors`.
    """

    words: list[str] = field(repr=False)
    vectors: Array = field(repr=False)
    frequencies: Array = field(repr=False)
    tokenizer: Tokenizer
    singular_values: list[float] = field(default_factory=list, repr=False)
    singular_extreme_rows: list[list[int]] = field(default_factory=list, repr=False)
    rotation: Array | None = field(default=None, repr=False)
    lowercase_fallback: bool = field(default=False, repr=False)
    text_table: TextTable | None = field(default=None, repr=False)

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Load the files that `save` wrote. `vectors` is memory-mapped and read-only."""
        metadata = json.loads((directory / "space.json").read_bytes())
        rotation_path = directory / "rotation.npy"
        return cls(
            words=json.loads((directory / "words.json").read_bytes()),
            vectors=load_memory_mapped(directory / "vectors.npy"),
            frequencies=np.load(directory / "frequencies.npy"),
            tokenizer=Tokenizer.from_stored(metadata["tokenizer"]),
            singular_values=metadata["singular_values"],
            singular_extreme_rows=metadata["singular_ends"],
            rotation=np.load(rotation_path) if rotation_path.exists() else None,
            lowercase_fallback=metadata.get("lowercase_fallback", False),
            text_table=TextTable.open(directory) if metadata.get("pooling") == "weighted" else None,
        )

    @property
    def format_version(self) -> int:
        """The lowest stored format whose readers give the right answers for this space."""
        return max(2 if self.lowercase_fallback or self.text_table else 1, self.tokenizer.format_version)

    def save(self, directory: Path) -> None:
        """Write the space to an existing directory. Raise LexloomError if `vectors` contains NaN or infinity."""
        if not np.isfinite(self.vectors).all():
            raise LexloomError("Training produced vectors that are not finite, so the space was not saved.")
        metadata: dict[str, Any] = {
            "tokenizer": self.tokenizer.to_stored(),
            "singular_values": self.singular_values,
            "singular_ends": self.singular_extreme_rows,
        }
        if self.lowercase_fallback:
            metadata["lowercase_fallback"] = True
        if self.text_table:
            metadata["pooling"] = self.pooling
            self.text_table.save(directory)
        if self.format_version > 1:
            metadata["format"] = self.format_version
        (directory / "space.json").write_text(json.dumps(metadata))
        (directory / "words.json").write_text(json.dumps(self.words, ensure_ascii=False), encoding="utf-8")
        np.save(directory / "vectors.npy", np.ascontiguousarray(self.vectors, np.float32))
        np.save(directory / "frequencies.npy", self.frequencies)
        if self.rotation is not None:
            np.save(directory / "rotation.npy", self.rotation)

    def with_pooling(self, pooling: Pooling) -> Self:
        """Return a copy whose `embed` weights and whitens the words, or takes their plain mean."""
        if pooling == "mean":
            return replace(self, text_table=None)
        probabilities = estimate_probabilities(self.words, self.frequencies)
        rows = whiten_words(self.vectors, probabilities)
        rows *= compute_word_weights(probabilities)[:, None]
        spelling_index = self.text_table.spelling_index if self.text_table else SpellingIndex.from_words(self.words)
        return replace(self, text_table=TextTable(quantize_table(rows), spelling_index))

    def with_vectors(self, vectors: Array, **changes: Any) -> Self:
        """Return a copy with other `vectors`, and the `text_table` that follows from them."""
        return replace(self, vectors=vectors, **changes).with_pooling(self.pooling)

    def apply_rotation(self, rotation: Array) -> Self:
        """Return a copy whose vectors are multiplied by the orthogonal matrix `rotation` (dim, dim)."""
        total_rotation = rotation if self.rotation is None else self.rotation @ rotation
        return self.with_vectors(self.vectors @ rotation, rotation=total_rotation)

    def original(self) -> Self:
        """Return the space as it was trained, before any alignment, up to rounding."""
        return self if self.rotation is None else self.with_vectors(self.vectors @ self.rotation.T, rotation=None)

    @property
    def pooling(self) -> Pooling:
        return "weighted" if self.text_table else "mean"

    @property
    def frequent_word_count(self) -> int:
        return count_frequent_words(self.frequencies)

    def describe(self) -> SpaceDescription:
        return {}

    def select_probe_words(self) -> list[str]:
        """Return words at log-spaced frequency ranks, skipping function words and those too rare to train well."""
        max_rank = max(int((self.frequencies >= 50).sum()), min(len(self.words), 200))
        candidates = [word for word in self.words[:max_rank] if len(word) > 3 and word.isalpha()] or self.words
        min_rank = min(60, len(candidates) // 8 + 1)
        indices = np.geomspace(min_rank, len(candidates), _PROBE_WORD_COUNT).astype(int) - 1
        return list(dict.fromkeys(candidates[index] for index in indices))

    def __contains__(self, word: str) -> bool:
        return self._row_by_word.get(self.tokenizer.normalize(word)) is not None

    def row(self, word: str) -> int:
        """Return the index of `word` in `words` and `vectors`.

        Raises:
            InputError: `word` is not in the vocabulary.
        """
        row = self._row_by_word.get(self.tokenizer.normalize(word))
        if row is None:
            hint = self._format_spelling_hint(word)
            raise InputError(f"The word {word!r} is not among the {len(self.words):,} words of this space.{hint}")
        return row

    def neighbors(self, word: str, k: int = 10) -> list[tuple[str, float]]:
        """Return the `k` nearest words to `word`, excluding itself, as (word, cosine) pairs by descending cosine.

        Ties go to the more frequent word.

        Raises:
            InputError: `word` is not in the vocabulary, or `k` is less than 1.
        """
        return self.neighbors_of([word], k)[0]

    def neighbors_of(self, words: Sequence[str], k: int = 10) -> list[list[tuple[str, float]]]:
        """Return `neighbors(word, k)` for each of `words`. Batching makes this far faster than separate calls.

        Raises:
            InputError: A word is not in the vocabulary, or `k` is less than 1.
            TypeError: `words` is a single string, or contains a value that is not a string.
        """
        rows = [self.row(word) for word in validate_texts(words)]
        return [
            self._select_top_words(cosines, k, exclude=[row])
            for cosines, row in zip(self._iter_vocabulary_cosines(self.vectors[rows]), rows, strict=True)
        ]

    def nearest(self, vectors: ArrayLike, k: int = 10) -> list[list[tuple[str, float]]]:
        """Return the `k` nearest words to each query vector, as (word, cosine) pairs by descending cosine.

        Args:
            vectors: Queries (queries, dim), from this version or a compatible one. An all-zero row gives no words.
            k: The maximum number of words for each query.

        Raises:
            InputError: `vectors` has another shape or is not finite, or `k` is less than 1.
        """
        queries = np.asarray(vectors, np.float32)
        dim = self.vectors.shape[1]
        if queries.ndim != 2 or queries.shape[1] != dim or not np.isfinite(queries).all():
            raise InputError(f"vectors must be a list of finite rows of {dim} numbers, got shape {queries.shape}.")
        return [
            self._select_top_words(cosines, k, exclude=[]) if cosines.any() else []
            for cosines in self._iter_vocabulary_cosines(queries)
        ]

    def compute_similarities(self, left_rows: Sequence[int], right_rows: Sequence[int]) -> Array:
        """Return the cosine between the words at `left_rows[i]` and `right_rows[i]`, for each i."""
        return np.vecdot(normalize_rows(self.vectors[left_rows]), normalize_rows(self.vectors[right_rows]))

    def analogy(self, a: str, b: str, c: str, k: int = 10, rule: AnalogyRule = "add") -> list[tuple[str, float]]:
        """Return the `k` best answers to "`a` is to `b` as `c` is to what?", as (word, score) pairs, best first.

        The three query words are excluded. With `rule="add"` (3CosAdd), a score is the cosine with b - a + c of the
        L2-normalized vectors. `rule="mul"` scores by 3CosMul.

        Raises:
            InputError: A word is not in the vocabulary, `k` is less than 1, or `rule` is invalid.
        """
        rows = [self.row(word) for word in (a, b, c)]
        a_cosines, b_cosines, c_cosines = self._iter_vocabulary_cosines(self.vectors[rows])
        scores = compute_analogy_scores(a_cosines, b_cosines, c_cosines, rule)
        if rule == "add":
            scores /= np.linalg.norm([-1, 1, 1] @ normalize_rows(self.vectors[rows])) or 1
        return self._select_top_words(scores, k, exclude=rows)

    def encode(self, texts: Sequence[str], layer: int | None = None) -> Iterator[Encoding]:
        """Yield each text's vector (dim,), and the vectors of its distinct words (words, dim) as its cloud.

        A cloud has no out-of-vocabulary words. There is one layer. See `Space.encode` for the errors.
        """
        return encode_in_batches(texts, layer, self._encode_batch)

    def trace(self, text: str) -> Trace:
        """Return the in-vocabulary tokens of `text`, and their vectors as an array (1, tokens, dim)."""
        rows = self._embedder.look_up_rows(text)
        return Trace([self.words[row] for row in rows], self.vectors[None, rows])

    def embed(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return a float32 array (texts, dim). `precision` has no effect.

        With a `text_table`, a row is the L2-normalized sum of weighted words, and an unseen word counts as the words
        that it is spelt like. Without one, it is the mean vector of the in-vocabulary tokens. A text with no usable
        token gives zeros.

        Raises:
            TypeError: `texts` is a single string, or contains a value that is not a string.
        """
        return self._embedder.embed(texts)

    def embed_queries(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return the same vectors as `embed`."""
        return self.embed(texts, precision)

    def _format_spelling_hint(self, word: str) -> str:
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import extractOne

        # An imported space has no frequencies, and its file determines its terms.
        if hint := self.tokenizer.format_split_hint(word, suggests_terms=bool(self.frequencies.any())):
            return hint
        candidates = self.words[:_MAX_HINT_CANDIDATES]
        match = extractOne(self.tokenizer.normalize(word), candidates, scorer=OSA.distance, score_cutoff=1)
        return f" Did you mean {match[0]!r}?" if match and len(word) > 3 else ""

    def _encode_batch(self, texts: Sequence[str]) -> Iterator[Encoding]:
        clouds = (self.vectors[sorted(set(self._embedder.look_up_rows(text)))] for text in texts)
        return map(Encoding, self._embedder.embed(texts), clouds, strict=True)

    @cached_property
    def _embedder(self) -> WordEmbedder:
        table = self.text_table or np.ascontiguousarray(self.vectors, np.float32)
        return WordEmbedder(table, self._row_by_word, self.tokenizer)

    @cached_property
    def _row_by_word(self) -> dict[str, int]:
        row_by_word = build_word_index(self.words)
        return _LowercaseFallbackIndex(row_by_word) if self.lowercase_fallback else row_by_word

    @cached_property
    def _vector_norms(self) -> Array:
        """The L2 norm of each vector, with 1 for an all-zero vector so that it is a safe divisor."""
        norms = np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))
        return np.where(norms > 0, norms, 1)

    def _iter_vocabulary_cosines(self, queries: Array) -> Iterator[Array]:
        """Yield each query's cosines with all words."""
        batch_size = max(1, _MAX_COSINES_PER_BATCH // len(self.words))
        for start in range(0, len(queries), batch_size):
            for scores in normalize_rows(queries[start : start + batch_size]) @ self.vectors.T:
                np.divide(scores, self._vector_norms, out=scores)
                yield np.clip(scores, -1, 1, out=scores)

    def _select_top_words(
        self, scores: Array, k: int, exclude: list[int], score_threshold: float = -np.inf
    ) -> list[tuple[str, float]]:
        """Return the `k` best words above `score_threshold`. The rows in `exclude` are set to -inf in `scores`."""
        check_k(k)
        scores[exclude] = -np.inf
        rows = argsort_top_k(scores, k)  # ties go to the more frequent word
        return [(self.words[row], float(scores[row])) for row in rows if scores[row] > score_threshold]


def count_frequent_words(frequencies: Array) -> int:
    """Return the number of leading words that are frequent enough to be compared between versions."""
    word_count = (
        np.count_nonzero(frequencies >= _MIN_FREQUENT_WORD_FREQUENCY) if frequencies.any() else len(frequencies)
    )
    return min(len(frequencies), 10_000, max(200, int(word_count)))


def compute_analogy_scores(a: Array, b: Array, c: Array, rule: AnalogyRule) -> Array:
    """Score candidates from their cosines with the three words, by 3CosAdd or 3CosMul (Levy and Goldberg 2014)."""
    if rule == "add":
        return b - a + c
    if rule == "mul":
        # The cosines are mapped to [0, 1], and an epsilon of 1e-6 at that scale prevents division by zero.
        return (1 + b) * (1 + c) / (2 * (1 + a) + 4e-6)
    raise InputError(f"rule must be 'add' or 'mul', got {rule!r}.")
