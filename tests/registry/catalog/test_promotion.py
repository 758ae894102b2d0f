import numpy as np
import pytest

from lexloom.errors import InputError, LexloomError
from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_registry import load, newer, pull, resolve
from lexloom_registry.catalog.promotion import promote, rollback
from lexloom_registry.catalog.promotion_history import PromotionHistory
from lexloom_registry.catalog.rejection import reject
from tests.support import register_word_space

NAME = "news-words"
NEW_ID = [{"gate": "compatibility", "value": 1, "limit": 1, "passed": True}]


@pytest.fixture
def publish(registry):
    """Publishes a version for each letter, whose first word is that letter. Returns the last one's blocked reasons."""

    def publish_versions(keys, reasons=(), drifted=False, gates=(), **metadata):
        for key in keys:
            space = WordSpace([key, "other"], np.eye(2, dtype=np.float32), np.array([2, 1]), Tokenizer())
            verdict = {"reasons": list(reasons), "drifted": drifted, "gates": list(gates)}
            blocked_reasons = register_word_space(registry, NAME, space, key, verdict=verdict, **metadata)
        return blocked_reasons

    return publish_versions


def get_aliases(registry):
    return {alias: version.number for alias, version in registry.get_aliased_versions(NAME).items()}


def test_failed_version_is_tagged_with_its_reasons_until_promoted(registry, publish):
    publish("a")
    assert publish("b", ["bad"]) == ["bad"]
    assert resolve(f"{NAME}/2").blocked_reasons == ("bad",)
    promote(registry, NAME, 2)
    assert resolve(NAME).blocked_reasons == ()


def test_rollback_skips_versions_that_were_never_champion(registry, publish):
    publish("ab")
    publish("c", ["bad"])
    publish("d")
    assert [rollback(registry, NAME)[0].version.number for _ in range(2)] == [2, 1]
    with pytest.raises(InputError, match="no earlier champion"):
        rollback(registry, NAME)


def test_rollback_blocks_runs_until_the_next_promote(registry, publish):
    publish("ab")
    rollback(registry, NAME)
    assert "was rolled back" in publish("c")[0]
    promote(registry, NAME, 1)
    assert publish("d") == []
    events = [
        (event["action"], event["version"], event["by"]) for event in PromotionHistory.load(registry, NAME).events
    ]
    assert events == [
        ("promote", 1, "run"),
        ("promote", 2, "run"),
        ("rollback", 1, "command"),
        ("promote", 1, "command"),
        ("promote", 4, "run"),
    ]


def test_rollback_stops_at_a_deleted_champion(registry, publish):
    publish("abcde")
    collect_garbage(keep=1)
    assert rollback(registry, NAME)[0].version.number == 4
    with pytest.raises(InputError, match="its previous champion, version 3, was deleted"):
        rollback(registry, NAME)
    assert resolve(NAME).number == 4


def test_baseline_moves_only_when_a_user_accepts_drift_or_rolls_back_past_it(registry, publish):
    publish("ab")
    publish("c", ["bad"])
    promote(registry, NAME, 3)
    assert get_aliases(registry) == {"champion": 3, "baseline": 1}
    publish("d", ["drift"], drifted=True)
    promote(registry, NAME, 4)
    assert get_aliases(registry) == {"champion": 4, "baseline": 4}
    rollback(registry, NAME)
    assert get_aliases(registry) == {"champion": 3, "baseline": 3}


def test_alias_moved_back_in_mlflow_counts_as_a_rollback(registry, publish):
    publish("ab")
    registry.client.set_registered_model_alias(NAME, "champion", "1")
    assert "was rolled back" in publish("c")[0]
    promote(registry, NAME, 3)
    actors = [event["by"] for event in PromotionHistory.load(registry, NAME).events]
    assert actors == ["run", "run", "elsewhere", "command"]


def test_run_does_not_restore_an_alias_deleted_in_mlflow(registry, publish):
    publish("a")
    registry.client.delete_registered_model_alias(NAME, "champion")
    assert "withdrawn" in publish("b")[0] and "champion" not in get_aliases(registry)


def test_corrupted_version_is_not_promoted(registry, publish):
    publish("a")
    publish("b", ["bad"])
    resolve(f"{NAME}/2").artifact["vectors.npy"].location.write(b"truncated")
    with pytest.raises(LexloomError, match=r"vectors\.npy does not match"):
        promote(registry, NAME, 2)
    assert resolve(NAME).number == 1


