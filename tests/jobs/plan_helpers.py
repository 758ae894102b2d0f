"""Runs single steps of a plan, without a registry."""

from pathlib import Path

from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.execution.executor import execute_plan
from lexloom_jobs.execution.inputs import resolve_inputs
from lexloom_jobs.execution.plan import PlanContext, sort_steps
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_jobs.execution.registry_snapshot import RegistrySnapshot
from lexloom_jobs.execution.runner import StageRunner
from lexloom_registry.storage.store import Store
from tests.support import load_news_documents, write_jsonl


def create_context(engines, corpus_path, store_uri="store", id_field=None, **settings):
    """List the corpus's files, and return a context in which no step has run."""
    corpus = {"path": str(corpus_path), "id_field": id_field}
    pipeline = Pipeline.model_validate({"name": "news", "corpus": corpus, "study": {}, **settings})
    store = Store.from_uri(store_uri)
    inputs = resolve_inputs(pipeline, Path(), store)
    return PlanContext(inputs, StageRunner(store, engines), RegistrySnapshot(pipeline, None))


def run_step(step, context):
    """Execute `step` and those of its dependencies that have no result in `context`, and return its result."""
    pending_steps = [pending for pending in sort_steps([step]) if pending not in context.results]
    execute_plan(pending_steps, context, ProgressDisplay(quiet=True))
    return context.get_result(step)


def write_news(path, document_count=300):
    texts = load_news_documents()[:document_count]
    return write_jsonl(path, [{"id": index, "text": text} for index, text in enumerate(texts)])


def write_texts(path, texts):
    return write_jsonl(path, [{"text": text} for text in texts])
