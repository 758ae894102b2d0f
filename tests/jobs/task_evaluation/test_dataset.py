import random
from pathlib import Path

import pytest
from xxhash import xxh3_64_intdigest

from lexloom.errors import InputError
from lexloom_jobs.corpus import shards
from tests.jobs.plan_helpers import run_step
from tests.jobs.task_evaluation.helpers import (
    SEARCH,
    SECTIONS,
    TITLES,
    build_dataset,
    generate_records,
    get_qrels,
    plan_evaluation,
)
from tests.support import write_jsonl

SHARDED_CORPUS = {"path": "parts", "id_field": "id"}
JOINED_CORPUS = {"path": "corpus.jsonl", "id_field": "id", "text_field": ["title", "text"]}


def generate_short_records(count):
    return [{"id": f"doc-{index}", "text": f"text {index}", "section": index % 3} for index in range(count)]


def select_smallest_hashes(ids, count, seed=0):
    return set(sorted(ids, key=lambda key: xxh3_64_intdigest(key.encode(), seed))[:count])


def write_parts(records, part_size):
    for start in range(0, len(records), part_size):
        if not (path := Path(f"parts/{start:05}.jsonl")).exists():
            write_jsonl(path, records[start : start + part_size])


@pytest.fixture
def one_shard_per_file(monkeypatch):
    monkeypatch.setattr(shards, "_FILE_OPEN_COST_BYTES", shards.SHARD_BYTES)


@pytest.mark.parametrize("seed, part_size", [(0, 600), (0, 70), (7, 250)])
def test_sample_is_the_smallest_hashes_and_the_judged_documents(seed, part_size, one_shard_per_file):
    records = generate_short_records(600)
    random.Random(part_size).shuffle(records)
    write_parts(records + records[:100], part_size)
    dataset, _ = build_dataset(SEARCH | {"documents": 40, "seed": seed}, corpus=SHARDED_CORPUS)
    expected = select_smallest_hashes([record["id"] for record in records], 40, seed).union(*get_qrels().values())
    assert sorted(dataset.ids) == sorted(expected)


def test_growing_corpus_keeps_the_candidates_of_unchanged_shards(one_shard_per_file):
    keys = []
    for document_count in 800, 900:
        write_parts(generate_short_records(document_count), 100)
        step, context = plan_evaluation(SECTIONS | {"documents": 40}, corpus=SHARDED_CORPUS)
        keys.append({artifact.manifest.key for artifact in run_step(step.scores.dataset.candidates, context)})
    assert keys[0] < keys[1]


def test_store_holds_a_few_times_the_sample(one_shard_per_file):
    write_parts(generate_short_records(2000), 200)
    step, context = plan_evaluation(SECTIONS | {"documents": 40}, corpus=SHARDED_CORPUS)
    artifacts = run_step(step.scores.dataset.candidates, context)
    assert 80 <= sum(len(artifact.read_json("candidates.json")) for artifact in artifacts) <= 200


def test_max_queries_selects_the_smallest_hashes():
    dataset, _ = build_dataset(SEARCH | {"max_queries": 7})
    assert set(dataset.query_ids) == select_smallest_hashes(get_qrels(), 7)


def test_missing_judged_documents_are_counted_and_dropped():
    qrels = {"q0": {"doc-0": 1, "gone": 1}, "q1": {"lost": 1, "doc-1": 0}}
    dataset, counts = build_dataset(SEARCH, qrels=qrels)
    assert (counts["missing_documents"], counts["skipped_queries"]) == (2, 1)
    assert dataset.judgements == [[[dataset.ids.index("doc-0"), 1]]]


def test_texts_with_one_id_are_one_document():
    dataset, counts = build_dataset(
        SEARCH, records=[{"id": f"doc-{index // 2}", "text": f"t{index}"} for index in range(6)]
    )
    assert (dataset.document_indices, counts["documents"]) == ([0, 0, 1, 1, 2, 2], 3)


def test_title_is_removed_from_the_joined_text():
    dataset, _ = build_dataset(TITLES, corpus=JOINED_CORPUS)
    actual = {
        query: dataset.texts[judgements[0][0]]
        for query, judgements in zip(dataset.queries, dataset.judgements, strict=True)
    }
    assert actual == {record["title"]: record["text"] for record in generate_records()}


