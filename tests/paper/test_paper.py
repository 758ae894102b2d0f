"""Compares the example pipeline with the published results of "Topological Interpretations of GPT-3"."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from lexloom_registry import load
from tests.support import run_cli

pytestmark = [pytest.mark.engine, pytest.mark.slow]


@pytest.fixture(scope="module")
def study(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("paper")
    shutil.copy(Path(__file__).parents[2] / "examples" / "paper" / "pipeline.yaml", directory)
    shutil.copy(data / "gpt2-paragraphs" / "texts.jsonl", directory)
    # The function-scoped fixture that isolates each test has not run yet.
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setenv("LEXLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))
        run_cli("run", "pipeline.yaml")
        return load("paper-study", store=str(directory / ".lexloom"))


@pytest.fixture(scope="module")
def correlations(study):
    return {(row["first"], row["second"]): row for row in study.correlations}


def test_max_distances_match_paper(study):
    assert study.distances["edit"].max() == 243
    assert round(study.distances["sbert"].max(), 3) == 1.224


def test_pca_variance_matches_paper(study, data):
    expected = np.loadtxt(data / "gpt2-paragraphs" / "pca-variance.csv", delimiter=",", skiprows=1)[:, 1:]
    max_errors = np.abs(study.clouds["gpt2"]["pca_variance"] - expected).max(axis=1)
    assert (max_errors <= 0.011).sum() >= 96


@pytest.mark.parametrize(("name", "alpha", "expected"), [("edit", 0.0390694, 6.7496), ("sbert", 5.689866, 6.5734)])
def test_entry_distance_at_published_alpha_matches_table_1(study, name, alpha, expected):
    differences = alpha * study.distances[name] - study.distances["gpt2-h1"]
    assert np.abs(differences).max() == pytest.approx(expected, abs=1e-3)


def test_exact_entry_distance_is_slightly_below_table_1(correlations):
    # The paper searched a grid of α.
    row = correlations["edit", "gpt2-h1"]
    assert (row["entry_distance"], row["entry_alpha"]) == pytest.approx((6.7410, 0.03929), rel=2e-4)


def test_row_distance_has_expected_value(correlations):
    assert correlations["edit", "gpt2-h1"]["row_distance"] == pytest.approx(23.1, abs=0.1)


def test_held_out_cca_is_not_perfect(correlations):
    assert all(row["cca"] < 0.99 for row in correlations.values() if row["first"] == "sbert")


def test_pca_reduces_h1_bar_count(study):
    assert len(study.diagrams["gpt2-h1-pca"][2]) < len(study.diagrams["gpt2-h1"][2])
