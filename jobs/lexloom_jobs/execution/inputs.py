"""Resolves the files, models and versions that a pipeline names, so that an invalid name fails before any work."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from lexloom.errors import InputError
from lexloom.methods import list_method_names
from lexloom.pretrained.loader import PretrainedSettings
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.config.methods import get_training_spec
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.corpus.discovery import CorpusFile, find_files, find_text_file
from lexloom_jobs.corpus.document_reader import check_readable, make_plain_text_error
from lexloom_jobs.corpus.shards import Shard, Split, compute_shard_digest, plan_shards
from lexloom_jobs.corpus.term_file import read_terms
from lexloom_jobs.execution.evaluation_files import EvaluationFiles, read_evaluation_files
from lexloom_jobs.execution.stage import Metadata
from lexloom_jobs.utils.errors import prefix_errors
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.resolve import resolve
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.location import Location
from lexloom_registry.storage.manifest import MANIFEST_FILE, compute_digest
from lexloom_registry.storage.store import Store


@dataclass(frozen=True)
class PipelineInputs:
    pipeline: Pipeline  # with its models pinned
    tokenizer: Tokenizer  # with the terms of `terms_file`, and without phrases
    corpus: Metadata  # `path`, `files` and `digest`; empty without a corpus
    shards: list[Shard]
    named_files: dict[str, Split]  # by the path that the pipeline file gives
    versions: dict[str, Version]
    evaluations: dict[str, EvaluationFiles]
    files: list[CorpusFile]  # the corpus files and the named files


def resolve_inputs(
    pipeline: Pipeline, base_directory: Path, store: Store, ignore: Collection[Location] = ()
) -> PipelineInputs:
    """Resolve paths against `base_directory`. The corpus excludes the store, `ignore` and the other input files."""
    evaluations = {}
    for name, evaluation in pipeline.evaluations.items():
        with prefix_errors("evaluations", name):
            evaluations[name] = read_evaluation_files(evaluation, base_directory)
    evaluation_files = [file for evaluation in evaluations.values() for file in evaluation.files]

    terms_path = pipeline.tokenizer.terms_file
    with prefix_errors("tokenizer", "terms_file"):
        term_files = [find_text_file(terms_path, base_directory)] if terms_path else []
        file_terms = [term for file in term_files for term in read_terms(Split.from_file(file))]

    corpus_files, shards, corpus_metadata = [], [], {}
    if corpus := pipeline.corpus:
        corpus_files = find_files(
            corpus, base_directory, (store.root, *ignore, *(file.location for file in (*evaluation_files, *term_files)))
        )
        if corpus.id_field and _reads_ids(pipeline) and all(file.format == "text" for file in corpus_files):
            raise make_plain_text_error("id_field", corpus_files[0])
        shards = plan_shards(corpus_files, corpus.unit, corpus.encoding)
        corpus_metadata = {
            "path": str(parse_location(corpus.path, base_directory)),
            "files": len(corpus_files),
            "digest": compute_digest([compute_shard_digest(shard) for shard in shards]),
        }
        if not pipeline.reads_corpus:
            check_readable(shards[0], corpus)  # no stage would report an unreadable corpus

    count_paths = filter(None, (pipeline.cooccurrence.matrix, pipeline.cooccurrence.words))
    named_files = {path: find_text_file(path, base_directory) for path in count_paths}
    spaces = dict(pipeline.spaces)
    for name, settings in spaces.items():
        with prefix_errors("spaces", name):
            if isinstance(settings, PretrainedSettings):
                spaces[name] = settings.pin_model(base_directory)
            elif get_training_spec(settings.method).source == "file":
                path = settings.model_dump()["path"]
                named_files[path] = find_text_file(path, base_directory)
    return PipelineInputs(
        pipeline=pipeline.model_copy(update={"spaces": spaces}),
        tokenizer=pipeline.tokenizer.create_tokenizer(file_terms),
        corpus=corpus_metadata,
        shards=shards,
        named_files={path: Split.from_file(file) for path, file in named_files.items()},
        versions={
            name: _resolve_space_version(name, reference, base_directory, store)
            for name, reference in pipeline.versions.items()
        },
        evaluations=evaluations,
        files=[*corpus_files, *named_files.values()],
    )


def _reads_ids(pipeline: Pipeline) -> bool:
    sources = {get_training_spec(settings.method).source for settings in pipeline.spaces.values()}
    samples_documents = any(evaluation.reads_corpus for evaluation in pipeline.evaluations.values())
    return bool(pipeline.study or pipeline.embeddings) or samples_documents or "records" in sources


def _resolve_space_version(name: str, reference: str, base_directory: Path, store: Store) -> Version:
    with prefix_errors("versions", name):
        is_pulled = (base_directory / reference / MANIFEST_FILE).is_file()
        version = resolve(base_directory / reference if is_pulled else reference, store.root.uri)
        kind = version.artifact.manifest.kind
        if kind not in list_method_names():
            raise InputError(f"{version.reference} has kind {kind!r}, expected an embedding space.")
    return version