def test_gc_keeps_the_directory_of_a_version_that_was_registered_twice(registry, publish):
    publish("a")
    entry = registry.client.get_model_version(NAME, "1")
    registry.client.create_model_version(NAME, entry.source, entry.run_id, entry.tags)
    assert collect_garbage(keep=0)["versions"] == [f"{NAME}/2"]
    assert load(NAME).words[0] == "a"


def test_gc_keeps_the_last_champion_of_a_previous_compatibility_id(publish):
    publish("ab")
    publish("cdef", compatibility="two")
    assert collect_garbage(keep=1)["versions"] == [f"{NAME}/3", f"{NAME}/4"]
    assert load(NAME, compatibility="one").words[0] == "b"


def test_gc_keeps_the_target_of_a_rollback(registry, publish):
    publish("abc")
    publish("de", ["bad"])
    assert collect_garbage(keep=1)["versions"] == [f"{NAME}/4"]
    assert rollback(registry, NAME)[0].version.number == 2


def test_new_id_that_passes_moves_the_baseline_and_keeps_the_accepted_one(registry, publish):
    publish("a")
    publish("b", gates=NEW_ID, compatibility="two")
    publish("c", gates=NEW_ID, compatibility="three")
    publish("d", compatibility="three")
    assert get_aliases(registry) == {"champion": 4, "baseline": 3, "accepted-baseline": 1}
    promote(registry, NAME, 4, baseline=True)
    assert get_aliases(registry) == {"champion": 4, "baseline": 4}


def test_rollback_past_a_new_id_keeps_an_older_accepted_baseline(registry, publish):
    publish("ab")
    publish("c", gates=NEW_ID, compatibility="two")
    rollback(registry, NAME)
    assert get_aliases(registry) == {"champion": 2, "baseline": 2, "accepted-baseline": 1}


def test_gc_keeps_the_last_champions_of_three_previous_ids(publish):
    for key in "abcdef":
        publish(key, gates=NEW_ID, compatibility=key)
    publish("ghi", compatibility="f")
    collect_garbage()
    assert [load(NAME, compatibility=key).words[0] for key in "cde"] == list("cde")


def test_rejecting_the_champion_names_the_commands_that_replace_it(registry, publish):
    publish("ab")
    with pytest.raises(InputError, match=f"is the champion.*`lexloom rollback {NAME}`.*`lexloom reject {NAME}/2`"):
        reject(registry, NAME, 2)


def test_rollback_skips_a_rejected_champion_with_a_warning(registry, publish, caplog):
    publish("abcd")
    reject(registry, NAME, 3)
    collect_garbage(keep=1)
    assert rollback(registry, NAME)[0].version.number == 2
    assert f"Skipping {NAME}/3, which was rejected" in caplog.text


def test_rollback_fails_if_every_previous_champion_is_rejected(registry, publish):
    publish("ab")
    reject(registry, NAME, 1)
    with pytest.raises(InputError, match="no earlier champion that is not rejected"):
        rollback(registry, NAME)


def test_gc_keeps_a_rejected_version(registry, publish):
    publish("a")
    publish("bcd", ["bad"])
    reject(registry, NAME, 2)
    assert collect_garbage(keep=1)["versions"] == [f"{NAME}/3"]


def test_rejection_outlives_its_version(registry, publish):
    publish("a")
    publish("b", ["bad"])
    reject(registry, NAME, 2)
    assert collect_garbage(keep=0)["versions"] == [f"{NAME}/2"]
    assert f"it was rejected as {NAME}/2" in publish("b")[0]
    assert resolve(f"{NAME}/3").is_rejected and resolve(NAME).number == 1


@pytest.fixture
def served_version(registry, publish):
    """Version 1, pulled and pinned. Version 2 has its compatibility id, and the champion, 3, has another."""
    publish("a")
    pull(NAME, "copy")
    version = resolve("copy", compatibility="one")
    publish("b")
    publish("c", ["another id"], compatibility="two")
    promote(registry, NAME, 3)
    return version


def test_newer_returns_the_last_champion_of_the_requested_id(served_version):
    assert (newer(served_version).number, newer("copy", compatibility="one").number) == (3, 2)
    assert newer(NAME) is newer(f"{NAME}/2", compatibility="one") is newer(NAME, compatibility="three") is None


def test_load_with_a_pinned_id_returns_its_last_champion(served_version):
    assert (load(NAME, compatibility="one").words[0], load(NAME).words[0]) == ("b", "c")


def test_load_rejects_a_version_with_another_id(served_version):
    pull(NAME, "copy")
    for reference, compatibility in (f"{NAME}/3", "one"), ("copy", "one"), (NAME, "three"), (served_version, None):
        with pytest.raises(InputError, match=" id "):
            load(reference, compatibility=compatibility)
