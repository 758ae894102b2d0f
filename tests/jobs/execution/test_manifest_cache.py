import pytest

from lexloom_jobs.execution import manifest_cache
from lexloom_jobs.execution.manifest_cache import ManifestCache
from lexloom_jobs.execution.stage import Stage
from lexloom_registry.storage.artifact import Artifact, remove_artifact
from lexloom_registry.storage.store import Store

pytestmark = pytest.mark.engine

STAGES = [Stage("kind", 1, {"index": index}, {}, lambda writer: writer.write_json("a.json", 1)) for index in range(3)]
PATHS = [stage.path for stage in STAGES]


@pytest.fixture
def store(bucket, monkeypatch):
    monkeypatch.setattr(manifest_cache, "MIN_LISTED_STAGES", 3)
    store = Store.from_uri(bucket)
    ManifestCache(store, "news").save(stage.build(store) for stage in STAGES)
    return store


def test_cached_manifests_are_not_requested(store, monkeypatch):
    expected = [stage.find(store) for stage in STAGES]
    monkeypatch.setattr(Artifact, "find_all", lambda locations: [] if not locations else pytest.fail("requested"))
    assert ManifestCache(store, "news").find_artifacts(PATHS) == expected


def test_deleted_and_recomputed_stages_are_detected(store):
    for path in PATHS[:2]:
        remove_artifact(store.stages / path)
    recomputed = STAGES[1].build(store)
    assert ManifestCache(store, "news").find_artifacts(PATHS) == [None, recomputed, STAGES[2].find(store)]
