"""What holds for both targets."""

import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

from lexloom.errors import InputError, LexloomError
from lexloom_registry import SyncResult, pull, sync
from lexloom_registry.client.changes import Changes
from lexloom_registry.storage.artifact import remove_artifact
from tests.registry.syncing.versions import PublishedRows, make_rows
from tests.sync_targets import TABLE

SPECIAL_STRINGS = [
    "'",
    "''",
    '"',
    "`",
    "%s",
    "%",
    "\\",
    "\\'",
    "a.b",
    "'); DROP TABLE x; --",
    "a\nb",
    "A",
    "a",
    "é🙂",
    "",
]


def test_first_sync_loads_all_rows(database, versions):
    assert versions.first.sync(database) == SyncResult("news-docs/1", TABLE, upserts=4, rebuilt=True)
    assert database.read_rows() == versions.first.rows


def test_second_sync_writes_nothing(database, versions):
    versions.first.sync(database)
    state = database.get_write_state()
    assert versions.first.sync(database) == SyncResult("news-docs/1", TABLE)
    assert database.get_write_state() == state


def test_sync_applies_only_the_changes(database, versions):
    versions.first.sync(database)
    assert versions.edited.sync(database) == SyncResult("news-docs/2", TABLE, upserts=3, deletes=1)
    assert database.read_rows() == versions.edited.rows


def test_sync_goes_back_to_an_older_version(database, versions):
    versions.edited.sync(database)
    assert versions.first.sync(database) == SyncResult("news-docs/1", TABLE, upserts=2, deletes=2)
    assert database.read_rows() == versions.first.rows


@pytest.mark.parametrize("documents", ["b2 d4", "d4 c3 b2 a1"], ids=["only-deletes", "no-changes"])
def test_version_without_upserts_is_recorded(database, versions, publish, documents):
    versions.first.sync(database)
    version = publish(make_rows(documents))
    assert version.sync(database).upserts == 0
    state = database.get_write_state()
    assert version.sync(database) == SyncResult(version.reference, TABLE)
    assert (database.read_rows(), database.get_write_state()) == (version.rows, state)


def test_repeated_ids_keep_their_rows(database, publish):
    for documents in "a1 a1 a2 b3 b3 c4", "a1 b3 b3 b3 c4 c5":
        version = publish(make_rows(documents))
        version.sync(database)
        assert database.read_rows() == version.rows


def test_change_of_one_chunk_keeps_the_others(database, publish):
    publish(make_rows("a1 a2 a3 b4 b5", chunk=pa.array([0, 1, 2, 0, 1], pa.int32()))).sync(database)
    version = publish(make_rows("a1 a6 b7 b5", chunk=pa.array([0, 1, 0, 1], pa.int32())))
    assert version.sync(database) == SyncResult(version.reference, TABLE, upserts=2, deletes=1)
    assert database.read_rows() == version.rows


@pytest.mark.parametrize("name", ["retrained", "wider", "with_column"])
def test_incompatible_version_rebuilds_the_table(database, versions, name):
    versions.first.sync(database)
    version = getattr(versions, name)
    assert version.sync(database).rebuilt
    assert (database.read_rows(), database.list_tables()) == (version.rows, [TABLE])


def test_new_column_type_rebuilds_the_table(database, versions, publish):
    versions.with_column.sync(database)
    version = publish(make_rows("a1 b2 c3", section=[1, 2, 3]))
    assert version.sync(database).rebuilt
    assert database.read_rows() == version.rows


def test_dropped_column_rebuilds_the_table(database, versions):
    versions.with_column.sync(database)
    database.drop_column("section")
    assert versions.with_column.sync(database).rebuilt
    assert database.read_rows() == versions.with_column.rows


def test_equal_reference_from_another_store_rebuilds_the_table(database, versions, registry):
    versions.first.sync(database)
    version = PublishedRows(registry, make_rows("x8 y9"))
    assert version.sync(database) == SyncResult(versions.first.reference, TABLE, upserts=2, rebuilt=True)
    assert database.read_rows() == version.rows


def test_deleted_base_version_rebuilds_the_table(database, versions, publish):
    base = publish(make_rows("a1 z9"))
    base.sync(database)
    remove_artifact(base.version.artifact.location)
    assert versions.edited.sync(database).rebuilt
    assert database.read_rows() == versions.edited.rows


def test_pulled_directory_syncs_without_a_store(database, versions):
    versions.first.sync(database)
    pull(versions.edited.version, "pulled")
    assert sync("pulled", database.uri).rebuilt
    assert database.read_rows() == versions.edited.rows


