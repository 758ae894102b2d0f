import pytest

from lexloom_registry.catalog.gates import Gates, check_compatibility, check_min_scores, check_quality, check_word_drift


def create_metadata(token_count, score, covered_count=500):
    return {"corpus": {"tokens": token_count}, "scores": {"set": {"value": score, "covered": covered_count}}}


def list_failures(*checks):
    return [check.message for check in checks if not check.passed]


def test_passed_checks_have_their_values_and_limits():
    checks = check_quality(create_metadata(90, 0.56, 2500), create_metadata(100, 0.6, 2500), Gates())
    assert [(check.gate, round(check.value, 6), check.limit, check.passed) for check in checks] == [
        ("corpus_drop", 0.1, 0.2, True),
        ("score_drop.set", 0.04, 0.05, True),
    ]


def test_score_drop_on_few_items_counts_as_noise():
    assert list_failures(*check_quality(create_metadata(100, 0.4, 20), create_metadata(100, 0.6, 20), Gates())) == []


@pytest.mark.parametrize(("covered_count", "failure_count"), [(120, 0), (1000, 1)])
def test_unattended_runs_have_a_wider_noise_margin(covered_count, failure_count):
    candidate, reference = (create_metadata(100, score, covered_count) for score in (0.1, 0.3))
    assert len(list_failures(*check_quality(candidate, reference, Gates(on_incompatible="promote")))) == failure_count


def test_rise_of_documents_without_a_known_word_fails():
    [reason] = list_failures(*check_quality({"documents": 9, "empty": 3}, {"documents": 9, "empty": 0}, Gates()))
    assert "0.667, which is under gates.vocabulary_kept=0.9" in reason


def test_each_failure_names_its_value_and_limit():
    reasons = list_failures(
        *check_quality(create_metadata(70, 0.5), create_metadata(100, 0.6), Gates()),
        *check_word_drift({"kept": 0.8, "overlap": 0.2}, Gates()),
    )
    expected = [
        ("30.0%", "gates.corpus_drop=0.2"),
        ("0.100", "gates.score_drop=0.05 and the noise margin of 0.067"),
        ("80.0%", "gates.vocabulary_kept=0.9"),
        ("20.0%", "gates.neighbor_overlap=0.3"),
    ]
    for reason, (value, limit) in zip(reasons, expected, strict=True):
        assert value in reason and reason.endswith(limit)


@pytest.mark.parametrize(
    ("scores", "expected"), [({"set": 0.5}, [True]), ({"set": 0.49}, [False]), ({"set": None}, [False]), ({}, [])]
)
def test_min_scores_apply_to_the_scores_that_a_result_has(scores, expected):
    assert [check.passed for check in check_min_scores(scores, Gates(min_scores={"set": 0.5}))] == expected


def test_changed_settings_fail_whatever_on_incompatible_says():
    candidate, reference = ({"recipe": {"dim": dim}, "compatibility": str(dim)} for dim in (2, 3))
    checks = check_compatibility(candidate, reference, Gates(on_incompatible="promote"))
    assert list_failures(*checks) == ["settings changed: dim from 3 to 2"]
