"""The pipelines behind `lexloom compare`, `evaluate` and `embed`, which need no pipeline file."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lexloom.errors import InputError
from lexloom.pretrained.loader import PretrainedSettings
from lexloom.settings import validate_settings
from lexloom.static.published import is_static_model
from lexloom_jobs.artifacts.pipeline_state import Command, PipelineState
from lexloom_jobs.config.names import derive_corpus_name, slugify
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.config.study import create_default_distances
from lexloom_jobs.corpus.field_summary import log_fields, summarize_fields
from lexloom_jobs.corpus.settings_inference import infer_corpus_settings
from lexloom_jobs.execution.inputs import resolve_inputs
from lexloom_jobs.execution.progress_display import ProgressDisplay
from lexloom_jobs.orchestration.evaluation_run import run_evaluations
from lexloom_jobs.orchestration.run import run_pipeline
from lexloom_registry.catalog.names import NAME_PATTERN, PathOrUri
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.resolve import resolve
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.store import Store

EMBEDDINGS_NAME = "vectors"  # of the pipeline's `embeddings` entry, and so the suffix of the registered model


def compare(
    corpus: PathOrUri,
    spaces: Sequence[PathOrUri],
    store: PathOrUri | None = None,
    *,
    name: str | None = None,
    documents: int = 100,
    evaluations: Mapping[str, Mapping[str, Any]] | None = None,
    quiet: bool = False,
    show_fields: bool = True,
    **corpus_options: Any,
) -> dict[str, Any]:
    """Run the default study on two or more spaces, and register it as `NAME-study`.

    Args:
        corpus: A file, directory or glob, local or on S3.
        spaces: Version references, pulled directories, or models on the Hugging Face hub or in directories.
        store: Store directory or `s3://` URI. Default: `LEXLOOM_STORE`, or `./.lexloom`.
        name: Pipeline name. Default: `compare-CORPUS`.
        documents: Number of documents in the study.
        evaluations: The `evaluations` section of a pipeline, by which the spaces are also ranked.
        quiet: Print nothing to standard error.
        show_fields: Log the selected corpus fields to standard error before the run, unless `quiet` is set.
        **corpus_options: Keys of a pipeline's `corpus` section, such as `text_field`. Omitted fields are inferred.

    Returns:
        The object that `lexloom compare --json` prints.

    Raises:
        InputError: There are fewer than two spaces, a space is unknown, the corpus is invalid or its fields are
            ambiguous, or the default name is in use for another corpus.
    """
    if isinstance(spaces, str) or len(spaces) < 2:
        raise InputError(f"A comparison requires a list of at least two spaces, got {spaces!r}.")
    settings, labels = _build_space_sections(spaces, store)
    settings["study"] = {"documents": documents, "distances": create_default_distances(labels)}
    settings["evaluations"] = dict(evaluations or {})
    target_store = Store.from_uri(store)
    corpus_settings, _ = infer_corpus_settings(os.fspath(corpus), corpus_options, target_store)
    if not name:
        name = f"compare-{derive_corpus_name(corpus_settings.path)}"
        _check_default_name(name, target_store, corpus)
    settings = {"name": name, "corpus": corpus_settings, **settings}
    return _run_shortcut("compare", settings, target_store, quiet=quiet, show_fields=show_fields)


def evaluate(
    space: PathOrUri,
    evaluations: Mapping[str, Mapping[str, Any]],
    corpus: PathOrUri | None = None,
    store: PathOrUri | None = None,
    *,
    quiet: bool = False,
    **corpus_options: Any,
) -> dict[str, Any]:
    """Score one space beside the baseline. Stages are cached in the store, if it exists, and nothing is registered.

    Args:
        space: A version reference, a pulled directory, or a model on the Hugging Face hub or in a directory.
        evaluations: The `evaluations` section of a pipeline.
        corpus: A file, directory or glob, local or on S3. Only the task `similarity` needs none.
        store: Store directory or `s3://` URI. Default: `LEXLOOM_STORE`, or `./.lexloom`.
        quiet: Print nothing to standard error.
        **corpus_options: Keys of a pipeline's `corpus` section, such as `text_field`. Omitted fields are inferred.

    Returns:
        `scores`, `baselines` and `evaluations`, each by the evaluation's name, and with a corpus its `fields`.

    Raises:
        InputError: The space is unknown, `evaluations` is empty or invalid, a file is malformed, or the corpus's
            fields are ambiguous.
    """
    if not evaluations:
        raise InputError("evaluations must have at least one entry.")
    settings, [label] = _build_space_sections([space], store)
    settings |= {"name": "evaluate", "evaluations": dict(evaluations)}
    target_store = Store.from_uri(store)
    if corpus is not None:
        requires_ids = any(isinstance(entry, Mapping) and entry.get("qrels") for entry in evaluations.values())
        settings["corpus"], _ = infer_corpus_settings(
            os.fspath(corpus), corpus_options, target_store, requires_ids=requires_ids
        )
    inputs = resolve_inputs(validate_settings(Pipeline, settings), Path(), target_store)
    fields = inputs.pipeline.corpus and summarize_fields(inputs.pipeline.corpus, inputs.files)
    if fields and not quiet:
        log_fields(fields)
    result = run_evaluations(inputs, target_store, ProgressDisplay(quiet))
    return result | {"scores": result["scores"][label], "fields": fields}


def embed(
    space: PathOrUri,
    corpus: PathOrUri,
    store: PathOrUri | None = None,
    *,
    name: str | None = None,
    precision: str = "auto",
    long_texts: str | None = None,
    chunks: Mapping[str, int] | None = None,
    columns: Sequence[str] = (),
    dim: int | None = None,
    compact: bool = False,
    quiet: bool = False,
    show_fields: bool = True,
    **corpus_options: Any,
) -> dict[str, Any]:
    """Embed every document of a corpus, and register the vectors as `NAME-vectors`.

    Args:
        space: A version reference, a pulled directory, or a model on the Hugging Face hub or in a directory.
        corpus: A file, directory or glob, local or on S3.
        store: Store directory or `s3://` URI. Default: `LEXLOOM_STORE`, or `./.lexloom`.
        name: Pipeline name. Default: `CORPUS-by-SPACE`.
        precision: `float32`, or `auto` to use reduced precision where that is faster.
        long_texts: `windows` (the default) or `truncate`. Only for a model, not for a registered space.
        chunks: `size` and optionally `overlap`, in tokens, for a row for each passage instead of each document.
        columns: The fields to carry into the result.
        dim: The number of leading dimensions to keep.
        compact: Rewrite every segment that holds a removed or edited document.
        quiet: Print nothing to standard error.
        show_fields: Log the selected corpus fields to standard error before the run, unless `quiet` is set.
        **corpus_options: Keys of a pipeline's `corpus` section, such as `text_field`. Omitted fields are taken from
            the previous run on the same path, or else inferred.

    Returns:
        The object that `lexloom embed --json` prints. A version that is not promoted raises no error: `held` maps its
        name to the reasons.

    Raises:
        InputError: The space is unknown, the corpus is invalid or its fields are ambiguous, or the default name is in
            use for another corpus or model.
    """
    settings, [label] = _build_space_sections([space], store)
    entry = {"space": label, "precision": precision, "chunks": chunks, "columns": columns or [], "dim": dim}
    settings["embeddings"] = {EMBEDDINGS_NAME: entry}
    if long_texts:
        if label not in settings["spaces"]:
            raise InputError(f"long_texts is for a model. {space} is a registered space, so that setting is fixed.")
        settings["spaces"][label]["long_texts"] = long_texts

    target_store = Store.from_uri(store)
    if not name:
        name = f"{derive_corpus_name(os.fspath(corpus))[:24]}-by-{label[:36]}".rstrip("-")
        _check_default_name(name, target_store, corpus, _get_model_names(settings))
    corpus_settings = _reuse_or_infer_corpus_settings(name, corpus, corpus_options, target_store)
    settings = {"name": name, "corpus": corpus_settings, **settings}
    return _run_shortcut("embed", settings, target_store, quiet=quiet, show_fields=show_fields, compact=compact)


def _reuse_or_infer_corpus_settings(
    pipeline_name: str, corpus: PathOrUri, corpus_options: dict[str, Any], store: Store
) -> dict[str, Any]:
    """Prefer the previous run's settings, because inference could select other fields once the corpus has grown."""
    previous = None
    if re.fullmatch(NAME_PATTERN, pipeline_name):  # an invalid name is reported when the pipeline is validated
        previous = PipelineState(store, pipeline_name).load_last_settings().get("corpus")
    overrides = {key: value for key, value in corpus_options.items() if value is not None}
    if previous and previous["path"] == str(parse_location(corpus)) and not _changes_field_names(previous, overrides):
        settings: dict[str, Any] = previous | overrides
        settings["id_field"] = settings["id_field"] or None
        return settings
    inferred_settings, _ = infer_corpus_settings(os.fspath(corpus), corpus_options, store)
    return inferred_settings.model_dump()


