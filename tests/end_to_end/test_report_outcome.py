"""What the report says about a run: after promotions, failed gates, a rollback and a failure."""

import re
import shlex
import shutil
from contextlib import chdir, nullcontext
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from lexloom.errors import LexloomError
from lexloom_jobs.cli.main import app
from lexloom_jobs.job import run
from lexloom_jobs.orchestration import run as run_module
from lexloom_jobs.orchestration import tracked_execution
from lexloom_jobs.report import row_changes
from lexloom_jobs.shortcuts import compare, embed
from lexloom_registry import resolve
from lexloom_registry.catalog import promotion
from lexloom_registry.catalog.tracking import TrackedRun
from tests.end_to_end.conftest import MARKUP_INJECTION
from tests.in_process_engines import InProcessEngines
from tests.jobs.task_evaluation.helpers import (
    PAIRS,
    SEARCH,
    SECTIONS,
    TITLES,
    generate_records,
    get_qrels,
    write_inputs,
)
from tests.support import VIEWPORT_HEIGHTS, open_report_page

pytestmark = pytest.mark.slow

SETTINGS = {
    "spaces": {name: {"method": "imported", "path": f"{name}.vec"} for name in ("good", "poor")},
    "embeddings": {"docs": {"space": "good"}},
    "evaluations": {"titles": TITLES, "sections": SECTIONS, "pairs": PAIRS},
    "study": {
        "documents": 10,
        "distances": {"edit": {"metric": "levenshtein"}, "angle": {"metric": "cosine", "space": "good"}},
    },
}
EMBEDDINGS_SETTINGS = {
    "name": "small",
    "spaces": {},
    "versions": {"good": "news-good/1"},
    "embeddings": SETTINGS["embeddings"],
}


