"""Verified local copies of versions."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from lexloom.errors import InputError, LexloomError
from lexloom_registry.catalog.version import Version
from lexloom_registry.formats.embedding_files import (
    SEGMENTED_FORMAT,
    format_part_path,
    has_chunks,
    is_part_path,
    select_row_indexes,
)
from lexloom_registry.formats.model_card import MLMODEL_FILE, MODEL_CARD_FILE
from lexloom_registry.storage.artifact import Artifact, compute_checksum
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.location import LocalLocation, lock_directory
from lexloom_registry.storage.manifest import MANIFEST_FILE, Manifest, compute_digest

_STAGING_PREFIX = ".pulling-"
_WRITER_THREAD_COUNT = 4


def pull_version(version: Version, directory: Path) -> None:
    """Replace a previous pull in `directory`. No file is replaced until every checksum has been verified."""
    directory = directory.resolve()
    check_pull_target(directory, version.artifact.manifest)
    directory.mkdir(parents=True, exist_ok=True)
    if _contains_version(directory, version):
        return
    # Staging inside `directory` stays on its file system, even if it is a mount point.
    with tempfile.TemporaryDirectory(dir=directory, prefix=_STAGING_PREFIX) as staging_directory:
        copy_files = _assemble_parts if _is_segmented(version.artifact.manifest) else Artifact.copy_to
        manifest = copy_files(version.artifact, Path(staging_directory))
        manifest = manifest.model_copy(update={"pulled_from": version.reference})
        Path(staging_directory, MANIFEST_FILE).write_bytes(manifest.to_bytes())
        # Readers wait for this block. If it is interrupted, the mixed files fail their checksums until the next pull.
        with lock_directory(directory, exclusive=True):
            for name in _list_replaceable_files(directory, manifest) - {*manifest.files, MANIFEST_FILE}:
                (directory / name).unlink()
            for name in (*manifest.files, MANIFEST_FILE):
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                Path(staging_directory, name).replace(directory / name)


def check_pull_target(directory: Path, manifest: Manifest) -> None:
    """Raise the InputError that a pull into `directory` would raise, so that a caller can fail early."""
    if directory.is_file():
        raise InputError(f"{directory} is a file. Pull into a new or empty directory.")
    _list_replaceable_files(directory, manifest)


@contextmanager
def lock_artifact(version: Version) -> Iterator[Artifact]:
    """Yield the artifact of `version`, which no pull can modify during the block."""
    location = version.artifact.location
    if not isinstance(location, LocalLocation):
        yield version.artifact
        return
    with lock_directory(location.path):
        artifact = Artifact.find(location) or version.artifact  # a pull may have replaced it since it was resolved
        if version.is_pinned and artifact.metadata.get("compatibility") != version.compatibility:
            raise InputError(f"{location} was pulled again, and no longer has the id {version.compatibility}.")
        yield artifact


def ensure_cached_copy(version: Version) -> Path:
    """Return a verified copy of `version` in LEXLOOM_CACHE, pulling it if necessary."""
    cache_directory = Path(os.environ.get("LEXLOOM_CACHE") or user_cache_path("lexloom"))
    directory = cache_directory / compute_digest([version.reference, version.artifact.digest])
    cache_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory.with_suffix(".lock")):  # the workers of a service start concurrently
        if not _contains_version(directory, version):
            shutil.rmtree(directory, ignore_errors=True)
            pull_version(version, directory)
    return directory


def _contains_version(directory: Path, version: Version) -> bool:
    with suppress(LexloomError), lock_directory(directory):
        copy = Artifact.find(parse_location(directory))
        if copy and copy.manifest.pulled_from == version.reference and _has_same_contents(copy, version.artifact):
            return bool(copy.find_verified_directory())
    return False


def _has_same_contents(copy: Artifact, original: Artifact) -> bool:
    if _is_segmented(original.manifest):  # its copy has other files
        return (copy.manifest.key, copy.metadata) == (original.manifest.key, original.metadata)
    return copy.digest == original.digest


def _is_segmented(manifest: Manifest) -> bool:
    return bool(select_row_indexes(manifest.files))


def _assemble_parts(artifact: Artifact, directory: Path) -> Manifest:
    """Write the rows of segmented embeddings as parts, and return the copy's manifest."""
    from lexloom_registry.formats.embedding_rows import EmbeddingRows
    from lexloom_registry.formats.segments import serialize_part

    writer = ArtifactWriter(parse_location(directory), prefix="")
    writer.copy_files({name: artifact[name] for name in (MODEL_CARD_FILE, MLMODEL_FILE)})

    def write_part(numbered_table: tuple[int, Any]) -> None:
        writer.write(format_part_path(numbered_table[0]), serialize_part(numbered_table[1]))

    tables = enumerate(EmbeddingRows(artifact.files, artifact.metadata).iter_tables())
    with ThreadPoolExecutor(_WRITER_THREAD_COUNT) as pool:
        list(pool.map(write_part, tables, buffersize=_WRITER_THREAD_COUNT))
    copy_format = SEGMENTED_FORMAT if has_chunks(artifact.metadata) else 1  # format 1 has a row for each document
    return artifact.manifest.model_copy(update={"format": copy_format, "files": dict(sorted(writer.files.items()))})


def _list_replaceable_files(directory: Path, new_manifest: Manifest) -> set[str]:
    """Return the files in `directory`. Raise InputError unless each is from a previous pull or equals a new file."""
    root = parse_location(directory)
    pulled_names = set()
    with suppress(LexloomError):
        previous_artifact = Artifact.find(root)
        if previous_artifact and previous_artifact.manifest.pulled_from:
            pulled_names = {MANIFEST_FILE, *previous_artifact.manifest.files}
    names = set()
    for name, _ in root.walk(lambda subdirectory: not subdirectory.startswith(_STAGING_PREFIX)):
        # The checksums of the parts are unknown until they are assembled, after which this check runs again.
        if name not in pulled_names and not (_is_segmented(new_manifest) and is_part_path(name)):
            new_entry = new_manifest.files.get(name)
            if new_entry is None or compute_checksum(root / name) != new_entry.sha256:
                raise InputError(f"{directory} contains {name}, which no pull put there. Use another directory.")
        names.add(name)
    return names