def _changes_field_names(previous: dict[str, Any], overrides: dict[str, Any]) -> bool:
    """Return whether `header` is toggled, which switches between column names and column numbers."""
    return "header" in overrides and (overrides["header"] is False) != (previous.get("header") is False)


def _check_default_name(name: str, store: Store, corpus: PathOrUri, model_names: Sequence[str] | None = None) -> None:
    """Raise InputError if `name` is in use for other inputs. It derives from base names, so paths can collide."""
    previous_settings = PipelineState(store, name).load_last_settings()
    if not previous_settings.get("corpus"):
        return
    previous_inputs = [previous_settings["corpus"]["path"]]
    current_inputs = [str(parse_location(corpus))]
    if model_names is not None:
        previous_inputs += _get_model_names(previous_settings)
        current_inputs += model_names
    if previous_inputs != current_inputs:
        raise InputError(
            f"The name {name} is in use for {' and '.join(previous_inputs)}. "
            f"Give --name with a different name, or --name {name} to reuse it."
        )


def _get_model_names(settings: dict[str, Any]) -> list[str]:
    return [space["model"] for space in settings["spaces"].values() if "model" in space]


def _run_shortcut(
    command: Command, settings: dict[str, Any], store: Store, *, quiet: bool, show_fields: bool, compact: bool = False
) -> dict[str, Any]:
    inputs = resolve_inputs(validate_settings(Pipeline, settings), Path(), store)
    assert inputs.pipeline.corpus, "both shortcuts take a corpus"
    fields = summarize_fields(inputs.pipeline.corpus, inputs.files)
    if show_fields and not quiet:
        log_fields(fields)
    return run_pipeline(inputs, store, ProgressDisplay(quiet), command=command, compact=compact) | {"fields": fields}


