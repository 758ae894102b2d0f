"""Execute the documentation's Python snippets, and compare what they compute with independent references.

Each test unpacks the values of all top-level expressions, so a new line in a snippet needs a new expectation.
"""

import shutil

import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein
from scipy.sparse import issparse
from scipy.spatial.distance import cdist, pdist

from tests.end_to_end.doc_pages import PAGES, execute_snippet, extract_code_blocks
from tests.lib.spaces.helpers import assert_text_vectors
from tests.support import compute_reference_counts, tokenize_reference

EXPECTED_SNIPPET_COUNTS = {
    "README.md": 1,
    "docs/bayes.md": 1,
    "docs/changes.md": 1,  # in test_changes.py
    "docs/commands.md": 3,
    "docs/embeddings.md": 1,  # in test_incremental_embedding.py
    "docs/exploring.md": 1,
    "docs/mpo.md": 1,
    "docs/pgvector.md": 1,  # in test_sync.py
    "docs/poems.md": 1,
    "docs/search.md": 1,  # in test_search.py
    "docs/serving.md": 1,
    "docs/study.md": 2,
    "docs/sync.md": 1,  # in test_sync.py
    "docs/text-vectors.md": 1,  # in test_static.py
    "docs/tokenizer.md": 1,
    "docs/topics.md": 1,
    "docs/tsetlin.md": 1,
    "docs/tutorial.md": 1,  # in test_docs.py
}


@pytest.fixture
def store(job, tmp_path):
    return shutil.copytree(job.store, tmp_path / ".lexloom")


def execute_page_snippet(page, index=0):
    return execute_snippet(extract_code_blocks(page, "python")[index])


def get_unit_vectors(space, words):
    vectors = space.vectors[[space.row(word) for word in words]].astype(np.float64)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def assert_nearest_words(actual, space, query_vector, k, excluded_words=()):
    cosines = 1 - cdist([query_vector], space.vectors, "cosine")[0]
    rows = [row for row in np.argsort(-cosines) if space.words[row] not in excluded_words][:k]
    assert [cosine for _, cosine in actual] == pytest.approx(cosines[rows], abs=1e-5)
    # Near ties may come in either order, so each word is compared with its own cosine.
    assert [cosines[space.row(word)] for word, _ in actual] == pytest.approx(cosines[rows], abs=1e-5)


def assert_neighbors(actual, space, word, k):
    assert_nearest_words(actual, space, space.vectors[space.row(word)], k, [word])


def test_every_snippet_has_a_test():
    counts = {page: len(extract_code_blocks(page, "python")) for page in PAGES if page != "docs/architecture.md"}
    assert {page: count for page, count in counts.items() if count} == EXPECTED_SNIPPET_COUNTS


@pytest.mark.parametrize("code", ["1 + 1  # 3", '"a"  # returns "b"'])
def test_incorrect_value_in_comment_fails(code):
    with pytest.raises(AssertionError, match="got"):
        execute_snippet(code)


def test_tokenizer_snippet_splits_text():
    _, [tokens, word, text] = execute_page_snippet("docs/tokenizer.md")
    assert ("c++" in tokens, word in tokens, "<b>" in text) == (True, True, False)


def test_readme_snippet_queries_space(store):
    variables, [neighbors, vectors] = execute_page_snippet("README.md")
    space = variables["space"]
    assert_neighbors(neighbors, space, "police", k=10)
    assert_text_vectors(vectors, space, ["a text", "another"])


def test_loading_snippet_queries_and_pulls_space(job, store):
    variables, values = execute_page_snippet("docs/commands.md", 0)
    words, vectors, row, neighbors, answers, text_vectors, _, pulled_space = values
    space = variables["space"]
    assert words == compute_reference_counts(list(map(tokenize_reference, job.texts)), 1000, 0)[0]
    assert (vectors.shape, vectors.dtype, vectors.flags.writeable) == ((1000, 24), np.float32, False)
    assert words[row] == "police"
    assert_neighbors(neighbors, space, "police", k=10)
    question = ["he", "his", "they"]
    assert_nearest_words(answers, space, [-1, 1, 1] @ get_unit_vectors(space, question), 3, question)
    assert_text_vectors(text_vectors, space, ["a text"])
    np.testing.assert_array_equal(pulled_space.vectors, vectors)


def test_pipeline_snippet_returns_run_results(job, store, in_process_engines, tmp_path):
    shutil.copy(job.directory / "pipeline.yaml", tmp_path)
    shutil.copytree(job.directory / "corpus", tmp_path / "corpus")
    variables, [required_bytes, blocked_versions] = execute_page_snippet("docs/commands.md", 1)
    result = variables["result"]
    assert result.keys() == job.result.keys()
    assert result["registered"].keys() == job.result["registered"].keys()
    assert result["scores"] == job.result["scores"]
    assert required_bytes.keys() == {"memory", "disk"}
    assert blocked_versions == {}


def test_distances_snippet_computes_matrices():
    _, [bottleneck, cosine, levenshtein] = execute_page_snippet("docs/commands.md", 2)
    np.testing.assert_allclose(bottleneck, [[0, 1, 2], [1, 0, 2.5], [2, 2.5, 0]])
    np.testing.assert_allclose(cosine, (1 - 0.5**0.5) * (1 - np.eye(2)), atol=1e-6)
    np.testing.assert_array_equal(levenshtein, [[1], [1]])


