import os
import shutil

import numpy as np
import pytest
from gensim.models import KeyedVectors
from PIL import Image
from scipy.io import mmread

from lexloom_jobs.job import run
from lexloom_registry import load
from tests.support import (
    compute_reference_counts,
    get_computed_stages,
    run_cli,
    run_cli_expecting_error,
    run_cli_json,
    tokenize_reference,
    write_pipeline,
)

pytestmark = pytest.mark.long


@pytest.fixture
def store(job, tmp_path):
    return shutil.copytree(job.store, tmp_path / ".lexloom")


@pytest.fixture(scope="module")
def expected_counts(job):
    words, cells = compute_reference_counts([tokenize_reference(text) for text in job.texts], 1000, 5)
    return words, np.array([[float(cells.get((row, column), 0)) for column in words] for row in words])


def test_count_looks_up_normalized_words(store, expected_counts):
    words, matrix = expected_counts
    assert run_cli_json("count", "news", "The", "police")["count"] == matrix[0, words.index("police")] > 0


def test_count_suggests_pipeline_name(store):
    assert "Did you mean 'news'" in run_cli_expecting_error("count", "news-words", "the", "police")


def test_counts_export_as_matrix_market(store, expected_counts, tmp_path):
    words, matrix = expected_counts
    run_cli("export-counts", "news", "out/counts.mtx")
    np.testing.assert_allclose(mmread("out/counts.mtx", spmatrix=False).toarray(), matrix, rtol=1e-15)
    assert (tmp_path / "out/counts.vocab.txt").read_text().split()[::2] == words


def test_counts_export_as_glove_records(store, expected_counts):
    _, matrix = expected_counts
    run_cli("export-counts", "news", "counts.bin")
    records = np.fromfile("counts.bin", "<i4,<i4,<f8")
    assert len(records) == np.count_nonzero(matrix)
    np.testing.assert_allclose(records["f2"], matrix[records["f0"] - 1, records["f1"] - 1], rtol=1e-15)


@pytest.fixture(scope="module")
def import_directory(job, expected_counts, tmp_path_factory):
    """A pipeline with an imported matrix and imported vectors, and its store. It has run without a corpus or Java."""
    directory = tmp_path_factory.mktemp("import")
    words, matrix = expected_counts
    np.savetxt(directory / "counts.csv", matrix, delimiter=",")
    (directory / "words.txt").write_text("\n".join(words))
    original_space = load("news-words", job.store)
    keyed_vectors = KeyedVectors(24)
    keyed_vectors.add_vectors(original_space.words, original_space.vectors)
    keyed_vectors.save_word2vec_format(str(directory / "vectors.txt"))
    spaces = {"words": job.settings["spaces"]["words"], "imported": {"method": "imported", "path": "vectors.txt"}}
    write_pipeline(directory, cooccurrence={"matrix": "counts.csv", "words": "words.txt"}, spaces=spaces)
    run_cli("run", "pipeline.yaml", cwd=directory, env=os.environ | {"JAVA_HOME": "/nowhere"})
    return directory