def test_dropped_table_is_created_again(database, versions):
    versions.first.sync(database)
    database.drop_table()
    assert versions.first.sync(database).rebuilt
    assert database.read_rows() == versions.first.rows


def assert_rejected(database, version, message):
    state = database.get_write_state()
    with pytest.raises(InputError, match=message):
        version.sync(database)
    assert database.get_write_state() == state


def test_user_table_is_left_unchanged(database, versions):
    database.create_user_table()
    assert_rejected(database, versions.first, "no record of a Lexloom sync")


def test_table_recreated_from_a_copy_is_left_unchanged(database, versions):
    versions.first.sync(database)
    database.replace_with_copy()
    assert_rejected(database, versions.edited, "no record of a Lexloom sync")


def test_table_of_another_model_is_left_unchanged(database, versions, publish):
    versions.first.sync(database)
    assert_rejected(database, publish(make_rows("a1"), "news.docs"), "holds news-docs/1")


def test_names_that_differ_in_case_are_separate_tables(database, versions):
    versions.first.sync(database, table="docs")
    versions.edited.sync(database, table="Docs")
    assert (database.read_rows("docs"), database.read_rows("Docs")) == (versions.first.rows, versions.edited.rows)


def test_special_characters_stay_data(database, publish):
    for text, strings in ("1", SPECIAL_STRINGS), ("2", SPECIAL_STRINGS[::2]):
        columns = dict.fromkeys(('it\'s "50%s" é', "end", "Section", "section"), strings)
        version = publish(make_rows([(string, text) for string in strings], **columns))
        version.sync(database)
        assert database.read_rows() == version.rows


@pytest.mark.parametrize("name", ["edited", "retrained"])
def test_read_error_leaves_the_old_version(database, versions, monkeypatch, name):
    def fail_after_rows(changes, columns=None):
        yield from iter_upserts(changes, columns)
        if not columns:
            raise LexloomError("A segment is missing.")

    versions.first.sync(database)
    iter_upserts = Changes.iter_upserts
    monkeypatch.setattr(Changes, "iter_upserts", fail_after_rows)
    with pytest.raises(LexloomError, match=r"^A segment is missing\.$"):
        getattr(versions, name).sync(database)
    assert database.read_rows() == versions.first.rows
    assert versions.first.sync(database) == SyncResult("news-docs/1", TABLE)


@pytest.mark.slow
@pytest.mark.parametrize("base_name", [None, "first", "wider"], ids=["first-load", "changes", "rebuild"])
def test_next_sync_finishes_a_killed_one(database, versions, base_name):
    base, version = base_name and getattr(versions, base_name), versions.edited
    if base:
        base.sync(database)
    script = Path(__file__).with_name("kill_before_commit.py")
    process = subprocess.run([sys.executable, script, version.reference, database.uri, version.store], timeout=120)
    assert process.returncode == -signal.SIGKILL
    if base:
        assert database.read_rows() == base.rows
    assert version.sync(database).upserts == (3 if base_name == "first" else 5)
    assert (database.read_rows(), database.list_tables()) == (version.rows, [TABLE])


def test_concurrent_syncs_to_one_version_write_once(database, versions):
    with ThreadPoolExecutor(4) as pool:
        for version, upsert_count in (versions.first, 4), (versions.edited, 3):
            results = list(pool.map(version.sync, [database] * 4))
            assert sorted(result.upserts for result in results) == [0, 0, 0, upsert_count]
            assert database.read_rows() == version.rows


def test_concurrent_syncs_to_different_versions_leave_one_of_them(database, versions):
    candidates = list(vars(versions).values())
    with ThreadPoolExecutor(len(candidates)) as pool:
        list(pool.map(lambda version: version.sync(database), candidates))
    [version] = [version for version in candidates if version.rows == database.read_rows()]
    assert version.sync(database) == SyncResult(version.reference, TABLE)


def test_concurrent_reader_sees_only_whole_versions(database, versions):
    def read_until_done():
        results = []
        while not done.is_set():
            results.append(database.read_rows())
            has_read.set()
        return results

    candidates, done, has_read = list(vars(versions).values()), threading.Event(), threading.Event()
    versions.first.sync(database)
    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read_until_done)
        try:
            for version in 2 * candidates:
                version.sync(database)
                has_read.clear()
                assert has_read.wait(30), reader.exception(0)
        finally:
            done.set()
    assert len({repr(rows) for rows in reader.result()}) > 1
    assert [rows for rows in reader.result() if rows not in [version.rows for version in candidates]] == []


def test_space_is_rejected(two_version_store):
    with pytest.raises(InputError, match="expected the embeddings"):
        sync("news-words", "lance")
