from dataclasses import replace

import numpy as np
import pytest
import pytrec_eval
from scipy.stats import spearmanr
from sklearn.metrics.pairwise import cosine_similarity

from lexloom.text.chunking import ChunkSettings, split_into_chunks
from lexloom_jobs.execution.dry_run import estimate_plan
from lexloom_jobs.execution.plan import sort_steps
from lexloom_jobs.preprocessing import shard_step
from lexloom_jobs.task_evaluation import chunk_lookup, vector_lookup, vectors, workflow
from lexloom_jobs.task_evaluation.item_scores import read_main_scores
from lexloom_jobs.task_evaluation.vectors import DatasetVectors
from tests.jobs.plan_helpers import run_step
from tests.jobs.task_evaluation.helpers import (
    PAIRS,
    SEARCH,
    SECTIONS,
    TITLES,
    build_dataset,
    format_vectors,
    generate_records,
    get_pairs,
    get_qrels,
    get_queries,
    plan_evaluation,
    run_evaluation,
)

CHUNKED = {"space": "good", "chunks": {"size": 16, "overlap": 4}, "dim": 20}


def embed_reference(texts, dim=32):
    table = {word: np.array(values, float) for word, *values in map(str.split, format_vectors(32).splitlines())}
    return np.array([np.mean([table[word][:dim] for word in text.split()], axis=0) for text in texts])


def compute_reference_ndcg(ids, texts, dim):
    queries = get_queries()
    cosines = cosine_similarity(embed_reference(queries.values(), dim), embed_reference(texts, dim))
    run = {
        query: {key: row[np.array(ids) == key].max() for key in set(ids)}
        for query, row in zip(queries, cosines, strict=True)
    }
    results = pytrec_eval.RelevanceEvaluator(get_qrels(), {"ndcg_cut"}).evaluate(run)
    return {query: result["ndcg_cut_10"] for query, result in results.items()}


def test_stored_query_scores_equal_pytrec_eval():
    records = generate_records()
    expected = compute_reference_ndcg([record["id"] for record in records], [record["text"] for record in records], 32)
    step, context = plan_evaluation(SEARCH)
    actual = read_main_scores(run_step(step.scores, context)["good"]).values
    np.testing.assert_allclose(actual, [expected[query] for query in build_dataset(SEARCH)[0].query_ids])


def test_tied_documents_rank_as_in_pytrec_eval():
    records = [record | {"text": generate_records(1)[0]["text"]} for record in generate_records(35)]
    run = {query: {record["id"]: 1.0 for record in records} for query in get_qrels()}
    results = pytrec_eval.RelevanceEvaluator(get_qrels(), {"ndcg_cut"}).evaluate(run)
    expected = np.mean([result["ndcg_cut_10"] for result in results.values()])
    assert run_evaluation(SEARCH, records=records)["systems"]["good"]["value"] == pytest.approx(expected)


def test_space_is_scored_with_the_chunks_and_dim_of_its_embeddings():
    texts = [record["text"] for record in generate_records()]
    spans = split_into_chunks(
        texts, ChunkSettings(**CHUNKED["chunks"]), lambda texts: np.array([len(text.split()) for text in texts])
    )
    chunks = [
        texts[index][start:end] for index, start, end in zip(spans.text_indices, spans.starts, spans.ends, strict=True)
    ]
    expected = compute_reference_ndcg([f"doc-{index}" for index in spans.text_indices], chunks, 20)
    system = run_evaluation(SEARCH, embeddings={"docs": CHUNKED})["systems"]["good"]
    assert system["value"] == pytest.approx(np.mean(list(expected.values())))


