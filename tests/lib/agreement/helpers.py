from scipy.spatial.distance import pdist, squareform


def compute_distances(points):
    return squareform(pdist(points))


def sample_correlated_matrices(rng, size, noise=1.0):
    """Return the distance matrices of `size` random points and of a noisy copy of them."""
    points = rng.standard_normal((size, 3))
    return compute_distances(points), compute_distances(points + noise * rng.standard_normal((size, 3)))
