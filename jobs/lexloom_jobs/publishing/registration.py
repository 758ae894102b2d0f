"""Registers a run's releases as versions, and promotes those that pass."""

from collections.abc import Mapping

from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.publishing.releases import Release
from lexloom_registry.catalog.names import parse_version_number
from lexloom_registry.catalog.promotion import Candidate, Decision, apply_verdicts
from lexloom_registry.catalog.publication import Publication, publish_versions
from lexloom_registry.catalog.tracking import TrackedRun
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND


def register_releases(pipeline: Pipeline, releases: Mapping[str, Release], run: TrackedRun) -> dict[str, str]:
    """Return NAME/version for each release. One that is registered already gets no new version."""
    publications = {}
    for name, release in releases.items():
        space_models = _list_space_models(pipeline, release) if release.manifest.kind == EMBEDDINGS_KIND else []
        publications[pipeline.get_model_name(name)] = Publication(release.manifest, release.files, *space_models)
    references = publish_versions(run, publications)
    return {name: references[pipeline.get_model_name(name)] for name in releases}


def promote_releases(
    pipeline: Pipeline,
    releases: Mapping[str, Release],
    references: Mapping[str, str],
    run: TrackedRun,
    *,
    promote: bool,
    gated: bool,
    dry_run: bool = False,
) -> dict[str, Decision]:
    candidates = {
        pipeline.get_model_name(name): Candidate(
            parse_version_number(references[name]),
            release.manifest.facts["verdict"],
            _list_space_models(pipeline, release),
        )
        for name, release in releases.items()
    }
    decisions = apply_verdicts(run.registry, candidates, run.id, promote=promote, gated=gated, dry_run=dry_run)
    return {name: decisions[pipeline.get_model_name(name)] for name in releases}


def _list_space_models(pipeline: Pipeline, release: Release) -> list[str]:
    """Return the models of this pipeline that the release was made from."""
    return [pipeline.get_model_name(name) for name in release.space_names if name in pipeline.spaces]
