import numpy as np
import pytest

from lexloom.mpo.initialization import copy_matrices, create_random_matrices
from lexloom.mpo.tiers import TierShape
from tests.lib.mpo.helpers import sample_matrices


@pytest.mark.parametrize("shapes", [None, [TierShape(2, 4), TierShape(3, 2)]], ids=["dense", "tiers"])
def test_random_matrices_have_given_norms(shapes):
    matrices = create_random_matrices(np.arange(5.0), 8, shapes, np.complex64, seed=0)
    np.testing.assert_allclose(np.linalg.matrix_norm(matrices.to_dense()) ** 2, range(5), atol=1e-4)


def test_copy_adapts_each_matrix_to_rank_of_its_new_row():
    source, target = sample_matrices(4, 8, (4, 2), np.complex64), sample_matrices(6, 8, (4, 2), np.complex64, seed=1)
    original, untouched = source.to_dense(), target.to_dense()[[2, 3]]
    copy_matrices(source, np.arange(4), target, np.array([1, 4, 0, 5]))
    actual = target.to_dense()
    left, singular_values, right = np.linalg.svd(original[1])

    np.testing.assert_allclose(actual[[1, 5, 2, 3]], [*original[[0, 3]], *untouched], atol=1e-6)
    np.testing.assert_allclose(actual[4], (left[:, :2] * singular_values[:2]) @ right[:2], atol=1e-5)
    assert np.linalg.matrix_rank(actual[0], 1e-4) == 4
    assert np.linalg.norm(actual[0] - original[2]) < 0.1 * np.linalg.norm(original[2])
