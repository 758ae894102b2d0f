"""Immutable artifacts. Each exists once its manifest is written, and its files are verified when they are read."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

from xxhash import xxh3_128

from lexloom.errors import LexloomError
from lexloom_registry.storage.concurrency import MAX_CONCURRENT_TRANSFERS, map_requests
from lexloom_registry.storage.location import BytesLike, LocalLocation, Location
from lexloom_registry.storage.manifest import MANIFEST_FILE, FileEntry, Manifest, compute_digest, parse_manifest

SHARED_DIRECTORY = "shared"
_COPY_CHUNK_BYTES = 1 << 22


def compute_checksum(location: Location) -> str:
    with location.open() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def compute_files_digest(files: Mapping[str, FileEntry]) -> str:
    """Return a hash of only the names and the contents of the files."""
    return compute_digest({name: entry.checksum for name, entry in files.items()})


@dataclass(frozen=True)
class StoredFile:
    """A reference to a file of an artifact. It is small enough to send to a task, which reads the file itself."""

    directory: Location
    entry: FileEntry

    @property
    def location(self) -> Location:
        return self.directory / self.entry.path

    def read(self) -> bytes:
        """Return a verified copy, which unlike a memory-mapped file cannot change after the verification."""
        return self._read_verified(self.location.read)

    def read_view(self) -> memoryview:
        return self._read_verified(self.location.read_view)

    def verify(self) -> None:
        with self.translate_missing_file(), self.location.open() as file:
            hasher = hashlib.file_digest(file, self._create_hasher)  # type: ignore[call-overload]
            self._verify_checksum(hasher.hexdigest())

    def copy_to(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        hasher = self._create_hasher()
        with self.translate_missing_file(), self.location.open() as source, path.open("wb") as target:
            while chunk := source.read(_COPY_CHUNK_BYTES):
                hasher.update(chunk)
                target.write(chunk)
        self._verify_checksum(hasher.hexdigest())

    def _read_verified[Data: BytesLike](self, read_data: Callable[[], Data]) -> Data:
        with self.translate_missing_file():
            data = read_data()
        self._verify_checksum(self._create_hasher(data).hexdigest())
        return data

    @contextmanager
    def translate_missing_file(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise self.make_corruption_error("is missing") from error

    def _create_hasher(self, data: BytesLike = b"") -> Any:
        return hashlib.sha256(data) if self.entry.sha256 else xxh3_128(data)

    def _verify_checksum(self, actual_checksum: str) -> None:
        if actual_checksum != self.entry.checksum:
            raise self.make_corruption_error("does not match its checksum")

    def make_corruption_error(self, reason: str) -> LexloomError:
        if self.entry.shared:
            hint = (
                "If `gc` has deleted its version, load another. Otherwise delete only that file, and run its pipeline."
            )
        else:
            hint = f"If {self.directory} is a stage or a pulled copy, delete it and run or pull again."
        return LexloomError(f"{self.location} {reason}. {hint}")


@dataclass(frozen=True)
class Artifact[Metadata = Any]:
    """A directory of immutable files with a manifest. `Metadata` is the TypedDict of the stage that wrote it."""

    location: Location
    manifest: Manifest

    @classmethod
    def find(cls, location: Location) -> Self | None:
        """Return the committed artifact at `location`, or None if it has no manifest."""
        try:
            data = (location / MANIFEST_FILE).read()
        except FileNotFoundError, NotADirectoryError:
            return None
        return cls(location, parse_manifest(data, location / MANIFEST_FILE))

    @classmethod
    def find_all(cls, locations: Sequence[Location]) -> Sequence[Self | None]:
        """Return `find` of each location, with concurrent requests unless they are local."""
        if all(isinstance(location, LocalLocation) for location in locations):
            return list(map(cls.find, locations))
        return map_requests(cls.find, locations)

    @property
    def metadata(self) -> Metadata:
        return cast(Metadata, self.manifest.facts)

    @property
    def digest(self) -> str:
        return compute_files_digest(self.manifest.files)

    @property
    def files(self) -> dict[str, StoredFile]:
        return {name: self[name] for name in self.manifest.files}

    def __getitem__(self, name: str) -> StoredFile:
        entry = self.manifest.files[name]
        return StoredFile(get_shared_directory(self.location) if entry.shared else self.location, entry)

    @property
    def shared_paths(self) -> set[str]:
        """The paths of its shared files, relative to the store's shared directory."""
        return {entry.path for entry in self.manifest.files.values() if entry.shared}

    def read_json(self, name: str) -> Any:
        return json.loads(self[name].read())

    def find_verified_directory(self) -> Path | None:
        """Return the local directory that contains every file under its name, after verifying them, or None."""
        prefixes = {entry.path.removesuffix(name) for name, entry in self.manifest.files.items()}
        if not isinstance(self.location, LocalLocation) or len(prefixes) != 1:
            return None
        for file in self.files.values():
            file.verify()
        return self.location.path / prefixes.pop()

    def copy_to(self, directory: Path) -> Manifest:
        """Copy each file to `directory / name`, and return the manifest that describes the copy."""
        map_requests(lambda name: self[name].copy_to(directory / name), self.manifest.files, MAX_CONCURRENT_TRANSFERS)
        files = {
            name: entry.model_copy(update={"path": name, "shared": False})
            for name, entry in self.manifest.files.items()
        }
        return self.manifest.model_copy(update={"files": files})


def get_shared_directory(version_location: Location) -> Location:
    """Return the store's runs/shared. Every version is three levels below runs/."""
    runs_uri = version_location.uri.rsplit("/", 3)[0]
    return type(version_location)(runs_uri) / SHARED_DIRECTORY


def remove_artifact(location: Location) -> None:
    """Delete the manifest first, so that a partially deleted artifact is not found."""
    (location / MANIFEST_FILE).remove()
    location.remove_tree()
