"""The algorithms from scikit-learn: the baselines for LapPLSI, and its initialization."""

import warnings
from typing import Any

from scipy.sparse import diags_array
from sklearn.cluster import KMeans
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.extmath import randomized_svd

from lexloom.arrays import Array, normalize_rows
from lexloom.topics.model import normalize_l1

_MAX_LSI_COMPONENTS = 128
_MAX_K_MEANS_SAMPLES = 50_000
_DIFFUSION_STEPS = 10
_RESTART_PROBABILITY = 0.15


def fit_lda(counts: Any, settings: Any) -> tuple[Array, Array]:
    """Return the mixtures, of shape (texts, dim), and the unnormalized topics, of shape (terms, dim)."""
    model = LatentDirichletAllocation(settings.dim, random_state=settings.seed)
    return model.fit_transform(counts), model.components_.T


def compute_centroids(features: Any, settings: Any, initial_mixtures: Array | None) -> Array:
    """Return the L2-normalized k-means centroids as columns. For LSI, cluster in `settings.dim` SVD components."""
    if settings.algorithm == "lsi":
        _, _, components = randomized_svd(features, min(settings.dim, *features.shape), random_state=settings.seed)
        return components.T @ _fit_centroids(normalize_rows(features @ components.T), settings, initial_mixtures)
    return _fit_centroids(features, settings, initial_mixtures)


def compute_graph_clusters(graph: Any, weights: Any, settings: Any) -> Array:
    """Return the k-means cluster of each text, from its LSI coordinates after diffusion over `graph`.

    This initializes LapPLSI. With random initialization, smoothing that is strong enough to help tends to merge all
    topics.
    """
    component_count = min(3 * settings.dim + 2, _MAX_LSI_COMPONENTS, *weights.shape)
    left_vectors, singular_values, _ = randomized_svd(weights, component_count, n_iter=2, random_state=settings.seed)
    coordinates = normalize_rows(left_vectors * singular_values)
    transitions = (diags_array((1 - _RESTART_PROBABILITY) / (graph.sum(axis=1) + 1e-9)) @ graph).tocsr()
    diffused = coordinates
    for _ in range(_DIFFUSION_STEPS):
        diffused = transitions @ diffused + _RESTART_PROBABILITY * coordinates
    sample = normalize_rows(diffused[:: 1 + len(diffused) // _MAX_K_MEANS_SAMPLES])
    return _fit_k_means(sample, settings).predict(normalize_rows(diffused))


def _fit_centroids(features: Any, settings: Any, initial_mixtures: Array | None) -> Array:
    """`initial_mixtures` is each text's distribution over the clusters of the warm-start space."""
    initial_centroids = None
    if initial_mixtures is not None:
        initial_centroids = (features.T @ normalize_l1(initial_mixtures**4, axis=0)).T
    return normalize_rows(_fit_k_means(features, settings, initial_centroids).cluster_centers_).T


def _fit_k_means(features: Any, settings: Any, initial_centroids: Array | None = None) -> Any:
    options = {"n_init": settings.starts} if initial_centroids is None else {"init": initial_centroids, "n_init": 1}
    # scikit-learn warns if there are fewer distinct rows than clusters.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(settings.dim, **options, random_state=settings.seed).fit(features)
