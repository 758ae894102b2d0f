"""Garbage collection: deletes the versions, stages and run artifacts that nothing needs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lexloom_jobs.artifacts.pipeline_state import iter_saved_states
from lexloom_jobs.execution.claims import freeze_claims
from lexloom_registry.catalog.mlflow_client import get_or_none
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.catalog.retention import (
    References,
    delete_logged_model,
    get_reference,
    list_expired_entries,
    select_orphans,
)
from lexloom_registry.catalog.tracking import LINEAGE_FILE, RELEASE_TAG, RUN_ARTIFACTS
from lexloom_registry.catalog.version import DIRECTORY_TAG
from lexloom_registry.storage.artifact import SHARED_DIRECTORY, Artifact, remove_artifact
from lexloom_registry.storage.concurrency import map_requests
from lexloom_registry.storage.location import Location
from lexloom_registry.storage.locks import acquire_lock
from lexloom_registry.storage.store import Store

_STAGE_DEPTH, _VERSION_DEPTH = 2, 3


def collect_garbage(store: PathOrUri | None = None, *, keep: int = 3, dry_run: bool = False) -> dict[str, Any]:
    """Free space in a store, and return what `lexloom gc --json` prints.

    It retains aliased versions, each model's last `keep` others, what each pipeline's latest run used, and what a run
    in progress has claimed. Unless `keep` is 0, it also retains rejected versions, and the champions for a rollback
    or a pinned service.
    """
    registry = Registry.open_for_reading(Store.from_uri(store))
    if not dry_run:
        registry.client.check_writable()
    with freeze_claims(registry.store, dry_run=dry_run) as claimed_names:
        states = list(
            iter_saved_states(registry.store)
        )  # after the claims, which a run releases after saving its state
        used_references = {reference for state in states for reference in state.get("versions", ())}
        # With MLflow unreachable, this fails before anything is deleted.
        expired_entries = list_expired_entries(registry, keep, used_references, claimed_names)
        references = References.load(registry, set(map(get_reference, expired_entries)))

        # Plain files go first, since on a full disk SQLite needs space to delete a version.
        collector = _Collector(registry, dry_run, claimed_names)
        collector.delete_stages({path for state in states for path in state["stages"]})
        collector.delete_run_artifacts(references.run_ids, keep)
        collector.delete_versions(expired_entries, references)
    return {
        "dry_run": dry_run,
        "versions": collector.deleted_references,
        "stages": collector.stage_count,
        "bytes": collector.freed_bytes,
    }


@dataclass
class _Collector:
    registry: Registry
    dry_run: bool
    claimed_names: Collection[str]
    deleted_references: list[str] = field(default_factory=list)
    stage_count: int = 0
    freed_bytes: int = 0

    def delete_stages(self, used_paths: Collection[str]) -> None:
        root = self.registry.store.stages
        sizes_by_stage = _list_file_sizes(root, _STAGE_DEPTH, self.claimed_names)
        unused_paths = [path for path in sizes_by_stage if path not in used_paths]
        self.stage_count += len(unused_paths)
        self.freed_bytes += sum(sum(sizes_by_stage[path].values()) for path in unused_paths)
        directories = [root / path for path in unused_paths]

        # Killed runs leave their attempts inside a stage that another run has finished.
        attempted_paths = [
            path for path in sizes_by_stage if path in used_paths and _list_attempts(sizes_by_stage[path])
        ]
        artifacts = Artifact.find_all([root / path for path in attempted_paths])
        for path, artifact in zip(attempted_paths, artifacts, strict=True):
            committed_names = (
                _list_attempts(entry.path for entry in artifact.manifest.files.values()) if artifact else ()
            )
            for attempt in _list_attempts(sizes_by_stage[path]).difference(committed_names):
                sizes = sizes_by_stage[path].items()
                self.freed_bytes += sum(size for name, size in sizes if name.startswith(f"{attempt}/"))
                directories.append(root / path / attempt)
        if not self.dry_run:
            map_requests(remove_artifact, directories)

    def delete_run_artifacts(self, retained_run_ids: Collection[str], keep_count: int) -> None:
        """Keep those of each pipeline's last `keep_count` runs or last run, and of the runs in `retained_run_ids`.

        If `keep_count` is 0, the latter keep only their lineage, since their other files may quote erased documents.
        """
        root, sizes_by_run = self.registry.store.runs, defaultdict[str, dict[str, int]](dict)
        for path, stat in root.walk(lambda directory: directory != SHARED_DIRECTORY and directory.count("/") < 2):
            run_id, _, name = path.partition("/artifacts/")
            if name in RUN_ARTIFACTS:
                sizes_by_run[run_id][path] = stat.size
        runs_by_experiment = defaultdict(list)
        for run_id in sizes_by_run:
            run = get_or_none(self.registry.client.get_run, run_id)
            if run and RELEASE_TAG in run.data.tags and run.info.status != "RUNNING":
                runs_by_experiment[run.info.experiment_id].append(run.info)
        for runs in runs_by_experiment.values():
            for run in sorted(runs, key=lambda run: run.start_time)[: -max(1, keep_count)]:
                sizes = sizes_by_run[run.run_id]
                if run.run_id not in retained_run_ids:
                    self._delete_files(root, sizes)
                elif not keep_count:
                    self._delete_files(root, {path: sizes[path] for path in sizes if not path.endswith(LINEAGE_FILE)})

    def delete_versions(self, expired_entries: list[Any], references: References) -> None:
        """A directory is deleted only if neither `references` nor a second listing, under the lock, refers to it."""
        client, root = self.registry.client, self.registry.store.runs
        expired_paths = set()
        for entry in expired_entries:
            with acquire_lock(self.registry.store):
                current_entry = get_or_none(client.get_model_version, entry.name, str(entry.version))
                if current_entry and not current_entry.aliases:  # a user may have set one since the listing
                    if not self.dry_run:
                        client.delete_model_version(entry.name, str(entry.version))
                    self.deleted_references.append(get_reference(entry))
                    expired_paths.add(entry.tags[DIRECTORY_TAG])
        with acquire_lock(self.registry.store):  # no run is publishing
            paths = _list_directories(root, _VERSION_DEPTH)
            current_references = References.load(self.registry, set(self.deleted_references))
            unreferenced_paths = {path for path in paths if path not in references and path not in current_references}
            deleted_paths = unreferenced_paths & expired_paths
            deleted_paths.update(select_orphans(self.registry, unreferenced_paths - expired_paths))
            for path in sorted(deleted_paths):
                self._delete_directory(root / path)
                if not self.dry_run:
                    delete_logged_model(self.registry, path)
            self._delete_shared_files([path for path in paths if path not in deleted_paths])

    def _delete_shared_files(self, retained_paths: list[str]) -> None:
        root = self.registry.store.runs
        # No run is publishing, so this includes the temporary file of one that was killed.
        unused_sizes = {name: stat.size for name, stat in (root / SHARED_DIRECTORY).walk(bool)}
        for version in filter(None, Artifact.find_all([root / path for path in retained_paths if unused_sizes])):
            for name in version.shared_paths:
                unused_sizes.pop(name, None)
        sizes = {name: size for name, size in unused_sizes.items() if name not in self.claimed_names}
        self._delete_files(root / SHARED_DIRECTORY, sizes)

    def _delete_files(self, root: Location, size_by_path: Mapping[str, int]) -> None:
        self.freed_bytes += sum(size_by_path.values())
        if not self.dry_run:
            map_requests(lambda path: (root / path).remove(), size_by_path)

    def _delete_directory(self, directory: Location) -> None:
        self.freed_bytes += sum(stat.size for _, stat in directory.walk(bool))
        if not self.dry_run:
            remove_artifact(directory)


def _list_file_sizes(root: Location, depth: int, excluded_paths: Collection[str]) -> dict[str, dict[str, int]]:
    """Return the files of each directory at `depth`, by their paths inside it, from one listing."""
    sizes_by_directory: dict[str, dict[str, int]] = {}

    def should_enter(path: str) -> bool:
        if path in excluded_paths:  # a writer's temporary files come and go
            return False
        if path.count("/") + 1 == depth:
            sizes_by_directory.setdefault(path, {})
        return True

    for path, stat in root.walk(should_enter):
        *directory_names, name = path.split("/", depth)
        if len(directory_names) == depth:
            sizes_by_directory["/".join(directory_names)][name] = stat.size
    return sizes_by_directory


def _list_attempts(paths: Iterable[str]) -> set[str]:
    return {path.partition("/")[0] for path in paths if "/" in path}


def _list_directories(root: Location, depth: int) -> list[str]:
    """Return the directories at `depth` without entering them, since a writer's temporary files come and go."""
    paths = set()

    def should_enter(path: str) -> bool:
        if is_at_depth := path.count("/") + 1 == depth:
            paths.add(path)
        return not is_at_depth

    list(root.walk(should_enter))
    return sorted(paths)
