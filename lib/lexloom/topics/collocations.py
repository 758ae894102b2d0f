"""Bigrams and trigrams that are more frequent than independence predicts (Manning and Schütze 1999, ch. 5)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, Literal

import numpy as np
from pydantic import Field

from lexloom.arrays import Array
from lexloom.settings import StrictSettings, validate_settings
from lexloom.spaces import validate_texts
from lexloom.text.blocks import TokenBlock
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.text.tokenizer import Tokenizer

AssociationMeasure = Literal["pmi", "likelihood-ratio"]
# Maps a subset of the positions in an n-gram to the number of windows that match each n-gram at those positions.
type MarginalCounts = dict[tuple[int, ...], Any]


class CollocationFinder(StrictSettings):
    size: Literal[2, 3] = 2
    gap: int = Field(0, ge=0, le=4)  # the maximum number of skipped words, so the window is size + gap
    min_count: int = Field(3, ge=1)
    measure: AssociationMeasure = "likelihood-ratio"

    def find_collocations(self, block: TokenBlock) -> Collocations:
        """Score the n-grams in `block`. An n-gram never spans two texts."""
        vocabulary, word_ids = np.unique(block.tokens, return_inverse=True)
        token_text_indices = np.arange(len(block.offsets) - 1).repeat(np.diff(block.offsets))
        # A pattern is the offsets of an n-gram's other words from its first word.
        patterns = list(combinations(range(1, self.size + self.gap), self.size - 1))

        def find_occurrences(pattern: Sequence[int]) -> tuple[Array, Array]:
            starts = np.flatnonzero(token_text_indices[pattern[-1] :] == token_text_indices[: -pattern[-1]])
            return np.column_stack([word_ids[starts + offset] for offset in (0, *pattern)]), token_text_indices[starts]

        occurrences, text_indices = map(np.concatenate, zip(*map(find_occurrences, patterns), strict=True))
        _, first_indices, inverse_indices, counts = np.unique_all(_compute_keys(occurrences, len(vocabulary)))
        frequent = np.flatnonzero(counts >= self.min_count)
        ngrams = occurrences[first_indices[frequent]]
        counts = counts[frequent]

        # Each token starts one window per pattern.
        marginals: MarginalCounts = {(): len(word_ids) * len(patterns)}
        for position in range(self.size):
            marginals[position,] = np.bincount(word_ids)[ngrams[:, position]] * len(patterns)
        if self.size == 3:
            leading_pairs = np.concatenate([find_occurrences(pattern[:1])[0] for pattern in patterns])
            for positions, pairs in ((0, 1), leading_pairs), ((1, 2), leading_pairs), ((0, 2), occurrences[:, ::2]):
                marginals[positions] = _count_pairs(pairs, ngrams[:, positions], len(vocabulary))
        marginals[tuple(range(self.size))] = counts

        if self.measure == "pmi":
            scores = _compute_pmi(marginals, self.size)
        else:
            scores = _compute_likelihood_ratio(marginals, self.size)
            if self.size == 2:  # for bigrams, the windows of a token count as one
                scores /= len(patterns)
        order = np.argsort(-scores, kind="stable")
        ranks = np.full(len(first_indices), -1)
        ranks[frequent[order]] = np.arange(len(order))
        ngram_indices = ranks[inverse_indices]
        is_ranked = ngram_indices >= 0
        return Collocations(
            vocabulary[ngrams[order]], counts[order], scores[order], ngram_indices[is_ranked], text_indices[is_ranked]
        )


@dataclass(frozen=True)
class Collocations:
    ngrams: Array  # (count, size), in descending order of score
    counts: Array
    scores: Array
    ngram_indices: Array  # the n-gram of each occurrence
    text_indices: Array  # the text of each occurrence


def collocations(texts: Sequence[str], **settings: object) -> list[tuple[tuple[str, ...], float]]:
    """Return the n-grams of `texts` as (words, score) pairs, in descending order of score.

    Args:
        texts: The texts, which the default tokenizer splits. An n-gram never spans two texts.
        size: The n-gram length, 2 (default) or 3.
        gap: The maximum number of skipped words inside an n-gram, from 0 (default) to 4.
        min_count: The minimum number of occurrences. Defaults to 3.
        measure: "likelihood-ratio" (default) or "pmi".

    Raises:
        InputError: A setting is unknown or out of range.
    """
    tokenized = TokenizedTexts.from_texts(validate_texts(texts), Tokenizer())
    result = validate_settings(CollocationFinder, settings).find_collocations(tokenized.block)
    ngrams = (tuple(tokenized.words[word_id] for word_id in ngram) for ngram in result.ngrams.tolist())
    return list(zip(ngrams, result.scores.tolist(), strict=True))


def _compute_keys(ngrams: Array, vocabulary_size: int) -> Array:
    """Return one integer per n-gram. For trigrams the leading pairs are renumbered first, to avoid overflow."""
    keys = ngrams[:, 0] * vocabulary_size + ngrams[:, 1]
    return keys if ngrams.shape[1] == 2 else np.unique_inverse(keys).inverse_indices * vocabulary_size + ngrams[:, 2]


def _count_pairs(pairs: Array, queries: Array, vocabulary_size: int) -> Array:
    """Return how often each row of `queries` occurs in `pairs`."""
    keys = np.sort(_compute_keys(pairs, vocabulary_size))
    query_keys = _compute_keys(queries, vocabulary_size)
    return keys.searchsorted(query_keys, "right") - keys.searchsorted(query_keys)


def _compute_pmi(marginals: MarginalCounts, size: int) -> Array:
    window_count = marginals[()]
    expected_probabilities = np.prod([marginals[position,] / window_count for position in range(size)], axis=0)
    return np.log2(marginals[tuple(range(size))] / window_count / expected_probabilities)


def _compute_likelihood_ratio(marginals: MarginalCounts, size: int) -> Array:
    """Return G² of the contingency table that has one axis per position: whether the n-gram's word matches there."""
    window_count = marginals[()]
    probabilities = [marginals[position,] / window_count for position in range(size)]
    total = np.zeros(len(marginals[0,]))
    for cell in product((True, False), repeat=size):
        matching = {position for position in range(size) if cell[position]}
        observed = sum(  # by inclusion-exclusion
            (-1) ** (len(positions) - len(matching)) * count
            for positions, count in marginals.items()
            if matching.issubset(positions)
        )
        factors = [
            probability if matches else 1 - probability
            for matches, probability in zip(cell, probabilities, strict=True)
        ]
        expected = window_count * np.prod(factors, axis=0)
        is_defined = (observed > 0) & (expected > 0)
        total += observed * np.log(np.divide(observed, expected, out=np.ones_like(total), where=is_defined))
    return 2 * total
