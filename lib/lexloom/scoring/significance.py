"""Turns the values of items into a score with a bootstrap interval, and compares systems on the same items.

A resample and a permutation are both rows of item weights, so each statistic is written once, for weighted items.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import TypedDict

import numpy as np

from lexloom.arrays import Array

SIGNIFICANCE_LEVEL = 0.05
_RESAMPLE_COUNT = 1999
_MIN_PERMUTATIONS_PER_PAIR = 100  # so that the smallest p-value is far below Holm's strictest limit
_BATCH_VALUES = 1 << 20
_TOLERANCE = 1e-12  # of a difference between scores that are equal but for rounding


class Interval(TypedDict):
    """An estimate and its 95% percentile bootstrap interval."""

    value: float
    low: float
    high: float


class Comparison(Interval):
    """The difference of `first` minus `second`, which is not negative."""

    first: str
    second: str
    p_value: float  # two-sided, adjusted for the number of pairs
    significant: bool


@dataclass(frozen=True)
class ItemScores:
    """The score is the mean of `values` or, with `ratings`, their Spearman correlation with those. Both are (items,).

    The correlation of constant values counts as 0.
    """

    values: Array
    ratings: Array | None = None
    variance_inflation: float = 1  # of a difference between two systems, if the items are not independent

    def create_statistic(self) -> Callable[[Array], Array]:
        """Return the function from weights (rows, items) to the score of each row."""
        if self.ratings is None:
            return lambda weights: weights @ self.values / weights.sum(axis=1)
        rank_values, rank_ratings = _create_ranker(self.values), _create_ranker(self.ratings)

        def correlate(weights: Array) -> Array:
            left, right = rank_values(weights), rank_ratings(weights)
            weighted_left = weights * left
            scale = np.sqrt(np.vecdot(weighted_left, left) * np.vecdot(weights * right, right))
            return np.vecdot(weighted_left, right) / np.where(scale > 0, scale, 1)

        return correlate

    def compute_score(self) -> float:
        return float(self.create_statistic()(np.ones((1, len(self.values))))[0])

    def resample_scores(self, seed: int) -> Array:
        """Return the score of each bootstrap resample. Equal seeds and item counts give the same resamples."""
        rng, item_count, statistic = np.random.default_rng(seed), len(self.values), self.create_statistic()
        scores = []
        for row_count in _iter_batch_sizes(_RESAMPLE_COUNT, item_count):
            cells = rng.integers(item_count, size=(row_count, item_count)) + item_count * np.arange(row_count)[:, None]
            counts = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape)
            scores.append(statistic(counts.astype(np.float64)))
        return np.concatenate(scores)


def estimate_interval(scores: ItemScores, seed: int = 0) -> Interval:
    return _create_interval(scores.compute_score(), scores.resample_scores(seed))


def compute_p_value(left: ItemScores, right: ItemScores, seed: int = 0, permutations: int = _RESAMPLE_COUNT) -> float:
    """Return the two-sided p-value of a paired permutation test, which swaps the systems' values on random items.

    Unlike a bootstrap test, it keeps its level for a few items too.
    """
    item_count = len(left.values)
    if left.ratings is None:
        pooled = ItemScores(np.concatenate([left.values, right.values]))
    else:  # two systems' cosines have different scales, and only their ranks are exchangeable
        ranks = [compute_percentiles(scores.values) for scores in (left, right)]
        pooled = ItemScores(np.concatenate(ranks), np.tile(left.ratings, 2))
    rng, statistic = np.random.default_rng(seed), pooled.create_statistic()
    observed_difference, extreme_count = abs(left.compute_score() - right.compute_score()), 0
    for row_count in _iter_batch_sizes(permutations, 2 * item_count):
        is_swapped = rng.integers(2, size=(row_count, item_count), dtype=bool)
        weights = np.hstack([~is_swapped, is_swapped]).astype(np.float64)
        differences = (statistic(weights) - statistic(1 - weights)) * left.variance_inflation**0.5
        extreme_count += int(np.count_nonzero(abs(differences) >= observed_difference - _TOLERANCE))
    return (1 + extreme_count) / (1 + permutations)


def compare_systems(scores_by_name: Mapping[str, ItemScores], seed: int = 0) -> list[Comparison]:
    """Compare every pair of systems, in descending order of their scores.

    Holm's adjustment keeps the probability that any pair of equally good systems is `significant` within
    SIGNIFICANCE_LEVEL. The intervals are not adjusted.
    """
    values = {name: scores.compute_score() for name, scores in scores_by_name.items()}
    resampled = {name: scores.resample_scores(seed) for name, scores in scores_by_name.items()}
    pairs = list(combinations(sorted(values, key=lambda name: -values[name]), 2))
    permutations = max(_RESAMPLE_COUNT, _MIN_PERMUTATIONS_PER_PAIR * len(pairs))
    p_values = [
        compute_p_value(scores_by_name[first], scores_by_name[second], seed, permutations) for first, second in pairs
    ]
    comparisons = []
    for (first, second), p_value in zip(pairs, adjust_p_values(np.array(p_values)).tolist(), strict=True):
        difference = values[first] - values[second]
        errors = (resampled[first] - resampled[second] - difference) * scores_by_name[first].variance_inflation ** 0.5
        interval, is_significant = _create_interval(difference, difference + errors), p_value <= SIGNIFICANCE_LEVEL
        comparisons.append(
            Comparison(**interval, first=first, second=second, p_value=p_value, significant=is_significant)
        )
    return comparisons


def adjust_p_values(p_values: Array) -> Array:
    """Apply Holm's step-down adjustment."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def compute_percentiles(values: Array) -> Array:
    """Return each value's rank on a scale from 0 to 100. Equal values share the mean of their ranks."""
    return (_create_ranker(values)(np.ones((1, len(values))))[0] + len(values)) * 50 / len(values)


def _create_interval(value: float, resampled_values: Array) -> Interval:
    low, high = np.quantile(resampled_values, [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2]).tolist()
    return Interval(value=value, low=min(low, value), high=max(high, value))


def _create_ranker(values: Array) -> Callable[[Array], Array]:
    """Return the function from weights (rows, items) to centered average ranks. A weight is a number of copies."""
    order = np.argsort(values)
    sorted_values = values[order]
    starts, stops = sorted_values.searchsorted(values), sorted_values.searchsorted(values, "right")

    def rank_items(weights: Array) -> Array:
        totals = np.zeros((len(weights), len(values) + 1))
        np.cumsum(weights.take(order, axis=1), axis=1, out=totals[:, 1:])
        return totals.take(starts, axis=1) + totals.take(stops, axis=1) - totals[:, -1:]

    return rank_items


def _iter_batch_sizes(row_count: int, row_length: int) -> Iterator[int]:
    batch_size = max(1, _BATCH_VALUES // row_length)
    return (min(batch_size, row_count - start) for start in range(0, row_count, batch_size))
