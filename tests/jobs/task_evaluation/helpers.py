"""A labelled corpus with titles and judgements, and a plan that runs its evaluations in this process."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.execution.inputs import resolve_inputs
from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.registry_snapshot import RegistrySnapshot
from lexloom_jobs.execution.runner import StageRunner
from lexloom_jobs.orchestration.workflow import build_plan
from lexloom_jobs.task_evaluation.dataset import Dataset
from lexloom_jobs.task_evaluation.summary import summarize_evaluations
from lexloom_registry.storage.store import Store
from tests.in_process_engines import InProcessEngines
from tests.jobs.plan_helpers import run_step
from tests.support import load_news_documents, tokenize_reference, write_jsonl

SEARCH = {"task": "retrieval", "queries": "queries.jsonl", "qrels": "qrels.tsv"}
TITLES = {"task": "retrieval", "query_field": "title"}
SECTIONS = {"task": "classification", "label_field": "section"}
PAIRS = {"task": "similarity", "path": "pairs.tsv"}


def generate_records(count=60):
    records = []
    for index, text in enumerate(load_news_documents()[:count]):
        words = tokenize_reference(text)[:70]
        section = "home" if {"australia", "australian", "sydney"} & set(words) else "world"
        records.append(
            {"id": f"doc-{index}", "title": " ".join(words[:8]), "text": " ".join(words[8:]), "section": section}
        )
    return records


@cache
def format_vectors(dim):
    counts = Counter(word for record in generate_records() for word in f"{record['title']} {record['text']}".split())
    vectors = np.random.default_rng(dim).normal(size=(len(counts), dim)).round(2)
    rows = zip(counts.items(), vectors.tolist(), strict=True)
    return "".join(f"{word} {' '.join(str(round(value / count, 4)) for value in row)}\n" for (word, count), row in rows)


def get_qrels():
    return {f"q{index}": {f"doc-{index}": 2, f"doc-{index + 1}": 1, f"doc-{index + 2}": 0} for index in range(30)}


def get_queries():
    return {f"q{index}": " ".join(record["text"].split()[20:28]) for index, record in enumerate(generate_records(30))}


def get_pairs():
    """Two windows of a text are rated by their overlap."""
    texts = [record["text"].split() for record in generate_records(40)]
    return [(" ".join(words[:8]), " ".join(words[index % 9 :][:8]), 8 - index % 9) for index, words in enumerate(texts)]


def write_inputs(records=None, qrels=None, **settings):
    """Write pipeline.yaml and its files. The space `good` has 32 dimensions, and `poor` has 2."""
    if records or not Path("corpus.jsonl").exists():
        write_jsonl(Path("corpus.jsonl"), records or generate_records())
    write_jsonl(Path("queries.jsonl"), [{"_id": key, "text": text} for key, text in get_queries().items()])
    rows = [(query, *judgement) for query, grades in (qrels or get_qrels()).items() for judgement in grades.items()]
    for name, table in ("qrels.tsv", [("query-id", "corpus-id", "score"), *rows]), ("pairs.tsv", get_pairs()):
        Path(name).write_text("".join("\t".join(map(str, row)) + "\n" for row in table))
    for name, dim in ("good", 32), ("poor", 2):
        Path(f"{name}.vec").write_text(format_vectors(dim))
    pipeline = {
        "name": "news",
        "corpus": {"path": "corpus.jsonl", "id_field": "id"},
        "spaces": {"good": {"method": "imported", "path": "good.vec", "pooling": "mean"}},  # as the references pool
    } | settings
    Path("pipeline.yaml").write_text(json.dumps(pipeline))
    return pipeline


def plan_evaluation(evaluation, **options):
    """Return the last step of the evaluation `task`, and a context in which no step has run."""
    pipeline = Pipeline.model_validate(write_inputs(evaluations={"task": evaluation}, **options))
    store = Store.from_uri("store")
    inputs = resolve_inputs(pipeline, Path(), store)
    context = PlanContext(inputs, StageRunner(store, InProcessEngines()), RegistrySnapshot(pipeline, None))
    return build_plan(inputs.pipeline).evaluations["task"], context


def build_dataset(evaluation, **options):
    step, context = plan_evaluation(evaluation, **options)
    artifact = run_step(step.scores.dataset, context)
    return Dataset.read(artifact), artifact.metadata["counts"]


def run_evaluation(evaluation, **options):
    """Return the evaluation's summary, with its ranking by name."""
    step, context = plan_evaluation(evaluation, **options)
    run_step(step, context)
    summary = summarize_evaluations({"task": step}, context)["evaluations"]["task"]
    return summary | {"systems": {row["name"]: row for row in summary["ranking"]}}
