import numpy as np
import pytest

from lexloom.mpo.matrices import Matrices
from lexloom.mpo.polarizers import evaluate_spectral_radius, make_schatten_polarizer, polarize_matrices
from tests.lib.mpo.helpers import sample_matrices


@pytest.mark.parametrize(
    "polarizer",
    [make_schatten_polarizer(2), make_schatten_polarizer(3), evaluate_spectral_radius],
    ids=["M0(2)", "M0(3)", "M1"],
)
@pytest.mark.parametrize("rank", [None, 2, (3, 1)])
def test_polarization_removes_random_phases(polarizer, rank):
    rng = np.random.default_rng(0)
    positive = sample_matrices(30, 5, rank, np.float32).map_tiers(
        lambda tier: Matrices(tuple(np.abs(factor).astype(np.complex64) for factor in tier.factors))
    )
    rotated = positive.scale_by(np.exp(2j * np.pi * rng.random(30)))
    polarized = polarize_matrices(rotated, rng.random(30), polarizer)
    np.testing.assert_allclose(polarized.to_dense(), positive.to_dense(), atol=2e-3)
