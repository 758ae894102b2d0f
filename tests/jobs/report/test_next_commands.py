from lexloom_jobs.report.next_commands import list_next_commands
from lexloom_jobs.report.outcome import RunOutcome
from tests.jobs.report.helpers import create_model


def list_command_lines(*models):
    return [" ".join(command.arguments) for command in list_next_commands(RunOutcome(models), ["list"])]


def test_failed_space_is_compared_and_then_accepted_with_its_dependents():
    models = create_model("words", "failed"), create_model("study", "held"), create_model("docs", "held")
    assert list_command_lines(*models) == [
        "diff news-words/1 news-words/2",
        "promote news-docs/2",
        "reject news-words/2",
    ]


def test_failed_first_version_is_inspected():
    assert list_command_lines(create_model("words", "failed", previous=None))[0] == "show news-words/2"


def test_run_with_no_promote_proposes_the_promotions():
    models = create_model("words", "eligible"), create_model("other", "eligible"), create_model("study", "eligible")
    assert list_command_lines(*models) == ["promote news-words/2", "promote news-other/2"]


def test_rollback_can_end_with_either_version():
    model = create_model("words", "held", is_rolled_back=True)
    assert list_command_lines(model) == ["promote news-words", "promote news-words/2"]


def test_promoted_group_is_rolled_back_by_one_command():
    models = (create_model(name, "promoted") for name in ("words", "study", "docs"))
    assert [line for line in list_command_lines(*models) if "rollback" in line] == ["rollback news-docs"]


def test_unchanged_run_proposes_the_example():
    assert list_command_lines(create_model("words", "unchanged")) == ["list"]


def test_unconfirmed_promotion_proposes_the_history():
    assert list_command_lines(create_model("words", "unconfirmed")) == ["history news-words"]


def test_rejected_space_is_restored_by_name():
    models = create_model("words", "failed", is_rejected=True), create_model("docs", "held", is_rejected=True)
    assert list_command_lines(*models) == ["diff news-words/1 news-words/2", "promote news-words/2"]
