"""Alignment of MPO spaces by f → U·f·U*. A unitary U preserves the norm of every product, and every cosine."""

import numpy as np

from lexloom.alignment import WordAligner, align_by_procrustes, compute_nearest_unitary
from lexloom.arrays import Array
from lexloom.mpo.matrices import Matrices
from lexloom.mpo.space import MpoSpace
from lexloom.spaces.words import WordSpace

_MAX_ANCHOR_WORDS = 5000
_ITERATION_COUNT = 40
_UNCONSTRAINED_ITERATION_COUNT = 10


def _align_by_change_of_basis(
    space: MpoSpace, reference: MpoSpace, rows: Array, reference_rows: Array
) -> WordSpace | None:
    if _describe_matrices(space) != _describe_matrices(reference):
        return None
    # The leading components suffice, and padding them to the highest rank would be slow.
    rank = min(shape.rank for shape in (*space.matrices.shapes, *reference.matrices.shapes))
    basis = find_best_basis(_select_anchors(space, rows, rank), _select_anchors(reference, reference_rows, rank))
    # The flat vectors do not depend on the basis, so they need a separate rotation.
    return align_by_procrustes(space.change_basis(basis), reference, rows, reference_rows)


CHANGE_OF_BASIS_ALIGNER = WordAligner(_align_by_change_of_basis)


def find_best_basis(source: Matrices, target: Matrices) -> Array:
    """Return a unitary U that locally maximizes Re Σ <g, U·f·U*>, for f in `source` and g in `target`.

    The gradient is linear in U, so power iteration finds an initial value. Later iterations project onto the unitaries.
    """
    source_adjoint, target_adjoint = source.adjoint(), target.adjoint()
    basis = np.random.default_rng(0).standard_normal((source.dim, source.dim))
    for iteration in range(_ITERATION_COUNT):
        direct_term = target.multiply_left_right(None, basis).sum_outer_products(source)
        adjoint_term = target_adjoint.multiply_left_right(None, basis).sum_outer_products(source_adjoint)
        gradient = direct_term + adjoint_term
        # Adding a fraction of the previous iterate makes a periodic map converge too.
        basis = gradient / (np.linalg.norm(gradient) or 1) + 0.1 * basis / np.linalg.norm(basis)
        if iteration >= _UNCONSTRAINED_ITERATION_COUNT:
            basis = compute_nearest_unitary(basis)
    return basis.astype(source.factors[0].dtype)


def _select_anchors(space: MpoSpace, rows: Array, rank: int) -> Matrices:
    distinct_rows, indices = np.unique(rows[:_MAX_ANCHOR_WORDS], return_inverse=True)
    return space.compute_unit_matrices(distinct_rows).map_tiers(lambda tier: tier.truncate_rank(rank))[indices]


def _describe_matrices(space: MpoSpace) -> tuple[object, ...]:
    return space.matrices.dim, space.matrices.dtype, space.matrices.is_dense, space.matrices.max_rank
