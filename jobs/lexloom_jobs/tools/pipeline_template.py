"""Generate a pipeline file from a sample of the start of a corpus."""

import json
import os
from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Any

from jinja2 import Template

from lexloom.errors import InputError
from lexloom.text.profile import compute_markup_fraction
from lexloom.text.tokenizer import Tokenizer, has_unsegmented_script
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.config.names import derive_corpus_name
from lexloom_jobs.corpus.document_reader import DocumentReader
from lexloom_jobs.corpus.field_summary import summarize_fields
from lexloom_jobs.corpus.settings_inference import infer_corpus_settings
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN, Shard, Split
from lexloom_jobs.tools.evaluation_proposal import propose_evaluations
from lexloom_registry.storage.store import Store

_SAMPLE_CHARACTERS = 1_000_000
_MIN_MARKUP_FRACTION = 0.02  # of the documents
_TEMPLATE_PATH = Path(__file__).with_name("pipeline.yaml.jinja")


def write_pipeline_template(corpus_path: str, output_path: Path, corpus_options: dict[str, Any]) -> dict[str, Any]:
    """Write the file and return the selected corpus fields. Settings that `corpus_options` omits are inferred."""
    if output_path.exists():
        raise InputError(f"{output_path} exists already. Remove it, or choose another file with --output.")
    corpus, files = infer_corpus_settings(corpus_path, corpus_options, Store.from_uri())
    splits = tuple(map(Split.from_file, files))
    sample = _read_sample(splits, corpus)
    if sample and corpus_options.get("strip_html") is None and compute_markup_fraction(sample) >= _MIN_MARKUP_FRACTION:
        corpus = corpus.model_copy(update={"strip_html": True})
        sample = _read_sample(splits, corpus)
    tokenizer = Tokenizer(characters=has_unsegmented_script(sample))
    frequencies = Counter(chain.from_iterable(tokenizer.split(text[:_SAMPLE_CHARACTERS]) for text in sample))
    if not frequencies:
        raise InputError(f"The corpus is empty: {corpus_path} contains no words.")

    token_count = frequencies.total()
    if sum(map(len, sample)) >= _SAMPLE_CHARACTERS:  # the sample may not cover the corpus
        token_count = max(token_count, int(sum(split.text_bytes for split in splits) / BYTES_PER_TOKEN))
    min_count = _select_min_count(token_count)
    vocabulary_size = sum(frequency >= min_count for frequency in frequencies.values())
    max_dim = 300 if token_count >= 10_000_000 else 100

    fields = summarize_fields(corpus, files)
    applicable_keys = [key for key in ("text_field", "unit") if fields[key]]
    non_default_keys = corpus.model_dump(exclude_defaults=True, exclude={"path"}).keys()
    is_relative = "://" not in corpus_path and not os.path.isabs(os.path.expanduser(corpus_path))
    content = Template(_TEMPLATE_PATH.read_text("utf-8"), trim_blocks=True).render(
        quote=lambda value: json.dumps(value, ensure_ascii=False),
        name=derive_corpus_name(corpus_path),
        path=os.path.relpath(corpus_path, output_path.parent) if is_relative else corpus_path,
        corpus_keys=list(dict.fromkeys([*applicable_keys, *non_default_keys])),
        corpus=corpus,
        splits_characters=tokenizer.characters,
        token_count=int(float(f"{token_count:.2g}")),
        min_count=min_count,
        dim=max(1, min(max_dim, vocabulary_size // 2)),
        evaluations=propose_evaluations(corpus, files),
        has_study=len(sample) > 1 or len(files) > 1,
    )
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_text(content + "\n", encoding="utf-8")
    return fields


def _read_sample(splits: Shard, corpus: CorpusSettings) -> list[str]:
    texts = (text for _, text in DocumentReader(splits, corpus))
    return next(batch_by_weight(texts, len, _SAMPLE_CHARACTERS), [])


def _select_min_count(token_count: int) -> int:
    if token_count >= 100_000:
        return 5
    return 2 if token_count >= 10_000 else 1
