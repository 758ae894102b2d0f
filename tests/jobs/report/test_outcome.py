import pytest

from lexloom_jobs.report.outcome import RunOutcome
from tests.jobs.report.helpers import create_model


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (("promoted", "promoted"), "Promoted 2 versions"),
        (("unchanged", "promoted"), "Promoted news-docs/2"),
        (("promoted", "failed"), "Promoted 1 of 2 versions"),
        (("failed", "held"), "Not promoted: news-words/2 failed its gates"),
        (("failed", "failed"), "Not promoted: 2 versions failed their gates"),
        (("unchanged", "held"), "Not promoted"),
        (("eligible", "eligible"), "Not promoted: the run had --no-promote"),
        (("unchanged", "unchanged"), "No new version"),
        (("unconfirmed", "failed"), "Promotion is not confirmed"),
    ],
)
def test_headline_summarizes_the_models(statuses, expected):
    assert RunOutcome(list(map(create_model, ("words", "docs"), statuses, strict=True))).headline == expected


def test_model_that_failed_its_gates_is_listed_first():
    models = [create_model("other", "promoted"), create_model("words", "held"), create_model("docs", "failed")]
    assert [model.name for model in RunOutcome(models).sorted_models] == ["docs", "words", "other"]
