import pytest
from scipy.stats import ortho_group

from lexloom.drift import compute_drift
from tests.lib.spaces.helpers import DIM, WORDS, create_random_space, create_word_space


@pytest.fixture(scope="module")
def report():
    """The drift after moving w5 onto w300, renaming the last two words, and rotating the space."""
    old = create_random_space()
    vectors = old.vectors.copy()
    vectors[5] = vectors[300]
    rotation = ortho_group.rvs(DIM, random_state=0)
    return compute_drift(old, create_word_space([*WORDS[:-2], "new", "newer"], vectors @ rotation, frequency=50))


def test_drift_lists_vocabulary_changes(report):
    assert report["gained_words"] == ["new", "newer"]
    assert report["lost_words"] == WORDS[-2:]
    assert report["kept"] == 698 / 700


def test_moved_word_has_the_largest_shift(report):
    assert report["shifted"][0]["word"] == "w5"
    assert report["shifted"][0]["after"][0] == "w300"


def test_one_moved_word_reduces_overlap_slightly(report):
    assert 0.99 < report["overlap"] < 1


def test_identical_spaces_have_no_drift():
    space = create_random_space()
    report = compute_drift(space, space)
    assert (report["overlap"], report["shifted"]) == (1, [])
