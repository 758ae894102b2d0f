"""Aligns a new space with a reference space, so that vectors stored from the reference remain usable."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, Protocol, TypedDict

import numpy as np

from lexloom.arrays import Array, normalize_rows
from lexloom.spaces import Space
from lexloom.spaces.words import WordSpace

_MAX_FIT_WORDS = 20_000  # the most frequent
_HELD_OUT_MODULUS = 10  # one word in this many is held out
_PROBE_TEXT_COUNT, _PROBE_TEXT_WORDS = 200, 100


class Mismatch(TypedDict):
    error: float  # 1 minus the mean cosine between a word's old and new vector
    found: float  # top-1 recall: the fraction of old vectors whose nearest new vector belongs to the same word
    words: int  # the number of anchor words that were compared
    text_error: NotRequired[float]  # 1 minus the mean cosine between a probe text's old and new vector


@dataclass(frozen=True)
class Anchor:
    """The vectors of held-out words and of probe texts, which later versions are compared with."""

    words: list[str]
    vectors: Array
    texts: Sequence[str] = ()
    text_vectors: Array | None = None


class Aligner(Protocol):
    """How a method aligns its spaces, and measures the error that remains."""

    def align(self, space: Any, reference: Any) -> Space | None:
        """Return `space` aligned with `reference`, or None if they are incompatible."""

    def build_anchor(self, space: Any) -> Anchor: ...

    def measure_mismatch(self, anchor: Anchor, space: Any) -> Mismatch: ...


@dataclass(frozen=True)
class WordAligner:
    # Takes the space, the reference, and the row indices of the same words in each.
    fit_alignment: Callable[[Any, Any, Array, Array], WordSpace | None]

    def align(self, space: WordSpace, reference: WordSpace) -> WordSpace | None:
        if not space.tokenizer.is_compatible(reference.tokenizer):
            return None
        if space.vectors.shape[1] != reference.vectors.shape[1] or space.pooling != reference.pooling:
            return None
        fit_words = [word for word in space.words[:_MAX_FIT_WORDS] if word in reference and not _is_held_out(word)]
        if not fit_words:
            return None
        rows = np.array([space.row(word) for word in fit_words])
        reference_rows = np.array([reference.row(word) for word in fit_words])
        return self.fit_alignment(space, reference, rows, reference_rows)

    def build_anchor(self, space: WordSpace) -> Anchor:
        """Select the frequent words that are held out from every alignment and have a nonzero vector."""
        frequent_words = space.words[: space.frequent_word_count]
        rows = [row for row, word in enumerate(frequent_words) if _is_held_out(word) and space.vectors[row].any()]
        texts = build_probe_texts(frequent_words, space.frequencies[: len(frequent_words)])
        return Anchor([space.words[row] for row in rows], space.vectors[rows], texts, space.embed(texts))

    def measure_mismatch(self, anchor: Anchor, space: WordSpace) -> Mismatch:
        """Compare `space` with `anchor`. With no word in common, compatibility is unverified, so the error is 1."""
        anchor_rows = [row for row, word in enumerate(anchor.words) if word in space]
        if not anchor_rows:
            return Mismatch(error=1.0, found=0.0, words=0)
        words = [anchor.words[row] for row in anchor_rows]
        old_vectors = normalize_rows(anchor.vectors[anchor_rows])
        error = compute_error(old_vectors, space.vectors[[space.row(word) for word in words]])
        nearest_words = space.nearest(old_vectors, 1)
        is_recalled = [word in dict(neighbors) for word, neighbors in zip(words, nearest_words, strict=True)]
        mismatch = Mismatch(error=error, found=float(np.mean(is_recalled)), words=len(words))
        return measure_text_error(mismatch, anchor, space)


def build_probe_texts(words: Sequence[str], frequencies: Array) -> list[str]:
    """Return texts of randomly drawn words. Versions store them, so they must not be the corpus's own texts."""
    probabilities = (frequencies + 1) / (frequencies + 1).sum()
    rows = np.random.default_rng(0).choice(len(words), (_PROBE_TEXT_COUNT, _PROBE_TEXT_WORDS), p=probabilities)
    return [" ".join(words[row] for row in text_rows) for text_rows in rows.tolist()]


def measure_text_error(mismatch: Mismatch, anchor: Anchor, space: Space) -> Mismatch:
    """Return `mismatch` with its `text_error`, if `anchor` has a probe text with a nonzero vector."""
    if anchor.text_vectors is None or not (is_nonzero := anchor.text_vectors.any(axis=1)).any():
        return mismatch
    return mismatch | {
        "text_error": compute_error(anchor.text_vectors[is_nonzero], space.embed(anchor.texts)[is_nonzero])
    }


def compute_error(old_vectors: Array, new_vectors: Array) -> float:
    return max(0.0, 1 - float(np.vecdot(normalize_rows(old_vectors), normalize_rows(new_vectors)).mean()))


def align_by_procrustes(space: WordSpace, reference: WordSpace, rows: Array, reference_rows: Array) -> WordSpace:
    """Apply the orthogonal map that maximizes the sum of cosines (Schönemann 1966). It preserves norms and angles."""
    pairs = [(space.vectors[rows], reference.vectors[reference_rows])]
    if space.text_table and reference.text_table:  # whitening emphasizes other directions than the word vectors do
        pairs.append((space.text_table.rows[rows], reference.text_table.rows[reference_rows]))
    cross_products = np.sum(
        [normalize_rows(new.astype(np.float32)).T @ normalize_rows(old.astype(np.float32)) for new, old in pairs],
        axis=0,
    )
    return space.apply_rotation(compute_nearest_unitary(cross_products.astype(np.float64)).astype(np.float32))


PROCRUSTES_ALIGNER = WordAligner(align_by_procrustes)


def compute_nearest_unitary(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _is_held_out(word: str) -> bool:
    """Decide by a hash of the word, so that every version holds out the same words."""
    return zlib.crc32(word.encode()) % _HELD_OUT_MODULUS == 0
