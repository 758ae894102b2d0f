"""The steps from corpus files to counts, on one Spark session that these tests share."""

import gzip
import os
import shutil

import pytest

from lexloom.counts import matrix
from lexloom.errors import InputError
from lexloom_jobs.artifacts import count_bands
from lexloom_jobs.artifacts.token_blocks import list_blocks
from lexloom_jobs.corpus import shards
from lexloom_jobs.engines.manager import open_engines
from lexloom_jobs.execution import cost_model
from lexloom_jobs.preprocessing import cooccurrence, tokenization
from lexloom_jobs.preprocessing.steps import CorpusSteps
from lexloom_jobs.training.planners.counts import CountsTrainingStep
from tests.jobs.plan_helpers import create_context, run_step, write_news, write_texts
from tests.support import collect_band_cells, compute_reference_counts, load_news_documents, tokenize_reference

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def engines():
    with open_engines(cpu_count=2) as engines:
        yield engines


@pytest.fixture
def spark_task_counts(engines, monkeypatch):
    """The number of tasks in each call of `run_on_spark`."""
    task_counts, run_on_spark = [], engines.run_on_spark

    def count_and_run(tasks):
        task_counts.append(len(tasks))
        return run_on_spark(tasks)

    monkeypatch.setattr(engines, "run_on_spark", count_and_run)
    return task_counts


def tokenize_corpus(context):
    return run_step(CorpusSteps(context.pipeline).tokens, context)


def count_corpus(context):
    """Return the artifact of the counts, and their reader."""
    count_matrix = run_step(CorpusSteps(context.pipeline).counts, context)
    return count_matrix.artifact, count_bands.read_counts(count_matrix.artifact, count_matrix.vocabulary_file)


def compute_news_counts(vocabulary_size, window):
    return compute_reference_counts(list(map(tokenize_reference, load_news_documents())), vocabulary_size, window)


