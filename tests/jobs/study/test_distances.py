import numpy as np
import pytest

from lexloom.arrays import compute_offsets
from lexloom.distances import levenshtein_matrix
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.study import distances
from lexloom_registry.storage.store import Store
from tests.in_process_engines import InProcessEngines
from tests.support import load_news_documents

DOCUMENT_COUNT = 40


@pytest.fixture
def runner():
    return StageRunner(Store.from_uri("store"), InProcessEngines())


@pytest.fixture
def texts():
    return load_news_documents()[:DOCUMENT_COUNT]


@pytest.fixture(params=[DOCUMENT_COUNT - 1, DOCUMENT_COUNT], ids=["tiled", "dense"])
def distance_stage(request, runner, texts, monkeypatch):
    monkeypatch.setattr(distances, "DEFAULT_TILE_SIZE", 16)
    monkeypatch.setattr(distances, "MAX_DENSE_DOCUMENTS", request.param)
    monkeypatch.setattr(distances, "MAX_WORK_PER_TASK", 4e6)

    def write_sample(writer):
        writer.write_json("texts.json", texts)

    texts_file = Stage("sample", 1, {}, {}, write_sample).build(runner.store)["texts.json"]
    return distances.create_distance_stage("levenshtein", texts_file, DOCUMENT_COUNT, runner)


@pytest.fixture
def sub_tiles():
    size_offsets = compute_offsets([100] * 900 + [10_000] * 124)
    return list(distances.split_tile_by_work((slice(0, 1024), slice(0, 1024)), size_offsets))


def test_interrupted_matrix_resumes_from_finished_sub_tiles(distance_stage, runner, texts, monkeypatch):
    task_counts, run_on_spark = [], runner.engines.run_on_spark

    def fail_first_call(tasks):
        task_counts.append(len(tasks))
        if len(task_counts) == 1:
            run_on_spark(tasks[:5])
            raise RuntimeError("simulated crash")
        return run_on_spark(tasks)

    monkeypatch.setattr(runner.engines, "run_on_spark", fail_first_call)
    with pytest.raises(RuntimeError, match="simulated crash"):
        distance_stage.build(runner.store)
    matrix = distances.read_matrix(distance_stage.build(runner.store))
    np.testing.assert_array_equal(matrix, levenshtein_matrix(texts))
    assert task_counts[0] == task_counts[1] + 5 > 10


def test_sub_tiles_cover_each_pair_once(sub_tiles):
    coverage = np.zeros((1024, 1024))
    for bounds, _ in sub_tiles:
        coverage[bounds] += 1
    assert (coverage[np.triu_indices(1024, 1)] == 1).all()


def test_sub_tiles_have_similar_work(sub_tiles):
    for _, work in sub_tiles:
        assert distances.MAX_WORK_PER_TASK / 8 < work <= distances.MAX_WORK_PER_TASK
