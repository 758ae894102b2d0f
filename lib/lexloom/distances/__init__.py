"""Pairwise distances.

With one sequence, each function returns its symmetric distance matrix. With a second sequence, it returns a row for
each item of the first and a column for each item of the second.
"""

from lexloom.distances.bottleneck import bottleneck_matrix
from lexloom.distances.cosine import angular_matrix, cosine_matrix
from lexloom.distances.edit import levenshtein_matrix, normalized_levenshtein_matrix

__all__ = [
    "angular_matrix",
    "bottleneck_matrix",
    "cosine_matrix",
    "levenshtein_matrix",
    "normalized_levenshtein_matrix",
]
