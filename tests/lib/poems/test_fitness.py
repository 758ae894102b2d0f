from itertools import permutations

import numpy as np
import pytest

from lexloom.poems.fitness import build_goals, search_best_poem
from lexloom.poems.settings import PoemSettings


def test_search_matches_exhaustive_optimum():
    rng = np.random.default_rng(0)
    settings = PoemSettings(lines=4, stanza=2)
    candidates = [[str(index)] * (3 + index) for index in range(7)]
    goals = build_goals(candidates, rng.standard_normal((7, 3)), np.eye(7), None, settings)

    def compute_fitness(poem):
        return sum(getattr(settings.goals, name) * goal.compute_score(np.array(poem)) for name, goal in goals.items())

    expected = max(map(compute_fitness, permutations(range(7), 4)))
    assert compute_fitness(search_best_poem(goals, settings, rng)) == pytest.approx(expected)
