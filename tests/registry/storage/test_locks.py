import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest import mock

import pytest

from lexloom.errors import LexloomError
from lexloom_registry.storage import locks
from lexloom_registry.storage.s3 import S3Location
from lexloom_registry.storage.store import Store
from tests.registry.storage.helpers import on_each_backend


@pytest.fixture
def s3_store(bucket, monkeypatch):
    monkeypatch.setattr(locks, "LOCK_DURATION_SECONDS", 2)
    return Store.from_uri(f"{bucket}/store")


@contextmanager
def fail_renewals(lease_directory):
    def write_or_fail(location, data):
        if location == lease_directory / "expires":
            raise LexloomError("503")
        original_write(location, data)

    original_write = S3Location.write
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(S3Location, "write", write_or_fail)
        yield


@on_each_backend
def test_lock_admits_one_holder_at_a_time(root):
    holders, holder_counts = [], []

    def hold_lock(_):
        with locks.acquire_lock(Store(root)):
            holders.append(threading.current_thread())
            time.sleep(0.1)
            holder_counts.append(len(holders))
            holders.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(hold_lock, range(4)))
    assert holder_counts == [1] * 4


@pytest.mark.engine
def test_dead_holders_lock_on_s3_expires(s3_store):
    on_wait = mock.Mock()
    expires_at = time.time() + 1.5
    (s3_store.leases / "registry.lock/dead/expires").write(str(expires_at).encode())
    with locks.acquire_lock(s3_store, on_wait=on_wait):
        assert time.time() > expires_at
    on_wait.assert_called_once()


@pytest.mark.engine
def test_holder_that_lost_its_lock_writes_to_neither_store_nor_mlflow(s3_store, registry):
    def write_as_second_holder():
        with locks.acquire_lock(s3_store):
            (s3_store.root / "file").write(b"second holder")

    file = s3_store.root / "file"
    writes = [lambda: file.write(b"first holder"), file.remove, lambda: registry.client.create_registered_model("a")]
    with locks.acquire_lock(s3_store):
        [lease_directory] = locks.list_active_leases(s3_store, "registry.lock")
        with fail_renewals(lease_directory), ThreadPoolExecutor() as pool:
            pool.submit(write_as_second_holder).result()
        for write in writes:
            with pytest.raises(LexloomError, match="Lost the lease"):
                write()
    assert (file.read(), registry.find_model("a")) == (b"second holder", None)


@pytest.mark.engine
def test_holder_continues_after_an_outage_if_its_lock_was_not_revoked(s3_store):
    with locks.acquire_lock(s3_store):
        [lease_directory] = locks.list_active_leases(s3_store, "registry.lock")
        with fail_renewals(lease_directory):
            time.sleep(2.1)
            with pytest.raises(LexloomError, match="503"):
                (s3_store.root / "file").write(b"during")
        (s3_store.root / "file").write(b"after")
    assert (s3_store.root / "file").read() == b"after"


def test_stale_local_lease_is_deleted_and_a_held_one_is_not(tmp_path):
    store = Store.from_uri(tmp_path)
    (store.leases / "run/dead/claim-0").write(b"[]")
    (store.leases / "run.dead.lease").write(b"")
    with locks.acquire_lease(store, "run") as directory:
        for path in store.leases.path.glob("*.lease"):
            os.utime(path, (0, 0))
        locks.delete_stale_leases(store, "run")
        assert locks.list_active_leases(store, "run") == [directory]
    assert list(store.leases.walk(bool)) == []


@pytest.mark.engine
def test_stale_s3_lease_keeps_only_its_revocation(s3_store):
    for name, data in ("expires", b"0"), ("claim-0", b"[]"):
        (s3_store.leases / f"run/dead/{name}").write(data)
    assert locks.list_active_leases(s3_store, "run") == []
    locks.delete_stale_leases(s3_store, "run")
    assert [name for name, _ in s3_store.leases.walk(bool)] == ["run/dead/revoked"]
