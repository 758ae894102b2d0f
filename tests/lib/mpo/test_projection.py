import numpy as np

from lexloom.mpo.projection import compute_flat_vectors, fit_projection
from tests.lib.mpo.helpers import sample_matrices


def test_flat_vectors_preserve_gram_matrix_cosines_for_any_phase():
    matrices = sample_matrices(40, 30, (5, 2), np.complex64)
    f = matrices.to_dense()
    grams = [gram / np.linalg.norm(gram, axis=(1, 2), keepdims=True) for gram in (f @ f.conj().mT, f.conj().mT @ f)]
    features = np.hstack(grams).reshape(40, -1)
    features -= features.mean(axis=0)
    features /= np.linalg.norm(features, axis=1, keepdims=True)

    vectors = compute_flat_vectors(matrices.scale_by(np.exp(1j * np.arange(40))), fit_projection(matrices))

    assert vectors.shape[1] == 256
    np.testing.assert_allclose(vectors @ vectors.T, (features @ features.conj().T).real, atol=1e-3)
