"""Statistics of the agreement between two distance matrices over the same texts.

Every statistic reads the matrices one tile at a time, so memory does not grow with the number of pairs.
"""

from lexloom.agreement.cca import compute_canonical_correlations
from lexloom.agreement.hausdorff import ScaledDistance, compute_scaled_entry_distance, compute_scaled_row_distance
from lexloom.agreement.mantel import MantelResult, mantel
from lexloom.agreement.matrix_summary import MatrixSummary, summarize_matrix
from lexloom.agreement.mds import MdsResult, classical_mds
from lexloom.agreement.pairs import Agreement, compare, compute_agreement

__all__ = [
    "Agreement",
    "MantelResult",
    "MatrixSummary",
    "MdsResult",
    "ScaledDistance",
    "classical_mds",
    "compare",
    "compute_agreement",
    "compute_canonical_correlations",
    "compute_scaled_entry_distance",
    "compute_scaled_row_distance",
    "mantel",
    "summarize_matrix",
]