def _build_space_sections(spaces: Sequence[PathOrUri], store: PathOrUri | None) -> tuple[dict[str, Any], list[str]]:
    """Return the pipeline sections `spaces` and `versions` for these arguments, and the label of each argument."""
    labels: list[str] = []
    sections: dict[str, Any] = {"spaces": {}, "versions": {}}
    arguments = [os.fspath(space) for space in spaces]
    sources = [_resolve_version_or_model(argument, store) for argument in arguments]
    registered_names = [source.name for source in sources if isinstance(source, Version)]
    for position, (argument, source) in enumerate(zip(arguments, sources, strict=True), 1):
        entry: object
        if isinstance(source, Version):
            section, entry = "versions", argument
            is_ambiguous = registered_names.count(source.name) > 1 and argument != source.name
            label = source.reference if is_ambiguous else source.name
        else:
            section, entry = "spaces", source
            label = os.path.basename(os.path.abspath(argument))
        label = slugify(label) or "space"
        if label in (*labels, "study", EMBEDDINGS_NAME):
            label = f"{label}-{position}"
        labels.append(label)
        sections[section][label] = entry
    return sections, labels


def _resolve_version_or_model(argument: str, store: PathOrUri | None) -> Version | dict[str, Any]:
    """Return a registered version, or else a pretrained model's settings. The store takes precedence over the hub."""
    try:
        return resolve(argument, store)
    except InputError as reference_error:
        return _build_model_settings(argument, reference_error)


def _build_model_settings(model: str, reference_error: InputError) -> dict[str, Any]:
    has_version_number = model.rpartition("/")[2].isdigit() and not os.path.isdir(model)
    if "@" in model or has_version_number:
        raise reference_error  # only version references have this syntax
    try:
        settings = PretrainedSettings(method="", model=model).pin_model(Path())
    except InputError as model_error:
        raise InputError(t"{reference_error} {model_error}") from model_error
    if is_static_model(settings):
        return settings.model_dump() | {"method": "static"}
    return settings.model_dump() | {"method": "sentence-transformer" if settings.has_modules() else "transformer"}
