import numpy as np
import pytest

from lexloom.bayes.grids import GridProfiles
from lexloom.errors import InputError
from tests.lib.bayes.helpers import compute_reference_representation


@pytest.fixture(scope="module")
def grids():
    """Random grids in which token 6 is at offset (1, 2) from each token 0."""
    grids = np.random.default_rng(0).integers(-1, 6, (400, 5, 6))
    grids[:, 1:, 2:][grids[:, :-1, :-2] == 0] = 6
    return grids


@pytest.fixture(scope="module")
def model(grids):
    return GridProfiles.fit(grids, threshold=0)


def test_profiles_recover_offset_between_tokens(model):
    scores = model.profiles.toarray().reshape(7, 7, 24)
    assert model.offsets[scores[0, 6].argmax()].tolist() == [1, 2]
    assert model.offsets[scores[6, 0].argmax()].tolist() == [-1, -2]


def test_grid_representation_matches_reference(grids, model):
    offsets = list(map(tuple, model.offsets.tolist()))
    scores = model.profiles.toarray().reshape(7, 7, 24)

    def list_window(position):
        return [(tuple(np.add(position, offset)), offset) for offset in offsets]

    def shift_slot(offset, slot):
        target = offset if slot is None else tuple(np.add(offset, offsets[slot]))
        return offsets.index(target) if target in offsets else None

    expected = []
    for grid in grids[:3]:
        tokens = {position: token for position, token in np.ndenumerate(grid) if token >= 0}
        expected.append(compute_reference_representation(scores, tokens, list_window, shift_slot))
    np.testing.assert_allclose(model.represent(grids[:3]).toarray(), expected, atol=1e-5)


def test_fit_rejects_float_grids(grids):
    with pytest.raises(InputError, match="grids must be integers"):
        GridProfiles.fit(grids / 2)