def test_counts_equal_reference_for_any_partition_count(engines, tmp_path, monkeypatch):
    path = write_news(tmp_path / "news.jsonl")
    expected_words, expected_cells = compute_news_counts(3000, 4)
    digests = set()
    for partition_count in 1, 3, 16:
        monkeypatch.setattr(shards, "SHARD_BYTES", path.stat().st_size // partition_count + 1)
        monkeypatch.setattr(cooccurrence, "TOKENS_PER_TASK", 70_000 // partition_count)
        settings = {"vocabulary": 3000, "window": 4}
        context = create_context(engines, path, f"store{partition_count}", cooccurrence=settings)
        artifact, counts = count_corpus(context)
        assert len(list_blocks(tokenize_corpus(context))) == partition_count
        assert counts.vocabulary.words == expected_words
        assert collect_band_cells(counts.iter_bands(), expected_words, units_per_count=12) == expected_cells
        digests.add(artifact.digest)
    assert len(digests) == 1


def test_only_changed_shard_is_tokenized_again(engines, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 30_000)
    corpus = tmp_path / "corpus"
    for index in range(3):
        write_news(corpus / f"{index}.jsonl", 15 + index)
    old_blocks = list_blocks(tokenize_corpus(create_context(engines, corpus)))
    write_news(corpus / "1.jsonl", 18)
    new_blocks = list_blocks(tokenize_corpus(create_context(engines, corpus)))
    assert [old == new for old, new in zip(old_blocks, new_blocks, strict=True)] == [True, False, True]


def test_unchanged_files_of_changed_shard_are_not_read(engines, tmp_path):
    corpus, texts = tmp_path / "corpus", load_news_documents()
    for index in range(8):
        write_texts(corpus / f"{index}.jsonl", [*texts[index * 5 : index * 5 + 5], "", "?!"])
    count_corpus(create_context(engines, corpus))
    (corpus / "2.jsonl").unlink()
    write_texts(corpus / "4.jsonl", ["An edited file"])
    write_texts(corpus / "5b.jsonl", texts[100:103])
    [expected_shard] = tokenize_corpus(create_context(engines, corpus, "empty-store"))

    context = create_context(engines, corpus)
    for index in 0, 1, 3, 5, 6, 7:  # already listed, so reading one would fail
        (corpus / f"{index}.jsonl").unlink()
    [shard] = tokenize_corpus(context)
    assert [block.checksums for block in list_blocks([shard])] == [
        block.checksums for block in list_blocks([expected_shard])
    ]
    assert shard.metadata == expected_shard.metadata


def test_tokens_are_not_reused_for_file_replaced_with_equal_size_and_mtime(engines, tmp_path):
    corpus = tmp_path / "corpus"
    for text in "oldword " * 9, "newword " * 9:
        os.utime(write_texts(corpus / "a.jsonl", [text]), (0, 0))
        write_news(corpus / f"{text[:4]}.jsonl", 1)
        _, counts = count_corpus(create_context(engines, corpus))
    assert "newword" in counts.vocabulary.words
    assert "oldword" not in counts.vocabulary.words


def test_large_compressed_file_is_tokenized_by_many_tasks(engines, spark_task_counts, tmp_path, monkeypatch):
    path = tmp_path / "a.txt.gz"
    path.write_bytes(gzip.compress("\n".join(load_news_documents()).encode()))
    monkeypatch.setattr(tokenization, "BLOCK_CHARACTERS", 30_000)
    context = create_context(engines, path, cooccurrence={"vocabulary": 500})
    block_count = len(list_blocks(tokenize_corpus(context)))
    assert block_count == sum(spark_task_counts) > 8
    words, expected_cells = compute_news_counts(500, 5)
    _, counts = count_corpus(context)
    assert collect_band_cells(counts.iter_bands(), words, units_per_count=60) == expected_cells
    assert len(list((tmp_path / "store/stages/tokens").rglob("*.arrow"))) == 2 * block_count + 1


def test_distributed_and_in_memory_counts_train_same_vectors(engines, spark_task_counts, tmp_path, monkeypatch):
    monkeypatch.setattr(matrix, "_CELLS_PER_BAND", 4000)
    monkeypatch.setattr(count_bands, "GROUP_BYTES", 60_000)
    monkeypatch.setattr(count_bands, "GROUP_BYTES_PER_WORD", 0)
    negligible_resources = cost_model.ResourceEstimate(memory_bytes=-1e10)
    monkeypatch.setattr(cost_model, "estimate_distributed_counts_training", lambda *sizes: negligible_resources)
    settings = {
        "cooccurrence": {"vocabulary": 190},
        "spaces": {"words": {"method": "svd", "dim": 9, "weighting": "ppmi"}},
    }
    path = write_news(tmp_path / "news.jsonl")

    def train_space(memory_bytes):
        monkeypatch.setattr(engines, "memory_bytes", memory_bytes)
        context = create_context(engines, path, f"store{memory_bytes}", **settings)
        corpus_steps = CorpusSteps(context.pipeline)
        run_step(corpus_steps.counts, context)
        spark_task_counts.clear()
        step = CountsTrainingStep.create("words", context.pipeline.spaces["words"], corpus_steps, {})
        artifact = run_step(step, context).space.artifact
        files_on_disk = [file for file in artifact.location.path.rglob("*") if file.is_file()]
        assert len(files_on_disk) == len(artifact.files) + 1, "only the manifest is extra: no scratch file remains"
        return artifact.digest

    in_memory_digest = train_space(1e12)
    assert spark_task_counts == []
    assert train_space(1e9) == in_memory_digest
    assert len(spark_task_counts) > 11 and spark_task_counts[-1] > 1


def test_incremental_counts_equal_full_recount(engines, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 20_000)  # one shard per file
    corpus, texts = tmp_path / "corpus", load_news_documents()

    def count_in_store(store_uri, **settings):
        settings = {"vocabulary": 1500, "window": 3} | settings
        artifact, counts = count_corpus(create_context(engines, corpus, store_uri, cooccurrence=settings))
        return artifact, counts.vocabulary.words

    def check_update(change_name, previous_words, **settings):
        updated, words = count_in_store("incremental", **settings)
        recounted, expected_words = count_in_store(change_name, **settings)
        assert (updated.metadata["updated"], recounted.metadata["updated"]) == (True, False)
        assert set(words) - set(previous_words), "the change should add words to the vocabulary"
        assert (updated.digest, updated.manifest.key) == (recounted.digest, recounted.manifest.key)
        assert words == expected_words
        return words

    for index in range(6):
        write_texts(corpus / f"{index}.jsonl", texts[index * 45 : index * 45 + 45])
    shutil.copy(corpus / "0.jsonl", corpus / "duplicate.jsonl")
    _, words = count_in_store("incremental")

    write_texts(corpus / "new.jsonl", [*texts[270:280], "zebra the zebra okapi " * 30])
    words = check_update("added-file", words)
    (corpus / "duplicate.jsonl").unlink()
    words = check_update("removed-duplicate", words)
    write_texts(corpus / "2.jsonl", texts[280:])
    (corpus / "new.jsonl").unlink()
    words = check_update("replaced-file", words)
    check_update("larger-vocabulary", words, vocabulary=1600)


def test_changed_window_forces_full_recount(engines, tmp_path):
    path = write_news(tmp_path / "news.jsonl", 20)
    count_corpus(create_context(engines, path, cooccurrence={"window": 3}))
    artifact, _ = count_corpus(create_context(engines, path, cooccurrence={"window": 4}))
    assert not artifact.metadata["updated"]


def test_input_error_in_task_reaches_driver_unchanged(engines, tmp_path):
    path = tmp_path / "é\n>.jsonl"
    path.write_text('{"text": "fine"}\n{"text": oops}\n')
    with pytest.raises(InputError) as error:
        tokenize_corpus(create_context(engines, path))
    assert str(error.value) == f"{path}, line 2: invalid JSON: expected value."
