"""Brute-force search in float64, which uses none of Lexloom's code."""

import numpy as np


def search_reference(query, vectors, ids, k, mask=True):
    """Return the positions and the cosines of the best row of each of the `k` best ids. Earlier rows win ties."""
    query, vectors = np.asarray(query, np.float64), np.asarray(vectors, np.float64)
    norms = np.linalg.norm(vectors, axis=1) * np.linalg.norm(query)
    cosines = {row: (vectors[row] * query).sum() / norms[row] for row in np.flatnonzero((norms > 0) & mask).tolist()}
    best_rows = {}
    for row in sorted(cosines, key=lambda row: -cosines[row]):
        best_rows.setdefault(ids[row], row)
    positions = list(best_rows.values())[:k]
    return positions, [cosines[row] for row in positions]
