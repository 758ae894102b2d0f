"""Remembers the corpus of a run that reproduced its champion, and so registered nothing.

A version's manifest is immutable. Without this record the gates would compare with the path from before a move,
and would have no profile for a version of release 0.1.0.
"""

import json

from lexloom_jobs.execution.plan import PlanContext
from lexloom_jobs.execution.stage import Metadata
from lexloom_registry.catalog.names import GATE_ALIASES
from lexloom_registry.catalog.version import Version
from lexloom_registry.storage.location import Location


def load_reference_metadata(context: PlanContext, name: str, version: Version) -> Metadata:
    """Return the metadata of a champion or baseline, with the corpus and profile that a later run accepted for it."""
    return version.artifact.metadata | _load_records(context, name).get(version.artifact.manifest.key, {})


def save_accepted_corpus(context: PlanContext, name: str, candidate_key: str, candidate: Metadata) -> None:
    champion, baseline, accepted_baseline = (context.versions.find_by_alias(name, alias) for alias in GATE_ALIASES)
    if not champion or "profile" not in candidate:
        return
    champion_key = champion.artifact.manifest.key
    aliased_keys = {version.artifact.manifest.key for version in (champion, baseline, accepted_baseline) if version}
    previous_records = _load_records(context, name)
    records = {key: record for key, record in previous_records.items() if key in aliased_keys}
    if candidate_key == champion_key:
        records[champion_key] = {"corpus": candidate["corpus"], "profile": candidate["profile"]}
    champion_profile = (champion.artifact.metadata | records.get(champion_key, {})).get("profile")
    if baseline and champion_profile and "profile" not in baseline.artifact.metadata:
        records.setdefault(baseline.artifact.manifest.key, {"profile": champion_profile})  # the oldest available
    if records != previous_records:
        _locate_records(context, name).write(json.dumps(records).encode())


def _load_records(context: PlanContext, name: str) -> dict[str, Metadata]:
    location = _locate_records(context, name)
    return json.loads(location.read()) if location.get_stat() else {}


def _locate_records(context: PlanContext, name: str) -> Location:
    return context.runner.store.pipelines / f"{context.pipeline.name}/{name}.corpora"  # `gc` parses the *.json files