def test_equal_titles_are_one_query_and_a_list_is_several():
    records = [
        {"id": "a", "title": "Cats", "text": "They purr."},
        {"id": "b", "title": ["Cats", "Lions"], "text": "They roar."},
        {"id": "c", "title": None, "text": "A distractor."},
        {"id": "d", "title": "Only a title"},
    ]
    dataset, counts = build_dataset(TITLES, records=records, corpus=JOINED_CORPUS | {"text_field": ["text", "id"]})
    relevant_ids = [{dataset.ids[index] for index, _ in judgements} for judgements in dataset.judgements]
    assert dict(zip(dataset.queries, relevant_ids, strict=True)) == {
        "Cats": {"a", "b"},
        "Lions": {"b"},
        "Only a title": {"d"},
    }
    assert counts["documents"] == 4


def test_document_with_only_a_title_is_skipped():
    _, counts = build_dataset(
        TITLES, records=[*generate_records(5), {"id": "x", "title": "Alone"}], corpus=JOINED_CORPUS
    )
    assert counts == {"queries": 5, "documents": 5, "skipped_documents": 1}


def test_rare_titles_are_sampled_besides_the_distractors():
    records = generate_short_records(500)
    for record in records[:12]:
        record["title"] = f"About {record['id']}"
    assert build_dataset(TITLES | {"documents": 20}, records=records)[1]["queries"] == 12


@pytest.mark.parametrize("max_queries, query_count", [(10_000, 20), (7, 7)])
def test_documents_is_the_sample_size_when_all_have_titles(max_queries, query_count):
    _, counts = build_dataset(TITLES | {"documents": 20, "max_queries": max_queries})
    assert (counts["documents"], counts["queries"]) == (20, query_count)


def test_label_of_too_few_ids_is_skipped():
    passages = [{"id": "long", "text": f"passage {index}", "section": "rare"} for index in range(9)]
    _, counts = build_dataset(SECTIONS, records=generate_short_records(15) + passages)
    assert (counts["labels"], counts["skipped_documents"]) == (3, 9)


def test_classification_skips_copies_and_unusable_labels():
    labels = ["rare", None, ["0", "1"], ""]
    extra_records = [{"id": f"x{index}", "text": f"x{index}", "section": label} for index, label in enumerate(labels)]
    copies = [{"id": "copy", "text": "text 0", "section": 0.0}, {"id": "list", "text": "y", "section": [1]}]
    _, counts = build_dataset(SECTIONS, records=generate_short_records(15) + extra_records + copies)
    assert counts == {"documents": 16, "labels": 3, "skipped_documents": 1}


def test_evaluation_files_are_not_read_as_corpus():
    Path("beir").mkdir()
    write_jsonl(Path("beir/corpus.jsonl"), generate_records())
    Path("beir/qrels.tsv").write_text("query\tdoc_id\nbig fires\tdoc-1\n")
    _, counts = build_dataset(
        {"task": "retrieval", "qrels": "beir/qrels.tsv"}, corpus={"path": "beir", "id_field": "id"}
    )
    assert counts["documents"] == 60


@pytest.mark.parametrize(
    "evaluation, options, message",
    [
        (SECTIONS | {"label_field": "secton"}, {}, "evaluations.task: No document .* 'secton'. The fields are: 'id'"),
        (SECTIONS | {"label_field": "id"}, {}, "needs two labels with at least 5 distinct texts and ids each, got 0"),
        (SECTIONS, {"records": [{"id": 1, "text": "a", "section": "x"}]}, "Every labelled text has the label 'x'"),
        (SECTIONS, {"records": [{"id": 1, "text": "a", "section": ["x", "y"]}]}, "holds several labels"),
        (TITLES, {"records": [{"id": 1, "text": "a", "title": {"en": "b"}}]}, "'title' holds a dict"),
        (TITLES, {"records": [{"id": 1, "text": "Cats", "title": "Cats"}]}, "No document has a text besides"),
        (SEARCH, {"qrels": {"q0": {"7": 1}}}, "ids such as '7', and the corpus such as 'doc-9'"),
        (SEARCH | {"qrels": "none.tsv"}, {}, "evaluations.task: .*none.tsv is missing"),
    ],
)
def test_unusable_data_is_rejected(evaluation, options, message):
    with pytest.raises(InputError, match=message):
        build_dataset(evaluation, **options)
