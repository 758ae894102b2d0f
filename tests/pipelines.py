"""A pipeline that runs in about a second: imported word vectors, which stand in for a pretrained model."""

import json
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from lexloom_jobs.job import run
from lexloom_registry import resolve
from tests.support import load_news_documents, tokenize_reference, write_jsonl

ERROR_PAGE = "403 Forbidden. Access denied."


@cache
def format_word_vectors(seed):
    words = [word for word, _ in Counter(tokenize_reference(" ".join(load_news_documents()))).most_common(40)]
    words += tokenize_reference(ERROR_PAGE + " der die und")  # a pretrained model gives any text a vector
    vectors = np.random.default_rng(seed).normal(size=(len(words), 4)).round(3)
    return "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in zip(words, vectors, strict=True))


def write_inputs(texts, *, name="news", model_seed=0, corpus_path=None, **settings):
    """Write NAME.yaml with the space `words` and the embeddings `docs`, and its input files."""
    corpus_path, vectors_path = Path(corpus_path or f"{name}.jsonl"), Path(f"model-{model_seed}.vec")
    write_jsonl(corpus_path, [{"text": text} for text in texts])
    if not vectors_path.exists():
        vectors_path.write_text(format_word_vectors(model_seed))
    pipeline = {
        "name": name,
        "corpus": {"path": str(corpus_path)},
        "spaces": {"words": {"method": "imported", "path": str(vectors_path)}},
        "embeddings": {"docs": {"space": "words"}},
    }
    Path(f"{name}.yaml").write_text(json.dumps(pipeline | settings))
    return Path(f"{name}.yaml")


def run_pipeline(texts, store=None, *, promote=True, only=(), metrics_file=None, **settings):
    return run(
        write_inputs(texts, **settings), store, quiet=True, promote=promote, only=only, metrics_file=metrics_file
    )


def get_champions(name="news", store=None):
    """Return the version numbers of the space and the embeddings."""
    return tuple(resolve(f"{name}-{suffix}", store).number for suffix in ("words", "docs"))