def invoke_cli(command_line):
    result = CliRunner().invoke(app, shlex.split(command_line)[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def run_pipeline(record_count, settings=SETTINGS, **options):
    records = generate_records(record_count)
    write_inputs([record | {"title": MARKUP_INJECTION + record["title"]} for record in records], **settings)
    return run("pipeline.yaml", quiet=True, **options)


def get_report_path(result):
    """Return the run's copy, which no later run replaces."""
    return Path(result["report"]).parents[1] / "runs" / result["run_id"] / "artifacts" / "report.html"


def read_report(result):
    return get_report_path(result).read_text()


@pytest.fixture(scope="module")
def directory(empty_store, tmp_path_factory):
    directory = tmp_path_factory.mktemp("reports")
    shutil.copytree(empty_store, directory / ".lexloom")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_module, "open_engines", lambda *resources: nullcontext(InProcessEngines()))
        yield directory


@pytest.fixture(scope="module")
def results(directory):
    with chdir(directory):
        results = {"first": run_pipeline(55), "held": run_pipeline(30)}
        run_pipeline(55, EMBEDDINGS_SETTINGS)
        results["embeddings"] = run_pipeline(58, EMBEDDINGS_SETTINGS)
        invoke_cli("lexloom rollback small-docs")
        results["rolled_back"] = run_pipeline(60, EMBEDDINGS_SETTINGS)
    return results


@pytest.fixture
def store_copy(directory, results, tmp_path):
    """The champions of `news` are its first versions."""
    shutil.copytree(directory, tmp_path, dirs_exist_ok=True)


@pytest.fixture(scope="module", params=VIEWPORT_HEIGHTS)
def held_page(results, browser, request):
    with open_report_page(browser, get_report_path(results["held"]), request.param, plots=None) as page:
        yield page


def assert_first_screen_has(page, *texts):
    page.evaluate("scrollTo(0, 0)")
    for text in texts:
        expect(page.locator("#outcome").get_by_text(text).first).to_be_in_viewport(ratio=1)


def test_first_screen_of_a_held_run_has_its_outcome(results, held_page):
    assert_first_screen_has(
        held_page,
        results["held"]["run_id"],
        " UTC",
        "Not promoted",
        results["held"]["held"]["docs"][0],
        "Services still load news-good/1, news-poor/1, news-study/1, news-docs/1",
        "lexloom diff news-",
    )


def test_held_run_names_the_champions(results, held_page):
    for name, champion in results["held"]["champions"].items():
        assert held_page.inner_text(f"#versions [data-name={name}] .champion") == champion


def test_failed_gate_names_its_version_and_limit(held_page):
    cells = held_page.locator(".gates[data-name=docs] tr:has-text('corpus_drop') td").all_text_contents()
    assert cells == ["news-docs/1 champion", f"{25 / 55:.3f}", "at most 0.200", "Failed"]


def test_corpus_health_is_shown(results, held_page):
    assert f"{results['held']['health']['markup']:.1%}" in held_page.inner_text("#corpus div:has-text('markup')")


def test_sections_are_in_order(held_page):
    ids = held_page.evaluate("[...document.querySelectorAll('section')].map(section => section.id)")
    assert ids[:6] == ["outcome", "ranking", "differences", "embeddings", "history", "study"]


def test_ranking_says_better_only_for_significant_pairs(results, held_page):
    outcomes = set()
    for name, evaluation in results["held"]["evaluations"].items():
        lines = held_page.locator(f".evaluation[data-name={name}] li").all_text_contents()
        assert ["better" in line for line in lines] == [pair["significant"] for pair in evaluation["comparisons"]]
        outcomes.update(pair["significant"] for pair in evaluation["comparisons"])
    assert outcomes == {True, False}


def test_ranking_plots_each_score_at_its_position_on_the_axis(results, held_page):
    def get_centers(selector):
        boxes = (element.bounding_box() for element in plot.locator(selector).all())
        return [box["x"] + box["width"] / 2 for box in boxes]

    plot = held_page.locator(".evaluation[data-name=titles]")
    ticks = list(map(float, plot.locator("text").all_text_contents()))
    values = np.interp(get_centers("circle"), get_centers("text"), ticks)
    expected = [row["value"] for row in results["held"]["evaluations"]["titles"]["ranking"]]
    assert values == pytest.approx(expected, abs=0.01)


def test_differences_show_markup_as_text(held_page):
    assert held_page.inner_text("#differences .item").startswith(MARKUP_INJECTION.strip())


def test_history_has_the_score_of_each_run(results, held_page):
    titles = held_page.locator("#history figure").first.locator("title").all_text_contents()
    expected = [f"{results[name]['scores']['good']['titles']['value']:.3f}" for name in ("first", "held")]
    assert [title.split()[-1] for title in titles if title.startswith("good,")] == expected


def test_embeddings_count_the_rows_against_the_champion(held_page):
    assert held_page.inner_text(".row-changes") == "Against news-docs/1: 0 rows to upsert and 25 keys to delete."


@pytest.mark.parametrize("width", VIEWPORT_HEIGHTS)
def test_first_screen_after_a_rollback_says_how_to_resume(results, browser, width):
    with open_report_page(browser, get_report_path(results["rolled_back"]), width) as page:
        assert_first_screen_has(page, "a rollback is in effect", "small-docs/1", "lexloom promote small-docs")


@pytest.mark.parametrize("width", VIEWPORT_HEIGHTS)
def test_embeddings_only_run_shows_its_promotion_model_and_changes(results, browser, width):
    with open_report_page(browser, get_report_path(results["embeddings"]), width) as page:
        assert_first_screen_has(page, "Promoted small-docs/2", "lexloom diff small-docs/1 small-docs/2")
        for expected in "news-good/1: imported, 32 dimensions", "58", "3 rows to upsert and 0 keys to delete":
            assert expected in page.inner_text("#embeddings")


def test_report_without_plots_omits_plotly(results):
    assert get_report_path(results["embeddings"]).stat().st_size < 50_000


def list_commands(result, verb):
    return re.findall(rf"</small><code>(lexloom {verb} [^<]*)</code>", re.sub("</?span>", "", read_report(result)))


def test_proposed_commands_promote_every_held_version(store_copy, results):
    for command in list_commands(results["held"], "promote"):
        invoke_cli(command)
    references = list(results["held"]["registered"].values())
    assert [resolve(reference.partition("/")[0]).reference for reference in references] == references


def test_unchanged_run_gets_a_new_page_from_the_cached_stage(store_copy):
    result = run_pipeline(30)
    assert result["stages"][-1] | {"seconds": 0} == {"name": "report", "status": "cached", "seconds": 0}
    assert result["run_id"] in Path(result["report"]).read_text()


def test_rejected_version_is_reported_as_such(store_copy, results):
    invoke_cli(list_commands(results["held"], "reject")[0])
    assert "<h1>Not promoted: news-docs/2 was rejected</h1>" in read_report(run_pipeline(30))


def test_run_with_only_says_what_it_skipped(store_copy):
    assert "With <code>--only</code>" in read_report(run_pipeline(30, only=["poor"]))


def test_first_version_that_fails_leaves_nothing_to_load(store_copy):
    settings = {"name": "first", "evaluations": {"pairs": PAIRS}, "gates": {"min_scores": {"pairs": 1}}}
    assert "services have nothing to load" in read_report(run_pipeline(30, settings))


def test_run_with_no_promote_proposes_the_promotion(store_copy):
    result = run_pipeline(30, EMBEDDINGS_SETTINGS | {"name": "trial"}, promote=False)
    assert list_commands(result, "promote") == ["lexloom promote trial-docs/1"]


def test_report_omits_the_id_of_a_judged_document_that_left_the_corpus(store_copy):
    qrels = get_qrels() | {"q0": {"doc-0": 1, "erased-id": 1}}
    page = read_report(run_pipeline(40, {"name": "erasure", "evaluations": {"search": SEARCH}, "qrels": qrels}))
    assert "Judged documents missing from the corpus: 1" in page and "erased-id" not in page


def test_embed_reports_its_first_version(store_copy):
    assert "<h1>Promoted texts-vectors/1</h1>" in read_report(
        embed("news-good", "corpus.jsonl", name="texts", text_field="text", quiet=True)
    )


def test_compare_claims_no_gates(store_copy):
    result = compare("corpus.jsonl", ["news-good", "news-poor"], documents=10, text_field="text", quiet=True)
    assert "It ran no gates" in read_report(result)


@pytest.fixture
def resumed_store(store_copy, results):
    invoke_cli(list_commands(results["rolled_back"], "promote")[0])


def test_failed_promotion_leaves_no_claim_of_it(resumed_store, monkeypatch):
    monkeypatch.setattr(promotion, "commit_moves", Mock(side_effect=LexloomError("unreachable")))
    with pytest.raises(LexloomError):
        run_pipeline(56, EMBEDDINGS_SETTINGS)
    page = Path(".lexloom/reports/small.html").read_text()
    assert "<h1>Promotion is not confirmed</h1>" in page and '"champion">small-docs/1<' in page


def test_decision_that_changes_after_the_first_write_is_reported(resumed_store, monkeypatch):
    invoke_cli("lexloom promote small-docs/2")
    save_state = tracked_execution._save_state
    monkeypatch.setattr(
        tracked_execution,
        "_save_state",
        lambda *arguments: (save_state(*arguments), invoke_cli("lexloom rollback small-docs")),
    )
    page = read_report(run_pipeline(56, EMBEDDINGS_SETTINGS))
    assert "<h1>Not promoted: a rollback is in effect</h1>" in page and '"champion">small-docs/1<' in page


def test_failed_update_of_the_page_does_not_fail_the_run(resumed_store, monkeypatch):
    log_artifact = TrackedRun.log_artifact

    def fail_after_promotion(run, *arguments):
        if run.is_finished:
            raise OSError("No space left on device")
        return log_artifact(run, *arguments)

    monkeypatch.setattr(TrackedRun, "log_artifact", fail_after_promotion)
    result = run_pipeline(56, EMBEDDINGS_SETTINGS)
    assert resolve("small-docs").reference == result["registered"]["docs"]


def test_changed_space_changes_every_row_without_a_comparison(resumed_store, monkeypatch):
    monkeypatch.delattr(row_changes, "changes")
    result = run_pipeline(55, EMBEDDINGS_SETTINGS | {"versions": {"good": "news-poor/1"}})
    assert "every row changed" in read_report(result)


@pytest.mark.parametrize(("max_rows", "expected"), [(3, "counted"), (2, "too_many")])
def test_rows_are_counted_up_to_a_limit(resumed_store, monkeypatch, max_rows, expected):
    monkeypatch.setattr(row_changes, "_MAX_COMPARED_ROWS", max_rows)
    assert row_changes.count_row_changes(resolve("small-docs/1"), resolve("small-docs/2")).status == expected


def test_damaged_champion_leaves_the_rows_uncounted(resumed_store):
    champion = resolve("small-docs/1")
    next(file for name, file in champion.artifact.files.items() if name.startswith("rows/")).location.remove()
    assert row_changes.count_row_changes(champion, resolve("small-docs/2")).status == "unreadable"
