"""Remove a direction from a word space, and register the result as a new version."""

import tempfile
from collections.abc import Sequence
from typing import Any

from lexloom.directions import bias, direction, without_direction
from lexloom_registry import open_word_space, resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.catalog.ownership import check_store_ownership
from lexloom_registry.catalog.publication import Publication, publish_versions
from lexloom_registry.catalog.tracking import track_run
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.manifest import Manifest, compute_digest
from lexloom_registry.storage.store import Store

_INHERITED_METADATA_KEYS = "dim", "words", "corpus", "earlier"


def remove_direction(
    reference: PathOrUri, positive: str, negative: str, words: Sequence[str] = (), store: PathOrUri | None = None
) -> dict[str, Any]:
    """Register a new version of a word space without the direction `positive` - `negative`. It is not promoted.

    Args:
        reference: The word space, as `NAME`, `NAME@alias`, `NAME/3` or a pulled directory.
        positive: The word that the direction points to.
        negative: The word that the direction starts from.
        words: Words to measure the bias on. Default: the most frequent words.
        store: Store directory or `s3://` URI. Default: `LEXLOOM_STORE`, or `./.lexloom`.

    Returns:
        The references `registered` and `derived_from`, and the `direct` and `indirect` bias `before` and `after`.

    Raises:
        InputError: The reference or a word is unknown, both words have the same vector, or the version is not a
            space of plain word vectors.
    """
    source = resolve(reference, store)
    space = open_word_space(source)
    source_manifest = source.artifact.manifest
    unit_direction = direction(space, positive, negative)
    debiased_space = without_direction(space, unit_direction)
    bias_scores = {
        "before": bias(space, space, unit_direction, words),
        "after": bias(debiased_space, space, unit_direction, words),
    }

    normalized_pair = [space.words[space.row(word)] for word in (positive, negative)]
    removed_pairs = [*source_manifest.settings.get("removed", []), normalized_pair]
    settings = source_manifest.settings | {"removed": removed_pairs}
    inputs = {"space": source.artifact.digest}
    key = compute_digest([settings, inputs])
    metadata = {name: value for name, value in source_manifest.facts.items() if name in _INHERITED_METADATA_KEYS}
    metadata |= {"derived_from": source.reference, "bias": bias_scores, "compatibility": key[:12]}
    metadata["recipe"] = source_manifest.facts.get("recipe", {}) | {"removed": removed_pairs}
    manifest = Manifest(kind=source_manifest.kind, key=key, settings=settings, inputs=inputs, facts=metadata)

    registry = Registry.open_for_writing(Store.from_uri(store))
    check_store_ownership(registry, source.name)
    with tempfile.TemporaryDirectory() as temporary_directory, track_run(registry, source.name) as run:
        writer = ArtifactWriter(parse_location(temporary_directory))
        with writer.open_staging_directory() as staging_directory:
            debiased_space.save(staging_directory)
        run.log_settings(settings)
        run.log_metrics({"bias": bias_scores})
        references = publish_versions(run, {source.name: Publication(manifest, writer.get_stored_files())})
    return {"registered": references[source.name], "derived_from": source.reference, **bias_scores}
