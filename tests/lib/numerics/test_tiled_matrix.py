import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from lexloom.numerics.tiled_matrix import TiledMatrix

DENSE = squareform(pdist(np.random.default_rng(0).random((11, 2))))


@pytest.mark.parametrize("index", [9, (2, 7), (slice(3, 9), -1), ([10, 0, 5], slice(None))])
def test_indexing_equals_array_indexing(index):
    np.testing.assert_array_equal(TiledMatrix.from_matrix(DENSE, tile_size=4)[index], DENSE[index])


def test_conversion_to_array_restores_matrix():
    np.testing.assert_array_equal(TiledMatrix.from_matrix(DENSE, tile_size=4), DENSE)
