"""One interface for files and directories, on the local file system or on S3."""

import mmap
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Self

from lexloom.errors import InputError, LexloomError
from lexloom_registry.storage.atomic import reserve_temporary_path, write_atomically

BytesLike = bytes | memoryview

_MMAP_THRESHOLD_BYTES = 1 << 20  # a mapping keeps a file descriptor open, which a small file does not justify


class AccessDeniedError(InputError):
    """The server's policy denies the request, which says nothing about whether the file exists."""


@dataclass(frozen=True)
class FileStat:
    """File attributes that change whenever the file does."""

    size: int
    change_tag: str  # an ETag, or mtime and ctime
    # Not compared, because some network file systems report a different inode on each machine.
    inode: int = field(default=0, compare=False)

    @property
    def cache_key(self) -> tuple[int, str, int]:
        """The inode distinguishes files that were written in the same clock tick and then swapped by a symlink."""
        return self.size, self.change_tag, self.inode


@dataclass(frozen=True)
class Location(ABC):
    uri: str  # an absolute path, or an s3:// URI

    def __truediv__(self, name: str) -> Self:
        return type(self)(f"{self.uri.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.uri

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_view(self) -> memoryview:
        """Like `read`, but without a copy where possible. The file must be immutable."""
        return memoryview(self.read())

    def check_unchanged(self, expected_stat: FileStat) -> None:
        if self.get_stat() != expected_stat:
            raise LexloomError(f"{self} changed while it was being read. Run again.")

    @abstractmethod
    def open(self) -> BinaryIO:
        """Return a seekable stream, or raise FileNotFoundError."""

    @abstractmethod
    def get_stat(self) -> FileStat | None:
        """Return None if this location is not a file."""

    @abstractmethod
    def is_directory(self) -> bool:
        """On S3, return whether any key has this prefix."""

    @abstractmethod
    def walk(self, should_enter: Callable[[str], bool]) -> Iterator[tuple[str, FileStat]]:
        """Yield the relative path and stat of each file. `should_enter` filters subdirectories by relative path."""

    @abstractmethod
    def write(self, data: BytesLike) -> None:
        """Create or replace the file atomically."""

    @abstractmethod
    def create_if_absent(self, data: bytes) -> bool:
        """Create the file atomically unless it exists, and return whether it was created."""

    @abstractmethod
    def move_from(self, path: Path) -> None:
        """Move the local file `path` to this location."""

    @abstractmethod
    def copy_from(self, source: Self) -> None:
        """Create or replace the file atomically, with no transfer. `source` must be immutable, and under 5 GiB."""

    @abstractmethod
    def remove(self) -> None:
        """Delete the file if it exists."""

    @abstractmethod
    def remove_tree(self) -> None: ...


class LocalLocation(Location):
    @property
    def path(self) -> Path:
        return Path(self.uri)

    def open(self) -> BinaryIO:
        return open(self.uri, "rb")

    def read_view(self) -> memoryview:
        with self.open() as file:
            if os.fstat(file.fileno()).st_size > _MMAP_THRESHOLD_BYTES:
                return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            return memoryview(file.read())

    def get_stat(self) -> FileStat | None:
        return _convert_stat(os.stat(self.uri)) if os.path.isfile(self.uri) else None

    def is_directory(self) -> bool:
        return os.path.isdir(self.uri)

    def walk(self, should_enter: Callable[[str], bool]) -> Iterator[tuple[str, FileStat]]:
        pending_prefixes = [""] if self.path.is_dir() else []
        visited_paths = {self.path.resolve()}
        while pending_prefixes:
            prefix = pending_prefixes.pop()
            for entry in sorted(os.scandir(self.path / prefix), key=lambda entry: entry.name):
                name = prefix + entry.name
                if not entry.is_dir():
                    # A broken symlink is listed too, so that reading it reports a missing file.
                    try:
                        stat = entry.stat(follow_symlinks=entry.is_file())
                    except FileNotFoundError:  # renamed or deleted since the listing
                        continue
                    yield name, _convert_stat(stat)
                elif should_enter(name):
                    real_path = Path(entry.path).resolve()
                    if real_path not in visited_paths:  # symlinks can form a cycle
                        visited_paths.add(real_path)
                        pending_prefixes.append(name + "/")

    def write(self, data: BytesLike) -> None:
        with write_atomically(self.path) as temporary_path:
            temporary_path.write_bytes(data)

    def create_if_absent(self, data: bytes) -> bool:
        with reserve_temporary_path(self.path.parent) as temporary_path:
            temporary_path.write_bytes(data)
            try:
                os.link(temporary_path, self.path)  # unlike a rename, this never replaces a file
            except FileExistsError:
                return False
        return True

    def move_from(self, path: Path) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, self.path)

    def copy_from(self, source: Self) -> None:
        with write_atomically(self.path) as temporary_path:
            try:
                os.link(source.path, temporary_path)
            except OSError:  # such as a store whose directories are on different file systems
                shutil.copyfile(source.path, temporary_path)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def remove_tree(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def _convert_stat(stat: os.stat_result) -> FileStat:
    # `cp -p` and archives preserve mtime, but no program can set ctime.
    return FileStat(stat.st_size, f"{stat.st_mtime_ns}-{stat.st_ctime_ns}", stat.st_ino)


@contextmanager
def lock_directory(path: Path, *, exclusive: bool = False) -> Iterator[None]:
    """Lock the directory itself, so that a reader needs no write permission. Without flock, this is a no-op."""
    with ExitStack() as stack:
        with suppress(OSError, ImportError):
            import fcntl

            descriptor = os.open(path, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH)
        yield