def test_similarity_equals_scipy():
    left, right, ratings = zip(*get_pairs(), strict=True)
    cosines = cosine_similarity(embed_reference(left), embed_reference(right)).diagonal().round(6)
    expected = spearmanr(cosines, ratings).statistic
    assert run_evaluation(PAIRS, corpus=None)["systems"]["good"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize("embeddings", [{}, {"docs": CHUNKED}])
def test_classification_separates_two_vocabularies(embeddings):
    words = generate_records(1)[0]["title"].split()
    records = [
        {"id": index, "text": f"{words[index % 2]} " * (30 + index), "section": index % 2} for index in range(30)
    ]
    systems = run_evaluation(SECTIONS | {"language": "none"}, records=records, embeddings=embeddings)["systems"]
    assert {metric["value"] for system in systems.values() for metric in system["metrics"].values()} == {1}


def test_ranking_says_better_only_for_a_real_difference():
    spaces = {
        name: {"method": "imported", "path": f"{name.removesuffix('-copy')}.vec"}
        for name in ("poor", "good", "good-copy")
    }
    systems = run_evaluation(SEARCH, spaces=spaces)["systems"]
    assert [systems[name]["better_than"] for name in spaces] == [[], ["poor"], ["poor"]]


def test_entries_with_other_settings_are_ranked_too():
    embeddings = {"docs": {"space": "good"}, "same": {"space": "good", "columns": ["title"]}, "short": CHUNKED}
    systems = run_evaluation(SEARCH, embeddings=embeddings)["systems"]
    assert {name: system.get("dim") for name, system in systems.items()} == {
        "good": 32,
        "short": 20,
        "BM25 baseline": None,
    }


def test_missing_ids_are_shown():
    summary = run_evaluation(SEARCH, qrels={"q0": {"doc-0": 1, "gone": 1}, "q99": {"doc-1": 1}})
    assert (summary["missing_document_ids"], summary["missing_query_ids"]) == (["gone"], ["q99"])


@pytest.mark.parametrize("entry, max_driver_bytes", [({"space": "good"}, 1 << 30), (CHUNKED, 0)])
def test_vectors_of_embeddings_are_not_computed_again(entry, max_driver_bytes, monkeypatch):
    monkeypatch.setattr(vector_lookup, "MAX_DRIVER_SEGMENT_BYTES", max_driver_bytes)
    step, context = plan_evaluation(SEARCH, embeddings={"docs": entry})
    run_step(step.scores.systems["good"].embeddings, context)
    embed_batch, roles = vectors._embed_batch, []
    monkeypatch.setattr(
        vectors, "_embed_batch", lambda *arguments: roles.append(arguments[2]) or embed_batch(*arguments)
    )
    run_step(step.scores.systems["good"], context)
    assert roles == [True]  # only the queries


def test_passages_of_one_id_do_not_reveal_its_label():
    records = [
        {"id": index, "text": f"topic{index} part{index}x{part}", "section": index % 2}
        for index in range(20)
        for part in range(5)
    ]
    assert run_evaluation(SECTIONS, records=records)["systems"]["tf-idf baseline"]["value"] <= 0.5


def test_tasks_give_the_scores_of_the_driver(monkeypatch):
    monkeypatch.setattr(shard_step, "_MAX_DRIVER_SHARDS", 0)
    monkeypatch.setattr(workflow, "MAX_DRIVER_TEXTS", 0)
    monkeypatch.setattr(vectors, "MAX_DRIVER_CHARACTERS", 0)
    monkeypatch.setattr(vectors, "_MIN_TASK_CHARACTERS", 1000)
    monkeypatch.setattr(vectors, "MAX_DRIVER_SPLIT_CHARACTERS", 0)
    monkeypatch.setattr(chunk_lookup, "_TASK_CHARACTERS", 5000)
    test_stored_query_scores_equal_pytrec_eval()
    test_space_is_scored_with_the_chunks_and_dim_of_its_embeddings()


@pytest.mark.slow
def test_pretrained_space_embeds_queries_with_its_query_prompt(tiny_models):
    prompts = {"query": "police ", "document": "government "}
    spaces = {"model": {"method": "sentence-transformer", "model": str(tiny_models / "sbert"), "prompts": prompts}}
    step, context = plan_evaluation(TITLES, spaces=spaces, records=generate_records(10))
    actual = DatasetVectors.read(run_step(step.scores.systems["model"], context))
    space, (dataset, _) = context.get_result(step.scores.systems["model"].space).space.open(), build_dataset(TITLES)
    np.testing.assert_allclose(actual.queries, space.embed_queries(dataset.queries), atol=1e-5)
    np.testing.assert_allclose(actual.rows, space.embed(dataset.texts), atol=1e-5)


@pytest.mark.parametrize("evaluation", [SEARCH, TITLES, SECTIONS, PAIRS])
def test_dry_run_plans_and_then_finds_every_stage(evaluation):
    step, context = plan_evaluation(evaluation)
    before = estimate_plan(sort_steps([step]), replace(context, results={}, sizes={}))
    run_step(step, context)
    after = estimate_plan(sort_steps([step]), replace(context, results={}, sizes={}))
    assert [(entry.name, "planned", "cached") for entry in after] == [
        (first.name, first.status, second.status) for first, second in zip(before, after, strict=True)
    ]