def test_exploring_snippet_evaluates_and_debiases_space(job, store):
    variables, values = execute_page_snippet("docs/exploring.md")
    accuracy, similarity, axes, projections, bias, debiasing_result, count, errors = values
    space = variables["space"]

    [(answer, _)] = space.analogy("he", "his", "they", k=1, rule="mul")
    assert (accuracy["value"], accuracy["covered"], accuracy["total"]) == (float(answer == "their"), 1, 1)
    covered_count = sum(word in space for word in ("army", "rain"))
    assert (similarity["covered"], similarity["total"]) == (covered_count, 2)
    assert [axis["singular_value"] for axis in axes] == pytest.approx(space.singular_values[:5])

    direction = [1, -1] @ get_unit_vectors(space, ["she", "he"])
    cosines = get_unit_vectors(space, ["police", "minister"]) @ direction / np.linalg.norm(direction)
    assert dict(projections) == pytest.approx({"police": cosines[0], "minister": cosines[1]}, abs=1e-5)
    assert bias["direct"] == pytest.approx(0, abs=1e-5)
    assert (debiasing_result["registered"], debiasing_result["after"]) == ("news-words/2", pytest.approx(bias))

    _, expected_counts = compute_reference_counts(list(map(tokenize_reference, job.texts)), 1000, 5)
    assert count == pytest.approx(float(expected_counts["prime", "minister"]))
    singular_values = np.linalg.svd(space.vectors, compute_uv=False)
    expected_errors = [np.linalg.norm(singular_values[rank:]) / np.linalg.norm(singular_values) for rank in (1, 10)]
    assert errors == pytest.approx(expected_errors, rel=1e-3)


def test_serving_snippet_keeps_current_version(store):
    variables, [nearest_words, neighbors] = execute_page_snippet("docs/serving.md")
    space = variables["space"]
    assert variables["version"].reference == "news-words/1"
    for actual, vector in zip(nearest_words, space.vectors[:3], strict=True):
        assert_nearest_words(actual, space, vector, k=5)
    for actual, word in zip(neighbors, ["police", "said"], strict=True):
        assert_neighbors(actual, space, word, k=5)


def test_study_snippet_reads_stored_study(job, store):
    _, [ids, distances, coordinates, diagram, variances, correlations] = execute_page_snippet("docs/study.md", 0)
    texts_by_id = {f"<b>{index}": text for index, text in enumerate(job.texts)}
    assert sorted(ids) == sorted(texts_by_id)
    documents = [texts_by_id[document_id].split() for document_id in ids[:5]]
    np.testing.assert_array_equal(distances, [Levenshtein.distance(documents[0], words) for words in documents])
    assert coordinates.shape == (len(ids), 2)
    assert diagram.shape[1] == 2 and len(diagram) > 0 and (diagram[:, 0] < diagram[:, 1]).all()
    assert 0 < variances[0] <= variances[1] <= variances[2] <= 1
    assert correlations == job.result["correlations"]


def test_analysis_snippet_computes_agreement_and_topology(store):
    variables, [partial_correlation, strains, h1_diagrams] = execute_page_snippet("docs/study.md", 1)
    cosine_distances = pdist(variables["vectors"], "cosine")
    # These lengths are unrelated to the vectors, so removing them barely changes the correlation.
    expected_correlation = np.corrcoef(cosine_distances, np.arccos(1 - cosine_distances))[0, 1]
    assert partial_correlation == pytest.approx(expected_correlation, abs=1e-3)
    assert len(strains) == 2 and 0 < strains[1] < strains[0] < 1

    layers = variables["trace"].layers
    assert len(h1_diagrams) == len(layers) == 3
    for diagram, cloud in zip(h1_diagrams, layers, strict=True):
        # In a Rips filtration, every birth and death is the length of an edge.
        assert np.isclose(diagram.reshape(-1, 1), pdist(cloud), rtol=1e-4).any(axis=1).all()

    left_vectors, singular_values, _ = np.linalg.svd(layers[-1] - layers[-1].mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(abs(variables["path"]), abs(left_vectors * singular_values)[:, :3], atol=1e-3)
    expected_variance = np.cumsum(singular_values**2)[:3] / np.sum(singular_values**2)
    np.testing.assert_allclose(variables["variance"], expected_variance, rtol=1e-4)


def test_mpo_snippet_reports_radius_of_its_matrices():
    _, [matrices, radius] = execute_page_snippet("docs/mpo.md")
    assert matrices.shape == (3, 2, 2)

    def compute_spectral_radius(left_matrices, right_matrices):
        return abs(np.linalg.eigvals(sum(map(np.kron, left_matrices, right_matrices, strict=True)))).max()

    inputs = np.random.default_rng(0).standard_normal((3, 6, 6))
    expected = compute_spectral_radius(inputs, matrices) / compute_spectral_radius(matrices, matrices.conj()) ** 0.5
    assert radius == pytest.approx(expected, rel=1e-4)


def test_bayes_snippet_represents_each_board():
    variables, [representations] = execute_page_snippet("docs/bayes.md")
    assert issparse(representations)
    expected_token_sets = [[token in board for token in range(6)] for board in variables["boards"]]
    np.testing.assert_array_equal(representations.toarray()[:, -6:] > 0, expected_token_sets)


def test_tsetlin_snippet_predicts_labels():
    _, [labels] = execute_page_snippet("docs/tsetlin.md")
    assert labels == ["bad", None]


def test_topics_snippet_finds_collocation():
    _, [collocations] = execute_page_snippet("docs/topics.md")
    # Both words and the bigram occur 4 times in 11 tokens.
    assert collocations == [(("new", "york"), pytest.approx(np.log2(11 / 4)))]


def test_poems_snippet_prints_two_stanzas(capsys):
    variables, _ = execute_page_snippet("docs/poems.md")
    assert len(variables["space"].topics) == 7
    heading, *stanzas = capsys.readouterr().out.strip().split("\n\n")
    assert heading.splitlines()[1].startswith("by ")
    assert [len(stanza.splitlines()) for stanza in stanzas] == [3, 3]
