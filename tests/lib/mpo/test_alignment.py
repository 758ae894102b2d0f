from typing import NamedTuple

import numpy as np
import pytest
from scipy.stats import ortho_group, unitary_group

from lexloom.alignment import PROCRUSTES_ALIGNER
from lexloom.mpo.alignment import CHANGE_OF_BASIS_ALIGNER
from lexloom.mpo.projection import compute_flat_vectors, fit_projection
from lexloom.mpo.space import MpoSpace
from lexloom.text.tokenizer import Tokenizer
from tests.lib.mpo.helpers import sample_matrices
from tests.lib.spaces.helpers import WORDS

pytestmark = pytest.mark.slow

TEXT = "w1 w7 w3 w3 unknown w9"


class Spaces(NamedTuple):
    reference: MpoSpace
    unaligned: MpoSpace  # the reference in a random basis
    aligned: MpoSpace  # after saving and reopening


def create_mpo_space(matrices):
    vectors = compute_flat_vectors(matrices, fit_projection(matrices))[:-1]
    return MpoSpace(WORDS, vectors, np.full(len(WORDS), 50), Tokenizer(), matrices=matrices, curve={})


@pytest.fixture(
    scope="module",
    params=[(4, None, np.complex64), (4, None, np.float32), (18, 2, np.complex64), (18, (5, 2), np.complex64)],
    ids=["complex", "real", "low-rank", "tiers"],
)
def spaces(request, tmp_path_factory):
    dim, rank, dtype = request.param
    reference = create_mpo_space(sample_matrices(len(WORDS) + 1, dim, rank, dtype))
    basis = (unitary_group if dtype is np.complex64 else ortho_group).rvs(dim, random_state=1)
    unaligned = create_mpo_space(reference.matrices.multiply_left_right(basis, basis.conj().T))
    directory = tmp_path_factory.mktemp("aligned")
    CHANGE_OF_BASIS_ALIGNER.align(unaligned, reference).save(directory)
    return Spaces(reference, unaligned, MpoSpace.open(directory))


def test_alignment_recovers_the_reference_matrices(spaces):
    np.testing.assert_allclose(spaces.aligned.matrices.to_dense(), spaces.reference.matrices.to_dense(), atol=1e-3)


def test_alignment_recovers_the_reference_vectors(spaces):
    anchor = PROCRUSTES_ALIGNER.build_anchor(spaces.reference)
    assert PROCRUSTES_ALIGNER.measure_mismatch(anchor, spaces.aligned)["error"] < 0.01


def test_alignment_preserves_scores(spaces):
    assert spaces.aligned.score([TEXT]) == pytest.approx(spaces.unaligned.score([TEXT]), rel=1e-4)


def test_basis_maps_aligned_contexts_to_the_original_contexts(spaces):
    actual = spaces.aligned.contexts(TEXT).left @ spaces.aligned.basis
    np.testing.assert_allclose(actual, spaces.unaligned.contexts(TEXT).left, atol=1e-3)


def test_original_inverts_the_alignment(spaces):
    original = spaces.aligned.original()
    np.testing.assert_allclose(original.matrices.to_dense(), spaces.unaligned.matrices.to_dense(), atol=1e-4)
    np.testing.assert_allclose(original.vectors, spaces.unaligned.vectors, atol=1e-4)
