"""The fitness function of a poem, and the search that maximizes it. A poem is an array of candidate indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexloom.arrays import Array, normalize_rows
from lexloom.poems.settings import PoemSettings

_STANZA_BREAK_WEIGHT = 0.3  # of adjacent lines in different stanzas, relative to those in one stanza
_RESTART_COUNT = 4


@dataclass(frozen=True)
class Goal:
    """A weighted mean of the scores of pairs of lines. The scores of individual lines are on the diagonal."""

    scores: Array  # (candidates, candidates), symmetric
    weights: Array  # (lines, lines), symmetric, with a sum of 1

    def compute_score(self, poem: Array) -> float:
        return float((self.weights * self.scores[np.ix_(poem, poem)]).sum())

    def score_candidates(self, poem: Array, line_index: int) -> Array:
        """Return each candidate's contribution to the score if it replaced the line at `line_index`."""
        pair_weights = 2 * self.weights[line_index] * (np.arange(len(poem)) != line_index)
        is_paired = pair_weights > 0
        pair_scores = pair_weights[is_paired] @ self.scores[poem[is_paired]]
        return pair_scores + self.weights[line_index, line_index] * self.scores.diagonal()


def build_goals(
    tokenized_candidates: Sequence[list[str]],
    vectors: Array,
    stem_overlaps: Array,
    grammar_scores: Array | None,
    settings: PoemSettings,
) -> dict[str, Goal]:
    """`vectors` and `grammar_scores` have one row per candidate. `stem_overlaps` is (candidates, candidates)."""
    line_weights = np.eye(settings.lines) / settings.lines
    pair_weights = _build_pair_weights(settings.lines, settings.stanza)
    word_counts = np.array([len(words) for words in tokenized_candidates])
    letter_counts = np.array([sum(map(len, words)) for words in tokenized_candidates])
    # The automated readability index.
    grades = np.maximum(0, 4.71 * letter_counts / word_counts + 0.5 * word_counts - 21.43)
    prefix_ids = np.unique_inverse([" ".join(words[:2]) for words in tokenized_candidates]).inverse_indices
    similarities = np.maximum(np.sqrt(stem_overlaps), prefix_ids[:, None] == prefix_ids)
    goals = {
        "coherence": Goal(normalize_rows(vectors) @ normalize_rows(vectors).T, pair_weights),
        "variety": Goal(1 - similarities, pair_weights),
        "length": Goal(np.diag(1 / (1 + ((word_counts - settings.line_length) / 4) ** 2)), line_weights),
        "reading": Goal(np.diag(1 / (1 + ((grades - settings.reading_level) / 8) ** 2)), line_weights),
    }
    if grammar_scores is not None:
        goals["grammar"] = Goal(np.diag(np.nan_to_num(grammar_scores)), line_weights)
    return goals


def _build_pair_weights(line_count: int, stanza_size: int) -> Array:
    """Distribute half of the weight over all pairs of lines, and half over the adjacent pairs."""
    uniform = (1 - np.eye(line_count)) / line_count / (line_count - 1)
    indices = np.arange(line_count - 1)
    adjacent = np.zeros((line_count, line_count))
    adjacent[indices, indices + 1] = np.where((indices + 1) % stanza_size, 1, _STANZA_BREAK_WEIGHT)
    adjacent = (adjacent + adjacent.T) / adjacent.sum() / 2
    return (uniform + adjacent) / 2


def search_best_poem(goals: dict[str, Goal], settings: Any, rng: np.random.Generator) -> Array:
    """Run hill climbing with random restarts. A move replaces a line, swaps two lines, or reverses a range of lines."""
    weighted_goals = [Goal(goal.scores, getattr(settings.goals, name) * goal.weights) for name, goal in goals.items()]
    candidate_count = len(weighted_goals[0].scores)
    initial_poems = [rng.permutation(candidate_count)[: settings.lines] for _ in range(_RESTART_COUNT)]
    local_optima = [_find_local_optimum(weighted_goals, poem) for poem in initial_poems]
    return max(local_optima, key=lambda poem: _compute_fitness(weighted_goals, poem))


def _compute_fitness(goals: list[Goal], poem: Array) -> float:
    return sum(goal.compute_score(poem) for goal in goals)


def _find_local_optimum(goals: list[Goal], poem: Array) -> Array:
    previous_fitness = -np.inf
    while (fitness := _compute_fitness(goals, poem)) > previous_fitness + 1e-9:
        previous_fitness = fitness
        for line_index in range(len(poem)):
            gains = sum((goal.score_candidates(poem, line_index) for goal in goals), np.zeros(len(goals[0].scores)))
            gains[np.delete(poem, line_index)] = -np.inf
            poem[line_index] = gains.argmax()
        poem = _reorder_lines(goals, poem)
    return poem


def _reorder_lines(goals: list[Goal], poem: Array) -> Array:
    """Apply the best swap or reversal from each line. Only the terms for adjacent lines depend on the order."""
    indices = np.arange(len(poem))
    transitions = indices[:-1]  # transition t is from line t to line t + 1
    # gains[t, i, j] is the score of lines i and j at transition t, in excess of the uniform weight of every pair.
    gains = np.zeros((len(transitions), len(poem), len(poem)))
    for goal in goals:
        if goal.weights[0, 1]:
            excess_weights = goal.weights[transitions, transitions + 1] - goal.weights[0, -1]
            gains += np.multiply.outer(excess_weights, goal.scores[np.ix_(poem, poem)])
    order = indices
    for first in transitions:
        last = indices[first:, None]
        swaps = np.where(indices == first, last, np.where(indices == last, first, indices))
        reversals = np.where((first <= indices) & (indices <= last), first + last - indices, indices)
        orders = order[np.hstack([swaps, reversals]).reshape(-1, len(poem))]
        order = orders[gains[transitions, orders[:, :-1], orders[:, 1:]].sum(axis=1).argmax()]
    return poem[order]
