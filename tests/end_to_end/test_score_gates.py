"""The gates that use evaluations, and `on_incompatible`, with imported vectors in place of a pretrained model."""

import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lexloom_jobs.cli.main import app
from lexloom_jobs.job import run
from lexloom_registry import resolve
from tests.jobs.task_evaluation.helpers import SEARCH, format_vectors, generate_records, get_qrels, write_inputs
from tests.support import get_computed_stages

POOR_MODEL = {"words": {"method": "imported", "path": "poor.vec"}}
GOOD_MODEL = {"words": {"method": "imported", "path": "good.vec"}}
RETRAINED_MODEL = {"words": {"method": "imported", "path": "retrained.vec"}}
ANY_MODEL = {"score_drop": 2.0, "neighbor_overlap": 0.0}
WRONG_QRELS = {query: {"doc-59": 1} for query in get_qrels()}


def run_pipeline(gates=None, options=None, **overrides):
    settings = {
        "spaces": GOOD_MODEL,
        "embeddings": {"docs": {"space": "words"}},
        "evaluations": {"search": SEARCH},
        "gates": {"on_incompatible": "promote"} | (gates or {}),
    }
    write_inputs(**settings | overrides)
    Path("retrained.vec").write_text(format_vectors(32).partition("\n")[2])  # other contents give another id
    return run("pipeline.yaml", quiet=True, **options or {})


def get_gate(result, name, gate, alias="champion"):
    return next(entry for entry in result["gates"][name] if (entry["gate"], entry["alias"]) == (gate, alias))


def get_score(result):
    return result["scores"]["words"]["search"]["value"]


@pytest.fixture(scope="module")
def first_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("score-gates")


@pytest.fixture(scope="module")
def first_result(first_directory, empty_store):
    with chdir(first_directory):
        shutil.copytree(empty_store, ".lexloom")
        return run_pipeline()


@pytest.fixture
def champion(first_directory, first_result, tmp_path):
    shutil.copytree(first_directory, tmp_path, dirs_exist_ok=True)


@pytest.fixture(scope="module")
def poor_runs(first_directory, first_result, tmp_path_factory):
    """The dry run and the run of a worse model."""
    with chdir(shutil.copytree(first_directory, tmp_path_factory.mktemp("poor") / "copy")):
        return run_pipeline(spaces=POOR_MODEL, options={"dry_run": True}), run_pipeline(spaces=POOR_MODEL)


@pytest.mark.parametrize("name", ["words", "docs"])
def test_significant_drop_is_held(first_result, poor_runs, name):
    _, result = poor_runs
    assert get_gate(result, name, "score_drop.search") == {
        "gate": "score_drop.search",
        "value": pytest.approx(get_score(first_result) - get_score(result)),
        "limit": 0.05,
        "passed": False,
        "against": f"news-{name}/1",
        "alias": "champion",
    }
    assert f"since the champion news-{name}/1, search fell from" in " ".join(result["held"][name])


def test_champion_is_neither_ranked_nor_among_the_adjusted_tests(poor_runs):
    evaluation = poor_runs[1]["evaluations"]["search"]
    assert {row["name"] for row in evaluation["ranking"]} == {"words", "BM25 baseline"}
    assert len(evaluation["comparisons"]) == 1


def test_dry_run_lists_the_scoring_of_the_champion(poor_runs):
    estimate, result = poor_runs
    assert "gate-scores.search.docs" in {stage["name"] for stage in estimate["stages"]}
    assert [stage["name"] for stage in estimate["stages"]] == [stage["name"] for stage in result["stages"]]


def test_drop_that_is_not_significant_passes(champion):
    qrels = dict([*list(get_qrels().items())[:3], *list(WRONG_QRELS.items())[3:6]])
    gate = get_gate(run_pipeline(spaces=POOR_MODEL, qrels=qrels), "words", "score_drop.search")
    assert gate["value"] > gate["limit"] and gate["passed"]


def test_drop_on_too_few_items_for_a_test_is_held(champion):
    result = run_pipeline(spaces=POOR_MODEL, qrels=dict(list(get_qrels().items())[:4]))
    assert "4 items are too few for a test" in " ".join(result["held"]["words"])


def test_embeddings_from_another_space_wait_although_a_new_id_is_accepted(champion):
    spaces, embeddings = GOOD_MODEL | {"other": POOR_MODEL["words"]}, {"docs": {"space": "other"}}
    result = run_pipeline(ANY_MODEL, spaces=spaces, embeddings=embeddings, evaluations={})
    assert "settings changed: space from news-words to news-other" in result["held"]["docs"][0]


def test_promoting_a_version_that_a_later_verdict_held_moves_the_baseline(champion):
    run_pipeline(options={"promote": False}, records=generate_records(53), evaluations={})
    assert run_pipeline({"corpus_drop": 0.05}, records=generate_records(53), evaluations={})["held"]
    assert CliRunner().invoke(app, "promote news-docs/2").exit_code == 0
    assert resolve("news-docs@baseline").number == 2


def test_harder_data_is_no_drop_and_embeds_nothing_for_an_unchanged_space(first_result, champion):
    result = run_pipeline(records=generate_records(61), qrels=WRONG_QRELS)
    assert get_score(result) < get_score(first_result) - 0.3
    assert (result["outcome"], get_gate(result, "docs", "score_drop.search")["value"]) == ("promoted", 0)
    assert not any(name.startswith("gate-") for name in get_computed_stages(result))


def test_embeddings_are_compared_under_the_dim_of_their_champion(champion):
    overrides = {"spaces": {}, "versions": {"words": "news-words/1"}}
    result = run_pipeline(embeddings={"docs": {"space": "words", "dim": 2}}, **overrides)
    assert not get_gate(result, "docs", "score_drop.search")["passed"]


def test_min_scores_hold_the_new_embeddings_of_an_unchanged_space(champion, caplog):
    result = run_pipeline({"min_scores": {"search": 0.2}}, records=generate_records(61), qrels=WRONG_QRELS)
    assert list(result["held"]) == ["docs"] and "gates.min_scores.search=0.2" in result["held"]["docs"][0]
    assert "news-words/1 stays champion, but search is" in caplog.text


def test_first_version_below_min_scores_is_promoted_once_the_data_lets_it_pass(registry):
    arguments = {"min_scores": {"search": 0.2}}, {"only": ["words"]}
    assert run_pipeline(*arguments, qrels=WRONG_QRELS)["champions"] == {"words": None}
    assert run_pipeline(*arguments)["champions"] == {"words": "news-words/1"}


def test_new_id_is_held_until_on_incompatible_is_promote(first_result, champion):
    overrides = {"spaces": RETRAINED_MODEL, "evaluations": {}}
    [reason] = run_pipeline(ANY_MODEL | {"on_incompatible": "hold"}, **overrides)["held"]["words"]
    assert reason.endswith("set gates.on_incompatible: promote")
    result = run_pipeline(ANY_MODEL, **overrides)
    assert result["champions"] == {"words": "news-words/2", "docs": "news-docs/2"}
    assert resolve("news-docs", compatibility=first_result["compatibility"]["docs"]).number == 1


def test_slow_degradation_is_caught_although_a_new_id_has_moved_the_baseline(champion):
    overrides = {"spaces": RETRAINED_MODEL, "evaluations": {}}
    run_pipeline(ANY_MODEL, records=generate_records(51), **overrides)
    assert resolve("news-docs@baseline").number == 2
    [reason] = run_pipeline(ANY_MODEL, records=generate_records(44), **overrides)["held"]["docs"]
    assert reason.startswith("since the accepted-baseline news-docs/1, the corpus shrank from 60 to 44 documents")
