"""Measures how far a static table has moved from the champion's. The module implements `lexloom.alignment.Aligner`."""

import numpy as np

from lexloom.alignment import Anchor, Mismatch, build_probe_texts, compute_error, measure_text_error
from lexloom.arrays import normalize_rows
from lexloom.spaces.words import count_frequent_words
from lexloom.static.space import StaticSpace, WordTableSpace

_ANCHOR_WORD_STRIDE = 10


def align(space: StaticSpace, reference: StaticSpace) -> StaticSpace | None:
    """Training continues from the champion, so the table already has its basis."""
    if not (isinstance(space, WordTableSpace) and isinstance(reference, WordTableSpace)):
        return None
    has_same_dim = space.table.rows.shape[1] == reference.table.rows.shape[1]
    return space if has_same_dim and space.tokenizer.is_compatible(reference.tokenizer) else None


def build_anchor(space: WordTableSpace) -> Anchor:
    frequent_count = count_frequent_words(space.vocabulary.frequencies)
    words, frequencies = space.vocabulary.words[:frequent_count], space.vocabulary.frequencies[:frequent_count]
    anchor_words, texts = words[::_ANCHOR_WORD_STRIDE], build_probe_texts(words, frequencies)
    return Anchor(anchor_words, space.embed(anchor_words), texts, space.embed(texts))


def measure_mismatch(anchor: Anchor, space: WordTableSpace) -> Mismatch:
    """`found` searches among the anchor's words."""
    vectors = space.embed(anchor.words)
    nearest_indices = (normalize_rows(anchor.vectors) @ vectors.T).argmax(axis=1)
    recall = float(np.mean(nearest_indices == np.arange(len(vectors))))
    mismatch = Mismatch(error=compute_error(anchor.vectors, vectors), found=recall, words=len(vectors))
    return measure_text_error(mismatch, anchor, space)