def test_second_import_run_is_cached(import_directory, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", "/nowhere")
    assert get_computed_stages(run_cli_json("run", "pipeline.yaml", cwd=import_directory)) == set()


def test_imported_matrix_gives_same_singular_values(job, import_directory):
    actual = load("news-words", import_directory / ".lexloom").singular_values
    np.testing.assert_allclose(actual, load("news-words", job.store).singular_values, rtol=1e-3)


def test_imported_vectors_give_same_neighbors(job, import_directory):
    actual = load("news-imported", import_directory / ".lexloom").neighbors("Police")
    assert actual == load("news-words", job.store).neighbors("police")


def test_count_reads_imported_matrix(import_directory, expected_counts):
    words, matrix = expected_counts
    assert run_cli_json("count", "news", "the", "of", cwd=import_directory)["count"] == matrix[0, words.index("of")]


def test_project_draws_one_marker_per_word(store):
    _, *rows = run_cli("project", "news-w2v", "she", "he", "her", "his", "police").stdout.splitlines()
    assert [row.split()[2].count("o") for row in rows] == [1, 1, 1]


@pytest.fixture(scope="module")
def debiasing_run(job, tmp_path_factory):
    store = shutil.copytree(job.store, tmp_path_factory.mktemp("debias") / "store")
    return store, run_cli_json("debias", "news-words", "she", "he", "--store", store)


def test_debias_removes_direction(debiasing_run):
    store, result = debiasing_run
    assert result["before"]["direct"] > 0.01 > result["after"]["direct"]
    assert load(result["registered"], store).neighbors("she", k=1)[0] == ("he", pytest.approx(1, abs=1e-5))


def test_debias_registers_version_without_promoting_it(debiasing_run):
    store, result = debiasing_run
    assert result["registered"] == "news-words/2"
    assert run_cli_json("show", "news-words", "--store", store)["version"] == 1


def test_axes_respects_count_and_k(store):
    axes = run_cli_json("axes", "news-w2v", "--count", 2, "-k", 3)["axes"]
    assert [len(axis["positive"]) for axis in axes] == [3, 3]


def test_evaluate_matches_score_of_run(job, store):
    scores = run_cli_json("evaluate", "news-words")["scores"]
    assert scores["wordsim-353"]["value"] == job.result["scores"]["words"]["wordsim-353"]


def test_evaluate_scores_custom_analogies_by_category(store, tmp_path):
    [(answer, _)] = load("news-words").analogy("he", "his", "they", k=1, rule="mul")
    (tmp_path / "analogies.txt").write_text(f": easy\nhe his they {answer}\nhe his they qqqq\n")
    output = run_cli("evaluate", "news-words", "--analogies", "analogies.txt", "--rule", "mul").stdout
    assert output.splitlines()[2].split() == ["easy", "1.000", "1.000", "1", "of", "2"]


def test_approximate_recovers_rank_two_image():
    pixels = np.full((60, 80), 255, np.uint8)
    pixels[10:30, 20:50] = 0
    Image.fromarray(pixels).save("box.gif")
    rank_one, rank_two = run_cli_json("approximate", "box.gif", 1, 2, "--output", "out")["approximations"]
    assert rank_one["error"] > 0.1 and rank_two["error"] < 1e-5
    assert rank_two["numbers"] == 2 * (60 + 80 + 1)
    np.testing.assert_array_equal(Image.open("out/rank-2.png"), pixels)


def test_approximate_rejects_missing_file():
    assert "Cannot read missing.png" in run_cli_expecting_error("approximate", "missing.png")


@pytest.fixture
def imported_file(tmp_path):
    """A vector file that pipeline.yaml has imported once."""
    path = tmp_path / "a.vec"
    path.write_text("cat 1 0\ndog 0 1\n")
    run(write_pipeline(tmp_path, spaces={"imported": {"method": "imported", "path": "a.vec"}}), quiet=True)
    return path


def test_unchanged_imported_file_is_cached(imported_file):
    assert get_computed_stages(run("pipeline.yaml", quiet=True)) == set()


def test_touching_imported_file_recomputes_only_its_checksum(imported_file):
    imported_file.touch()
    stages = run("pipeline.yaml", dry_run=True)["stages"]
    assert [stage["name"] for stage in stages if stage["status"] != "cached"] == ["checksums.a"]
    assert get_computed_stages(run("pipeline.yaml", quiet=True)) == {"checksums.a"}


def test_edit_with_equal_size_and_mtime_registers_new_version(imported_file):
    mtime_ns = imported_file.stat().st_mtime_ns
    imported_file.write_text("cat 1 0\ndog 1 1\n")
    os.utime(imported_file, ns=(mtime_ns, mtime_ns))
    assert run("pipeline.yaml", quiet=True)["registered"] == {"imported": "news-imported/2"}
