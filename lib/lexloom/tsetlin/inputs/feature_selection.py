"""Selects the features that best discriminate between labels."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array

from lexloom.arrays import Array, argsort_top_k
from lexloom.text.tokenized_texts import TokenizedTexts, build_word_index
from lexloom.tsetlin.inputs.base import build_indicator_matrix

_KEY_RADIX = 1 << 17  # bounds the word ids, so that two of them and a text index fit in an int64
_MIN_JOINT_TEXT_COUNT = 5
_MIN_JOINT_LIFT = 3  # observed count over the expected count under independence


def select_discriminative_ngrams(
    texts: TokenizedTexts, labels: Array, max_features: int, window: int = 0, joint: bool = False
) -> tuple[list[list[str]], csr_array]:
    """Return the n-grams and their indicator matrix, of shape (texts, n-grams).

    With `joint`, a pair is a candidate only if its words co-occur more often than expected under independence.
    """
    words = texts.get_most_frequent(_KEY_RADIX - 1)
    keys, indicators = extract_ngrams(texts, texts.lookup_token_ids(build_word_index(words)), window)
    first_ids, remainders = np.divmod(keys, _KEY_RADIX)
    second_ids = remainders - 1  # -1 for a unigram
    candidates = np.arange(len(keys))
    if joint:
        token_count = len(texts.document_indices)
        probabilities = -np.sort(-texts.frequencies) / token_count
        expected_counts = window * token_count * probabilities[first_ids] * probabilities[second_ids]
        min_counts = np.maximum(_MIN_JOINT_TEXT_COUNT, _MIN_JOINT_LIFT * expected_counts)
        candidates = candidates[(second_ids < 0) | (np.diff(indicators.indptr) >= min_counts)]
    candidate_indicators = indicators[:, candidates] if joint else indicators
    selected = candidates[select_discriminative_columns(candidate_indicators, labels, max_features)]
    ngrams = [
        [words[first_id], words[second_id]] if second_id >= 0 else [words[first_id]]
        for first_id, second_id in zip(first_ids[selected], second_ids[selected], strict=True)
    ]
    return ngrams, indicators[:, selected].tocsr()


def compute_ngram_key(first_id: Any, second_id: Any = -1) -> Any:
    return first_id * _KEY_RADIX + second_id + 1


def extract_ngrams(texts: TokenizedTexts, word_ids: Array, window: int) -> tuple[Array, csc_array]:
    """Return the sorted keys of all n-grams that occur, and their indicator matrix, of shape (texts, n-grams)."""
    text_count = len(texts.texts)
    first_ids = word_ids.astype(np.int64)
    cells_by_distance = []
    for distance in range(window + 1):
        second_ids = texts.shift_ids(word_ids, distance) if distance else -1
        in_vocabulary = (word_ids >= 0) & (second_ids >= 0 if distance else True)
        cells_by_distance.append(
            (compute_ngram_key(first_ids, second_ids) * text_count + texts.document_indices)[in_vocabulary]
        )
    cells = np.concatenate(cells_by_distance)
    cells.sort()
    keys, text_indices = np.divmod(cells[np.diff(cells, prepend=-1) > 0], text_count)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    column_offsets = np.append(starts, len(keys))
    indicators = csc_array((np.ones(len(keys), np.float32), text_indices, column_offsets), (text_count, len(starts)))
    return keys[starts], indicators


def select_discriminative_columns(indicators: Any, labels: Array, max_features: int) -> Array:
    """Return the columns with the largest likelihood-ratio χ² against `labels`. Pearson's χ² favors rare labels."""
    class_indicators = build_indicator_matrix(labels, np.arange(len(labels)), (labels.max() + 1, len(labels)))
    observed = (indicators.T @ class_indicators.T).astype(np.float64).tocsr()
    totals = observed.sum(axis=1)
    class_priors = np.bincount(labels) / len(labels)
    observed.data *= np.log(observed.data / class_priors[observed.indices] / totals.repeat(np.diff(observed.indptr)))
    scores = observed.sum(axis=1)
    nonempty_columns = np.flatnonzero(totals)
    return nonempty_columns[argsort_top_k(scores[nonempty_columns].round(6), max_features)]
