from functools import reduce
from itertools import permutations

import numpy as np
import pytest

from lexloom.directions import without_direction
from lexloom.errors import InputError
from lexloom.mpo.projection import compute_flat_vectors, fit_projection
from lexloom.mpo.space import MpoSpace
from lexloom.text.tokenizer import Tokenizer
from tests.lib.mpo.helpers import sample_matrices

WORDS = list("abcdefghijkl")


@pytest.fixture(
    scope="module",
    params=[(4, None, np.complex64), (6, 2, np.complex64), (4, None, np.float32), (6, (4, 2, 3), np.complex64)],
    ids=["dense-complex", "low-rank-complex", "dense-real", "tiers"],
)
def space(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("space")
    matrices = sample_matrices(13, *request.param)
    vectors = compute_flat_vectors(matrices, fit_projection(matrices))[:-1]
    MpoSpace(WORDS, vectors, np.ones(12), Tokenizer(rules=1), matrices=matrices, curve={}).save(directory)
    return MpoSpace.open(directory)


def compute_unit_matrix(space, word):
    matrix = space.matrix(word) if word in space else space.matrices[-1].to_dense()
    return matrix.astype(complex) / np.linalg.norm(matrix)


def compute_reference_score(space, words):
    product = reduce(np.matmul, [compute_unit_matrix(space, word) for word in words])
    return np.linalg.norm(product) ** (1 / (len(words) - 1))


def compute_reference_cosines(space, query):
    query_matrix = compute_unit_matrix(space, query)
    return {word: abs(np.vdot(query_matrix, compute_unit_matrix(space, word))) for word in WORDS if word != query}


def compute_reference_contexts(space):
    """Return the left and right unit vectors of "b" in the text "a b c"."""
    boundary = np.ones(space.matrices.dim)
    left, right = boundary @ space.matrix("a"), space.matrix("c") @ boundary
    return left / np.linalg.norm(left), right / np.linalg.norm(right)


def test_neighbors_are_sorted_by_absolute_cosine(space):
    expected = compute_reference_cosines(space, "c")
    neighbors = space.neighbors("C", 20)
    assert dict(neighbors) == pytest.approx(expected, abs=1e-5)
    assert [word for word, _ in neighbors] == sorted(expected, key=expected.get, reverse=True)


def test_neighbors_follow_order_of_queries(space):
    queries = ["l", "a", "l", "f"]
    for query, neighbors in zip(queries, space.neighbors_of(queries, 20), strict=True):
        assert dict(neighbors) == pytest.approx(compute_reference_cosines(space, query), abs=1e-5)


def test_factors_multiply_to_all_matrices(space):
    np.testing.assert_allclose(
        reduce(np.matmul, space.matrices.factors)[:-1], list(map(space.matrix, WORDS)), atol=1e-6
    )


def test_only_several_tiers_need_format_3(space):
    assert (space.format_version == 3) == (len(space.matrices.tiers) > 1)


def test_score_matches_definition(space):
    texts = ["a b", "", "c unknown d a a", "l", "k j i"]
    expected = [compute_reference_score(space, text.split()) if " " in text else np.nan for text in texts]
    np.testing.assert_allclose(space.score(texts), expected, rtol=1e-4)


def test_score_accepts_empty_input(space):
    assert space.score([]).shape == (0,)
    assert np.isnan(space.score([""])).all()


def test_score_of_long_text_does_not_underflow(space):
    assert 0.1 < space.score([" ".join(WORDS) * 300])[0] < 1


def test_grammar_lists_unknown_words(space):
    assert space.grammar("c unknown d a a")["unknown"] == ["unknown"]


def test_grammar_reports_transition_scores(space):
    result = space.grammar("c unknown d a a", weakest=1)
    assert result["fits"][0] == pytest.approx(compute_reference_score(space, ["c", "unknown"]), rel=1e-4)
    assert result["weakest"] == [np.argmin(result["fits"])]


def test_grammar_of_single_word_has_no_score(space):
    assert space.grammar("a")["score"] is None


def test_senses_match_singular_vectors(space):
    unit_matrices = {word: compute_unit_matrix(space, word) for word in WORDS}
    left, singular_values, right = np.linalg.svd(unit_matrices["b"])
    for index, sense in enumerate(space.senses("b", 2, k=1)):
        assert sense["share"] == pytest.approx(singular_values[index] ** 2, abs=1e-5)
        assert sense["before"] == [max(WORDS, key=lambda word: np.linalg.norm(unit_matrices[word] @ left[:, index]))]
        assert sense["after"] == [max(WORDS, key=lambda word: np.linalg.norm(right[index] @ unit_matrices[word]))]


def test_fill_reaches_top_five_percent_of_scores(space):
    scores = [compute_reference_score(space, ["a", *pair, "b"]) for pair in permutations(WORDS[2:], 2)]
    text = space.fill("A __, b!")
    assert text.split()[::3] == ["a", "b"]
    assert space.score([text])[0] >= np.quantile(scores, 0.95)


def test_fill_preserves_unknown_words(space):
    assert space.fill("zebra _").startswith("zebra ")


@pytest.mark.parametrize("text", ["a b", "_", "_" * 201], ids=["no-blank", "one-token", "too-many-blanks"])
def test_fill_rejects_invalid_text(space, text):
    with pytest.raises(InputError, match="at least 2 tokens, of which 1 to 200"):
        space.fill(text)


def test_generate_is_deterministic_for_a_seed(space):
    assert space.generate(5, seed=1) == space.generate(5, seed=1)


def test_generate_uses_each_word_once(space):
    assert len(set(space.generate(12).split())) == 12


def test_contexts_are_normalized_prefix_and_suffix_products(space):
    contexts = space.contexts("a b c")
    np.testing.assert_allclose([contexts.left[0], contexts.right[2]], compute_reference_contexts(space), atol=1e-5)


def test_contexts_reconstruct_word_matrix(space):
    contexts = space.contexts("a b c")
    reconstructed = (contexts.left_vectors[1].T * contexts.values[1]) @ contexts.right_vectors[1].conj()
    np.testing.assert_allclose(reconstructed, space.matrix("b"), atol=1e-5)


def test_contexts_reconstruct_text_product(space):
    contexts = space.contexts("a b c")
    left, right = compute_reference_contexts(space)
    actual = (contexts.values * contexts.from_left * contexts.from_right)[1].sum()
    assert actual == pytest.approx(left @ space.matrix("b") @ right, abs=1e-5)


def test_contexts_of_empty_text_have_no_rows(space):
    assert space.contexts("").left.shape == (0, space.matrices.dim)


def test_cloud_does_not_depend_on_batch(space):
    texts = ["a b", "", "c d e zzz a", "f"]
    for text, encoding in zip(texts, space.encode(texts), strict=True):
        np.testing.assert_allclose(encoding.cloud, space.trace(text).layers[0], atol=1e-5)


def test_cloud_has_distinct_real_point_for_each_token(space):
    [encoding] = space.encode(["a b a unknown"])
    assert encoding.cloud.dtype == np.float32
    assert len(np.unique(encoding.cloud, axis=0)) == 4


def test_text_vector_is_mean_of_in_vocabulary_vectors(space):
    [encoding] = space.encode(["a b a unknown"])
    np.testing.assert_allclose(encoding.vector, space.vectors[[0, 1, 0]].mean(axis=0), atol=1e-6)


def test_text_without_words_has_empty_cloud_and_zero_vector(space):
    non_empty, empty = space.encode(["a b", "..."])
    assert empty.cloud.shape == (0, non_empty.cloud.shape[1])
    assert not empty.vector.any()


def test_removing_a_direction_is_rejected(space):
    with pytest.raises(InputError, match="matrices"):
        without_direction(space, space.vectors[0])
