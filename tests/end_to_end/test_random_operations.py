"""Seeded random sequences of operations on two pipelines that share a store."""

import os
import random
from contextlib import contextmanager, suppress

import pytest
from mlflow import MlflowClient

from lexloom.errors import InputError
from lexloom_jobs.orchestration.garbage_collection import collect_garbage
from lexloom_registry import load
from lexloom_registry.catalog.promotion import promote, rollback
from lexloom_registry.storage.location import LocalLocation
from tests.pipelines import ERROR_PAGE, run_pipeline
from tests.support import load_news_documents

SEED_COUNT = int(os.environ.get("LEXLOOM_SEEDS", "2"))
STEP_COUNT = 30
# Each pipeline has separate documents and models, so the contents of a version show which one made it.
TEXTS = {"a-b": load_news_documents()[:40], "a": load_news_documents()[40:80]}
MODEL_SEEDS = {"a-b": (0, 1), "a": (2, 3)}


class Killed(BaseException):
    pass


@contextmanager
def kill_at_write(write_index):
    """That write and all later ones are lost, clean-up included, as after SIGKILL."""

    def wrap(method):
        def write(self, *arguments, **options):
            if "/leases/" not in getattr(self, "uri", "") and next(write_indices, write_index) >= write_index:
                raise Killed
            return method(self, *arguments, **options)

        return write

    write_indices = iter(range(write_index))
    prefixes = ("write", "create", "move_from", "remove", "set_", "delete_")
    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for owner in LocalLocation, MlflowClient:
            for name in [name for name in vars(owner) if name.startswith(prefixes)]:
                patch.setattr(owner, name, wrap(getattr(owner, name)))
        yield


def apply_operation(operation, pipeline, registry, generator):
    model = f"{pipeline}-{generator.choice(['words', 'docs'])}"
    number = int(generator.choice(registry.list_entries(model)).version)
    if operation == "run":
        texts = TEXTS[pipeline][: generator.randint(36, 40)] + [ERROR_PAGE] * generator.choice([0, 0, 0, 40])
        run_pipeline(texts, name=pipeline, model_seed=generator.choice(MODEL_SEEDS[pipeline]))
    elif operation == "collide":
        with pytest.raises(InputError, match="belongs to the pipeline 'a-b'"):
            run_pipeline(TEXTS["a"], name="a", model_seed=2, embeddings={"b-docs": {"space": "words"}})
    elif operation == "copy":
        copy = registry.client.copy_model_version(f"models:/{model}/{number}", f"copy.{model}")
        if generator.random() < 0.7:
            registry.client.set_registered_model_alias(copy.name, "champion", str(copy.version))
    elif operation == "gc":
        collect_garbage(keep=generator.choice([0, 0, 1]))
    else:
        with suppress(InputError):  # there may be nothing to return to, or no matching embeddings
            promote(registry, model, number) if operation == "promote" else rollback(registry, model)


def check_aliases(registry, operations):
    for model in registry.client.list_models():
        pipeline = model.name.removeprefix("copy.").rpartition("-")[0]
        for number in set(model.aliases.values()):
            version = registry.get_version(model.name, int(number))
            assert len(load(version).vectors), operations  # verifies the checksums
            experiment_id = registry.client.get_run(version.run_id).info.experiment_id
            assert registry.client.get_experiment(experiment_id).name == pipeline, operations


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_aliased_versions_survive_any_sequence_of_operations(registry, seed):
    generator, operations, killed_pipelines = random.Random(seed), [], set()
    for pipeline, texts in TEXTS.items():
        run_pipeline(texts, name=pipeline, model_seed=MODEL_SEEDS[pipeline][0])
    for _ in range(STEP_COUNT):
        [operation] = generator.choices(["run", "promote", "rollback", "copy", "gc", "collide"], [8, 5, 3, 3, 4, 1])
        pipeline, is_killed = generator.choice(list(TEXTS)), generator.random() < 0.3
        write_index = generator.randrange(45 if operation in ("run", "gc") else 8) if is_killed else 10**9
        operations.append((operation, pipeline, write_index))
        with kill_at_write(write_index):
            apply_operation(operation, pipeline, registry, generator)
        if is_killed and operation in ("promote", "rollback"):  # MLflow cannot move two aliases at once
            killed_pipelines.add(pipeline)
        check_aliases(registry, operations)
        for pipeline in set(TEXTS) - killed_pipelines:
            space, embeddings = (registry.get_by_alias(f"{pipeline}-{name}", "champion") for name in ("words", "docs"))
            assert space.compatibility == embeddings.compatibility, operations
