from itertools import permutations

import numpy as np
import pytest
from gudhi import hera
from hypothesis import given, settings
from hypothesis import strategies as st

from lexloom.distances import bottleneck_matrix
from lexloom.errors import InputError

# Small integers produce ties, duplicate points and points on the diagonal.
COORDINATE_STRATEGIES = st.sampled_from([st.integers(0, 8).map(float), st.floats(0, 100)])


@st.composite
def draw_diagram_pair(draw, max_bars):
    coordinates = draw(COORDINATE_STRATEGIES)
    has_common_birth = draw(st.booleans())
    births = st.just(1.5) if has_common_birth else coordinates
    births_and_lengths = st.lists(st.tuples(births, coordinates), max_size=max_bars)
    return [np.reshape(draw(births_and_lengths), (-1, 2)).cumsum(axis=1) for _ in range(2)]


@pytest.fixture
def random_diagrams(monkeypatch):
    """Enough diagrams for three threads."""
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    rng = np.random.default_rng(2)
    return [np.cumsum(rng.random((rng.integers(0, 12), 2)), axis=1) for _ in range(200)]


def compute_brute_force_distance(a, b):
    def compute_cost(x, y):  # None is the diagonal
        if x is not None and y is not None:
            return max(abs(x[0] - y[0]), abs(x[1] - y[1]))
        return max(((bar[1] - bar[0]) / 2 for bar in (x, y) if bar is not None), default=0)

    left, right = [*map(tuple, a), *[None] * len(b)], [*map(tuple, b), *[None] * len(a)]
    return min(max(map(compute_cost, left, order, strict=True), default=0) for order in set(permutations(right)))


def compute_distance(a, b):
    return bottleneck_matrix([a, b])[0, 1]


@pytest.mark.slow
@settings(max_examples=300)
@given(draw_diagram_pair(max_bars=4))
def test_distance_equals_brute_force_exactly(pair):
    assert compute_distance(*pair) == compute_brute_force_distance(*pair)


@pytest.mark.slow
@settings(max_examples=300)
@given(draw_diagram_pair(max_bars=25))
def test_distance_equals_persim(pair):
    import persim

    assert compute_distance(*pair) == pytest.approx(persim.bottleneck(*pair), abs=1e-12)


@pytest.mark.parametrize("noise", [0, 0.01, 0.3, 3])
@pytest.mark.parametrize("is_rounded", [False, True])
def test_distance_equals_hera_on_nearly_equal_diagrams(noise, is_rounded):
    rng = np.random.default_rng(1)
    base = np.cumsum(rng.uniform(0, 10, (150, 2)), axis=1)
    diagrams = [np.sort(base[rng.random(150) < 0.99] + rng.normal(0, noise, 2), axis=1) for _ in range(3)]
    diagrams += [np.sort(base + rng.normal(0, noise, base.shape), axis=1) for _ in range(4)]
    diagrams = [np.round(diagram) if is_rounded else diagram for diagram in diagrams]
    diagrams = [diagram[diagram[:, 1] > diagram[:, 0]] for diagram in diagrams]
    expected = [[hera.bottleneck_distance(a, b, delta=0) for b in diagrams] for a in diagrams]
    np.testing.assert_allclose(bottleneck_matrix(diagrams), expected, atol=1e-12)


@pytest.mark.parametrize("min_length", [0.1, 50])
def test_distance_equals_hera_on_large_dense_diagrams(min_length):
    rng = np.random.default_rng(3)
    diagrams = [rng.uniform([0, min_length], [1, min_length + 1], (size, 2)).cumsum(axis=1) for size in (400, 400, 390)]
    diagrams.append(diagrams[0].round(1))
    expected = [hera.bottleneck_distance(diagrams[0], diagram, delta=0) for diagram in diagrams[1:]]
    np.testing.assert_allclose(bottleneck_matrix(diagrams)[0, 1:], expected, atol=1e-12)


def test_distance_is_correct_on_gudhi_counterexample():
    assert compute_distance([[18, 32], [16, 21], [18, 31], [0, 16]], [[17, 22], [11, 21], [8, 27], [15, 20]]) == 8


def test_infinite_bars_are_matched_by_birth():
    assert compute_distance([[5, np.inf], [0, np.inf], [0, 1]], [[2, np.inf], [4, np.inf]]) == 2


def test_finite_bars_contribute_alongside_infinite_bars():
    assert compute_distance([[0, np.inf], [0, 9]], [[0, np.inf]]) == 4.5


def test_unequal_counts_of_infinite_bars_give_infinity():
    assert compute_distance([[0, np.inf]], [[0, 5]]) == np.inf


def test_multithreaded_matrix_is_symmetric(random_diagrams):
    matrix = bottleneck_matrix(random_diagrams)
    np.testing.assert_array_equal(matrix, matrix.T)


def test_rectangular_matrix_equals_rows_of_square_matrix(random_diagrams):
    expected = bottleneck_matrix(random_diagrams)[:70]
    np.testing.assert_array_equal(bottleneck_matrix(random_diagrams[:70], random_diagrams), expected)


def test_empty_list_gives_empty_matrix():
    assert bottleneck_matrix([]).shape == (0, 0)


def test_empty_diagrams_have_zero_distance():
    assert bottleneck_matrix([[], []]).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("diagram", [[[0, np.nan]], [[2, 1]], [[-np.inf, 0]], [1, 2], [[1, 2, 3]]])
def test_invalid_diagram_is_rejected(diagram):
    with pytest.raises(InputError):
        bottleneck_matrix([diagram, []])
