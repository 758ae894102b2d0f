"""Writes an artifact: first its files, and then the manifest that commits them."""

import hashlib
import json
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xxhash import xxh3_128

from lexloom_registry.storage.artifact import Artifact, StoredFile, compute_checksum, get_shared_directory
from lexloom_registry.storage.concurrency import MAX_CONCURRENT_TRANSFERS, map_requests
from lexloom_registry.storage.location import BytesLike, LocalLocation, Location
from lexloom_registry.storage.manifest import MANIFEST_FILE, FileEntry, Manifest, parse_manifest


def _generate_prefix() -> str:
    return uuid.uuid4().hex[:12] + "/"


@dataclass
class ArtifactWriter:
    """One attempt to write an artifact. Object storage cannot rename, so each attempt has a unique prefix."""

    location: Location
    prefix: str = field(default_factory=_generate_prefix)
    files: dict[str, FileEntry] = field(default_factory=dict)

    def write(self, name: str, data: BytesLike, *, bulk: bool = False) -> StoredFile:
        """`bulk` selects XXH128, which is ten times as fast as SHA-256, for large files that users do not get."""
        (self.location / (self.prefix + name)).write(data)
        digests = {"xxh128": xxh3_128(data).hexdigest()} if bulk else {"sha256": hashlib.sha256(data).hexdigest()}
        self._add_entry(name, len(data), **digests)
        return StoredFile(self.location, self.files[name])

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, allow_nan=False).encode())

    @contextmanager
    def open_staging_directory(self) -> Iterator[Path]:
        """Yield a local directory, whose files are moved into the artifact when the block ends."""
        parent_directory = None
        if isinstance(self.location, LocalLocation):  # on the same file system, a move is a rename
            parent_directory = self.location.path / self.prefix
            parent_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
            yield Path(directory)
            for path in sorted(path for path in Path(directory).rglob("*") if path.is_file()):
                name = path.relative_to(directory).as_posix()
                self._add_entry(name, path.stat().st_size, sha256=compute_checksum(LocalLocation(str(path))))
                (self.location / (self.prefix + name)).move_from(path)

    def copy_files(self, files: Mapping[str, StoredFile]) -> None:
        def copy_file(name: str) -> None:
            with self.open_staging_directory() as directory:
                files[name].copy_to(directory / name)

        map_requests(copy_file, files, MAX_CONCURRENT_TRANSFERS)

    def add_shared_files(self, files: Mapping[str, StoredFile]) -> None:
        """Add files of this store to a version through the shared directory, where each is named by its checksum."""

        def copy_if_missing(file: StoredFile) -> None:
            target = get_shared_directory(self.location) / file.entry.checksum
            stat = target.get_stat()
            if not stat or stat.size != file.entry.size:
                target.copy_from(file.location)

        map_requests(copy_if_missing, [file for file in files.values() if not file.entry.shared])
        for name, file in files.items():
            self.files[name] = file.entry.model_copy(update={"path": file.entry.checksum, "shared": True})

    def add_files(self, files: Mapping[str, StoredFile]) -> None:
        """Add files that a child writer has written."""
        self.files |= {name: file.entry for name, file in files.items()}

    def create_child_writer(self) -> ArtifactWriter:
        """Return a writer with a prefix below this one's. A task may run twice, so each attempt needs one."""
        return ArtifactWriter(self.location, self.prefix + _generate_prefix())

    def get_stored_files(self) -> dict[str, StoredFile]:
        return {name: StoredFile(self.location, entry) for name, entry in self.files.items()}

    def commit(self, manifest: Manifest) -> Artifact:
        """Write the manifest and return the artifact, which is that of another attempt if it committed first."""
        manifest = manifest.model_copy(update={"files": dict(sorted(self.files.items()))})
        if (self.location / MANIFEST_FILE).create_if_absent(manifest.to_bytes()):
            return Artifact(self.location, manifest)
        committed = Artifact(self.location, parse_manifest((self.location / MANIFEST_FILE).read(), self.location))
        if committed.manifest.files != manifest.files:  # equal if our PUT succeeded and was then retried
            self.discard()
        return committed

    def discard(self) -> None:
        directory = self.location / self.prefix[:-1] if self.prefix else self.location
        directory.remove_tree()

    def _add_entry(self, name: str, size: int, **digests: str) -> None:
        self.files[name] = FileEntry(path=self.prefix + name, size=size, **digests)
