"""Scores of word sequences, and a search for sequences that score high. `unit_matrices` have Frobenius norm 1."""

from collections.abc import Sequence

import numpy as np

from lexloom.arrays import Array, compute_offsets, iter_indices_by_position
from lexloom.mpo.matrices import Matrices, adjoint, compute_frobenius_products
from lexloom.mpo.tiers import TieredMatrices
from lexloom.utils.batching import batch_by_weight

_MAX_BATCH_ELEMENTS = 1 << 18
_EPSILON = 1e-30
_ANNEALING_STEP_COUNT = 12
_INITIAL_TEMPERATURE = 0.3
_FINAL_TEMPERATURE = 0.03
_CONTEXT_WORD_COUNT = 6  # on each side of a blank; more distant words have little effect on a product
_CONTEXT_RANK = 2  # this many singular values account for nearly all of the norm of a context's product


def compute_transition_scores(matrices: TieredMatrices, texts: Sequence[Array]) -> list[Array]:
    """Return, for each word after a text's first, the factor by which it scales the product's Frobenius norm.

    Each matrix is scaled to norm 1 first.
    """
    if not any(map(len, texts)):
        return [np.zeros(0) for _ in texts]
    distinct_rows, rows = np.unique(np.concatenate(texts), return_inverse=True)
    # With orthonormal rows, the last h of a product does not change its norm.
    unit_matrices = matrices.select(distinct_rows).map_tiers(Matrices.to_orthonormal_rows)
    unit_matrices = unit_matrices.scale_by(1 / np.maximum(unit_matrices.compute_norms(), _EPSILON))
    offsets = compute_offsets(list(map(len, texts)))
    scores = np.zeros(len(rows))
    batch_size = max(1, _MAX_BATCH_ELEMENTS // unit_matrices.max_rank**2)
    for start in range(0, len(texts), batch_size):
        indices_by_position = iter_indices_by_position(offsets[start : start + batch_size + 1])
        product = _compute_initial_products(unit_matrices, rows[next(indices_by_position, offsets[:0])])
        for index_arrays in batch_by_weight(indices_by_position, len, batch_size):
            all_indices = np.concatenate(index_arrays)
            bigrams = unit_matrices.multiply_bigrams(rows[all_indices - 1], rows[all_indices])
            for indices in index_arrays:
                product, bigrams = product[: len(indices)] @ bigrams[: len(indices)], bigrams[len(indices) :]
                scores[indices] = norms = np.sqrt(compute_frobenius_products(product, product).real)
                product *= (1 / np.maximum(norms, _EPSILON))[:, None, None]
    return [text_scores[1:] for text_scores in np.split(scores.clip(max=1), offsets[1:-1])]


def _compute_initial_products(matrices: TieredMatrices, rows: Array) -> Array:
    """Return for each g a zero-padded square matrix R, such that ‖R·X‖ = ‖g·X‖ for every X."""
    products = np.zeros((len(rows), matrices.max_rank, matrices.max_rank), matrices.dtype)
    for indices, tier, tier_rows in matrices.iter_tier_rows(rows):
        distinct_rows, inverse = np.unique(tier_rows, return_inverse=True)
        g = tier.factors[0][distinct_rows]
        products[indices, : tier.rank, : tier.rank] = (g if matrices.is_dense else np.linalg.qr(g, "r"))[inverse]
    return products


def compute_prefix_products(matrices: TieredMatrices, texts: Sequence[Array], start: Array) -> list[Array]:
    """Return, for each text, `start` followed by the L2-normalized start·f(a₁)…f(aᵢ) for each word."""
    rows = np.concatenate(texts)
    offsets = compute_offsets(list(map(len, texts)))
    products = np.empty((len(rows), 1, len(start)), matrices.dtype)
    vectors = np.broadcast_to(start, (len(texts), 1, len(start)))
    for indices in iter_indices_by_position(offsets):
        vectors = matrices.multiply_rows_left(rows[indices], vectors[: len(indices)])
        products[indices] = vectors = vectors / (np.sqrt(np.vecdot(vectors, vectors).real)[..., None] + _EPSILON)
    return [np.vstack([start, prefixes], dtype=products.dtype) for prefixes in np.split(products[:, 0], offsets[1:-1])]


def compute_grammar_score(transition_scores: Array) -> float:
    """Return the geometric mean of `transition_scores`, which equals ‖f(a₁)…f(aₙ)‖^(1/(n-1))."""
    if not len(transition_scores):
        return np.nan
    return float(np.exp(np.log(np.maximum(transition_scores, 1e-300)).mean()))


def fill_blanks_by_annealing(
    unit_matrices: TieredMatrices, text: Array, blanks: Array, candidate_count: int, seed: int
) -> Array:
    """Fill the indices `blanks` of `text` with distinct rows below `candidate_count`, and return the best text found.

    Each move samples one blank's word by its score in that context. The temperature falls after each pass.
    """
    rng = np.random.default_rng(seed)
    candidates = unit_matrices.select(slice(candidate_count)).map_tiers(Matrices.to_orthonormal_rows)
    text = text.copy()
    text[blanks] = rng.choice(candidate_count, len(blanks), replace=len(blanks) > candidate_count)
    best_text, best_score = text.copy(), -1.0
    for temperature in np.geomspace(_INITIAL_TEMPERATURE, _FINAL_TEMPERATURE, _ANNEALING_STEP_COUNT):
        for blank in rng.permutation(blanks):
            preceding = text[max(0, blank - _CONTEXT_WORD_COUNT) : blank]
            following = text[blank + 1 : blank + 1 + _CONTEXT_WORD_COUNT]
            left = _compute_context(unit_matrices[preceding])
            right = _compute_context(unit_matrices[following[::-1]].adjoint())
            scores = candidates.multiply_left_right(left, None if right is None else adjoint(right)).compute_norms()
            logits = np.log(np.maximum(scores, _EPSILON)) / temperature + rng.gumbel(size=candidate_count)
            # Without this penalty, the optimum would repeat the pair of words with the highest score.
            used_rows = np.concatenate([text[blanks[blanks != blank]], preceding[-1:], following[:1]])
            logits[used_rows[used_rows < candidate_count]] -= 1e6
            text[blank] = logits.argmax()
        score = compute_grammar_score(compute_transition_scores(unit_matrices, [text])[0])
        if score > best_score:
            best_text, best_score = text.copy(), score
    return best_text


def _compute_context(matrices: Matrices) -> Array | None:
    """Return the leading rows of σ·V* from the SVD of the matrices' product, or None if there are no matrices."""
    if not len(matrices):
        return None
    product = _compress_rows(matrices[0])
    for index in range(1, len(matrices)):
        product = matrices[index].multiply_left(product)
    _, singular_values, rows = np.linalg.svd(product, full_matrices=False)
    return (singular_values[:, None] * rows)[:_CONTEXT_RANK] / (singular_values[0] or 1)


def _compress_rows(matrices: Matrices) -> Array:
    """Return for each f a matrix R with `rank` rows, such that ‖R·X‖ = ‖f·X‖ for every X."""
    first, *rest = matrices.factors
    return np.linalg.qr(first, "r") @ rest[0] if rest else first
