"""Leases and locks, which synchronize runs with garbage collection and with each other.

Each process acquires its lease before it lists the conflicting ones, so at least one of two sees the other.
A local lease is a file lock, which ends with its process. On S3 it has an expiry time, which a thread renews.
"""

import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import Context
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from lexloom.errors import LexloomError
from lexloom_registry.storage.fencing import fence_writes
from lexloom_registry.storage.location import LocalLocation, Location
from lexloom_registry.storage.store import Store

LEASE_DURATION_SECONDS = 600.0
LOCK_DURATION_SECONDS = 60.0  # shorter, since the next run waits for a dead run's lock
_SAFETY_MARGIN_FRACTION = 0.25  # of the duration; covers clock skew and a request in flight
_STALE_LEASE_AGE_SECONDS = 86_400
_EXPIRY_FILE = "expires"
_REVOCATION_FILE = "revoked"


def acquire_lease(store: Store, role: str, duration_seconds: float | None = None) -> AbstractContextManager[Location]:
    """Hold a shared lease for the block, and yield a directory that is deleted with it."""
    directory = store.leases / f"{role}/{uuid.uuid4().hex}"
    if isinstance(directory, LocalLocation):
        return _hold_file_lease(directory)
    return _hold_expiring_lease(_ExpiringLease(directory, duration_seconds or LEASE_DURATION_SECONDS))


def list_active_leases(store: Store, role: str) -> list[Location]:
    """Return the directories of the leases that are held, and revoke those that have expired."""
    root = store.leases
    if isinstance(root, LocalLocation):
        lock_paths = filter(_is_locked, root.path.glob(f"{role}.*.lease"))
        return [root / f"{role}/{_parse_lease_id(path)}" for path in lock_paths]
    while True:
        with suppress(FileNotFoundError):  # a lease was released during the listing
            names = {name for name, _ in (root / role).walk(bool)}
            lease_ids = [name.partition("/")[0] for name in sorted(names) if name.endswith(f"/{_EXPIRY_FILE}")]
            directories = [root / f"{role}/{lease_id}" for lease_id in lease_ids]
            return [path for path in directories if _is_active(path, f"{path.name}/{_REVOCATION_FILE}" in names)]


@contextmanager
def acquire_lock(store: Store, name: str = "registry", on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Hold an exclusive lock for the block, calling `on_wait` once if it is taken. The default lock guards MLflow."""
    if isinstance(store.root, LocalLocation):
        file_lock = FileLock(f"{store.leases}/{name}.lock")
        try:
            file_lock.acquire(timeout=0)
        except Timeout:
            on_wait()
            file_lock.acquire()
        try:
            yield
        finally:
            file_lock.release()
        return
    role = f"{name}.lock"
    for attempt in count():
        if not list_active_leases(store, role):
            with acquire_lease(store, role, LOCK_DURATION_SECONDS) as directory:
                if list_active_leases(store, role) == [directory]:
                    yield
                    return
        if not attempt:
            on_wait()
        time.sleep(random.uniform(0.1, 1))  # jitter, so that two contenders do not collide again


def delete_stale_leases(store: Store, role: str) -> None:
    """Delete what the leases of killed processes left in the store over a day ago."""
    cutoff = time.time() - _STALE_LEASE_AGE_SECONDS
    root = store.leases
    with suppress(FileNotFoundError):
        if isinstance(root, LocalLocation):
            for path in root.path.glob(f"{role}.*.lease"):
                if path.stat().st_mtime < cutoff and not _is_locked(path):
                    (root / f"{role}/{_parse_lease_id(path)}").remove_tree()
                    path.unlink()
            return
        for name, _ in (root / role).walk(bool):
            directory = root / f"{role}/{name.partition('/')[0]}"
            is_revocation = name.endswith(f"/{_REVOCATION_FILE}")
            if is_revocation and (directory / _EXPIRY_FILE).get_stat() and _read_expiry(directory) < cutoff:
                # The marker stays, in case the holder is only suspended.
                for file_name in {file_name for file_name, _ in directory.walk(bool)} - {_REVOCATION_FILE}:
                    (directory / file_name).remove()


@contextmanager
def _hold_file_lease(directory: LocalLocation) -> Iterator[Location]:
    """An empty file in an existing directory needs no free block, so this works on a full disk."""
    role_path = directory.path.parent
    lock_path = role_path.with_name(f"{role_path.name}.{directory.name}.lease")
    try:
        with FileLock(lock_path):
            yield directory
    finally:
        directory.remove_tree()
        lock_path.unlink(missing_ok=True)


def _parse_lease_id(lock_path: Path) -> str:
    """Return the ID of a file named ROLE.ID.lease."""
    return lock_path.name.split(".")[-2]


def _is_locked(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


class _ExpiringLease:
    """The holder renews and then looks for a revocation; others revoke and then read the expiry again.

    So a lease that lapsed during an outage continues only if no process has relied on its expiry.
    """

    def __init__(self, directory: Location, duration_seconds: float) -> None:
        self.directory, self.duration_seconds = directory, duration_seconds
        self._valid_until = 0.0
        self._is_revoked = False
        self._renewal_lock = threading.Lock()

    def renew(self) -> None:
        with self._renewal_lock:
            if self._is_revoked:
                return
            expires_at = time.time() + self.duration_seconds
            # An empty context, since this write must not be fenced by the lease itself.
            Context().run((self.directory / _EXPIRY_FILE).write, str(expires_at).encode())
            has_lapsed = 0 < self._valid_until <= time.time()
            if has_lapsed and (self.directory / _REVOCATION_FILE).get_stat():
                self._is_revoked = True
            else:
                self._valid_until = expires_at - _SAFETY_MARGIN_FRACTION * self.duration_seconds

    def check(self) -> None:
        if time.time() >= self._valid_until:
            self.renew()
        if time.time() >= self._valid_until:
            raise LexloomError(
                f"Lost the lease {self.directory}: it was not renewed within {self.duration_seconds:g} s, "
                "so another process may hold it. Stopped before the next write. Run the command again."
            )


@contextmanager
def _hold_expiring_lease(lease: _ExpiringLease) -> Iterator[Location]:
    released = threading.Event()

    def renew_until_released() -> None:
        while not released.wait(max(0.1, lease.duration_seconds / 10)):
            with suppress(LexloomError, OSError):  # `check` reports a lease that has lapsed
                lease.renew()

    lease.renew()
    renewal_thread = threading.Thread(target=renew_until_released, daemon=True)
    renewal_thread.start()
    try:
        with fence_writes(lease.check):
            yield lease.directory
    finally:
        released.set()
        renewal_thread.join()
        with suppress(LexloomError):
            Context().run(lease.directory.remove_tree)


def _is_active(directory: Location, is_revoked: bool) -> bool:
    if _read_expiry(directory) > time.time():
        return True
    if is_revoked:
        return False
    (directory / _REVOCATION_FILE).write(b"")
    return _read_expiry(directory) > time.time()


def _read_expiry(directory: Location) -> float:
    return float((directory / _EXPIRY_FILE).read())
