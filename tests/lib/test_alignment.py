from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.stats import ortho_group

from lexloom.alignment import PROCRUSTES_ALIGNER
from lexloom.arrays import normalize_rows
from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from tests.lib.spaces.helpers import DIM, WORDS, create_random_space, create_word_space

DISJOINT_WORDS = [word + "x" for word in WORDS]


@pytest.fixture(scope="module")
def reference():
    return create_random_space()


@pytest.fixture(scope="module")
def anchor(reference):
    return PROCRUSTES_ALIGNER.build_anchor(reference)


@pytest.fixture(scope="module")
def unaligned(reference):
    """The reference with noise, a random rotation and the vocabulary in reverse order."""
    noise = 0.1 * np.random.default_rng(1).standard_normal(reference.vectors.shape)
    vectors = (reference.vectors + noise)[::-1] @ ortho_group.rvs(DIM, random_state=0)
    return create_word_space(WORDS[::-1], vectors, frequency=50)


@pytest.fixture(scope="module")
def aligned(unaligned, reference):
    return PROCRUSTES_ALIGNER.align(unaligned, reference)


def select_unit_vectors(space, words):
    return normalize_rows(space.vectors[[space.row(word) for word in words]])


def test_rotation_equals_scipy_procrustes_without_the_anchor_words(reference, anchor, unaligned, aligned):
    words = [word for word in WORDS if word not in anchor.words]
    expected, _ = orthogonal_procrustes(select_unit_vectors(unaligned, words), select_unit_vectors(reference, words))
    np.testing.assert_allclose(aligned.rotation, expected, atol=1e-5)


def test_mismatch_is_small_after_alignment(anchor, aligned):
    error = pytest.approx(0.005, abs=0.002)
    expected = {"error": error, "text_error": error, "found": 1, "words": len(anchor.words)}
    assert PROCRUSTES_ALIGNER.measure_mismatch(anchor, aligned) == expected


def test_mismatch_is_large_before_alignment(anchor, unaligned):
    assert PROCRUSTES_ALIGNER.measure_mismatch(anchor, unaligned)["error"] > 0.7


def test_mismatch_is_one_for_a_disjoint_vocabulary(reference, anchor):
    assert PROCRUSTES_ALIGNER.measure_mismatch(anchor, replace(reference, words=DISJOINT_WORDS))["error"] == 1


def test_original_inverts_the_saved_rotation(unaligned, aligned, tmp_path):
    aligned.save(tmp_path)
    np.testing.assert_allclose(WordSpace.open(tmp_path).original().vectors, unaligned.vectors, atol=1e-5)


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param({"vectors": np.ones((len(WORDS), 5), np.float32)}, id="dim"),
        pytest.param({"tokenizer": Tokenizer(lowercase=False)}, id="tokenizer"),
        pytest.param({"words": DISJOINT_WORDS}, id="vocabulary"),
    ],
)
def test_align_returns_none_for_an_incompatible_space(reference, overrides):
    assert PROCRUSTES_ALIGNER.align(replace(reference, **overrides), reference) is None
