import numpy as np
import pytest

from lexloom.directions import axes, bias, direction, project, without_direction
from lexloom.errors import InputError
from tests.lib.spaces.helpers import create_word_space


def create_biased_space(has_proxy=False):
    """Coordinate 0 is the direction from "man" to "woman". With `has_proxy`, coordinate 1 correlates with it."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((600, 12)) * 0.2
    vectors[:, 0] = rng.choice([-1, 1], 600)
    vectors[:, 1] += vectors[:, 0] * has_proxy
    vectors[:2] = np.outer([1, -1], np.eye(12)[0])
    return create_word_space(["woman", "man", *(f"w{row}" for row in range(598))], vectors)


def measure_remaining_bias(space):
    unit_direction = direction(space, "woman", "man")
    return bias(without_direction(space, unit_direction), space, unit_direction)


def test_project_sorts_words_by_ascending_cosine():
    space = create_biased_space()
    assert project(space, direction(space, "woman", "man"), ["Woman", "man"]) == [("man", -1), ("Woman", 1)]


def test_first_axis_ends_at_the_most_extreme_words():
    [axis] = axes(create_biased_space(), count=1, k=1)
    assert sorted(axis["positive"] + axis["negative"]) == ["man", "woman"]


def test_direction_rejects_identical_vectors():
    with pytest.raises(InputError, match="same vector"):
        direction(create_biased_space(), "man", "MAN")


@pytest.mark.parametrize("has_proxy", [False, True])
def test_bias_is_high_in_the_original_space(has_proxy):
    space = create_biased_space(has_proxy)
    result = bias(space, space, direction(space, "woman", "man"))
    assert result["direct"] > 0.5
    assert result["indirect"] > 0.95


@pytest.mark.parametrize("has_proxy", [False, True])
def test_removing_a_direction_removes_direct_bias(has_proxy):
    assert measure_remaining_bias(create_biased_space(has_proxy))["direct"] < 1e-6


def test_indirect_bias_remains_with_a_proxy_coordinate():
    assert measure_remaining_bias(create_biased_space(has_proxy=True))["indirect"] > 0.95


def test_indirect_bias_vanishes_without_a_proxy_coordinate():
    assert abs(measure_remaining_bias(create_biased_space(has_proxy=False))["indirect"]) < 0.2
