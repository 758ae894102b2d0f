"""Commits, indexes and maintenance of a LanceDB table."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from lancedb.index import BTree, IvfFlat

from lexloom.errors import InputError
from lexloom_registry import SyncResult, pull, sync
from lexloom_registry.syncing.lance import slots
from tests.registry.syncing.versions import make_rows
from tests.sync_targets import TABLE, LanceDatabase


@pytest.fixture
def synced(lance, versions):
    versions.first.sync(lance)
    return lance


def create_vector_index(database):
    database.open_table().create_index("vector", config=IvfFlat(distance_type="cosine", num_partitions=1))


def list_index_names(database):
    return [index.name for index in database.open_table().list_indices()]


def test_each_sync_is_one_commit(lance, versions):
    for number, version in enumerate(vars(versions).values(), 1):
        version.sync(lance)
        assert (lance.open_table().version, lance.read_rows()) == (number, version.rows)


def test_open_table_keeps_its_version_after_a_rebuild(synced, versions):
    table = synced.open_table()
    versions.wider.sync(synced)
    assert table.to_arrow()["vector"] == versions.first.table["vector"]


def test_changes_span_several_scan_batches(synced, versions, monkeypatch):
    monkeypatch.setattr(slots, "_SCAN_BATCH_ROWS", 1)
    versions.edited.sync(synced)
    assert synced.read_rows() == versions.edited.rows


def test_indexed_search_finds_the_row_that_took_a_slot(synced, versions):
    create_vector_index(synced)
    versions.edited.sync(synced)
    for row in versions.edited.rows:
        assert synced.open_table().search(row["vector"]).distance_type("cosine").to_list()[0]["id"] == row["id"]


def test_rebuild_in_the_same_space_keeps_a_vector_index(synced, versions):
    create_vector_index(synced)
    pull(versions.shrunk.version, "pulled")
    assert sync("pulled", synced.uri).rebuilt
    assert (synced.read_rows(), list_index_names(synced)) == (versions.shrunk.rows, ["vector_idx"])


def test_new_compatibility_id_keeps_a_scalar_index(synced, versions):
    synced.open_table().create_index("id", config=BTree())
    versions.retrained.sync(synced)
    assert (synced.read_rows(), list_index_names(synced)) == (versions.retrained.rows, ["id_idx"])


@pytest.mark.parametrize(
    ("name", "cause"), [("retrained", "another compatibility id"), ("with_column", "other columns")]
)
def test_index_that_a_rebuild_would_lose_is_named(synced, versions, name, cause):
    create_vector_index(synced)
    state = synced.get_write_state()
    with pytest.raises(InputError, match=f"{cause}.*'vector_idx'"):
        getattr(versions, name).sync(synced)
    assert synced.get_write_state() == state


def test_added_column_is_named(synced, versions):
    synced.open_table().add_columns({"note": "'mine'"})
    with pytest.raises(InputError, match=r"no sync wrote: \['note'\]"):
        versions.edited.sync(synced)


@pytest.mark.filterwarnings("ignore:optimize")
def test_record_survives_compaction_and_cleanup(synced, versions):
    versions.edited.sync(synced)
    synced.open_table().optimize(cleanup_older_than=timedelta(0), delete_unverified=True)
    assert versions.first.sync(synced) == SyncResult("news-docs/1", TABLE, upserts=2, deletes=2)
    assert synced.read_rows() == versions.first.rows


def test_restored_version_selects_its_record(synced, versions):
    versions.edited.sync(synced)
    synced.open_table().restore(1)
    assert versions.edited.sync(synced) == SyncResult("news-docs/2", TABLE, upserts=3, deletes=1)


@pytest.mark.parametrize("condition", ["id = 'a'", "true"])
def test_rows_deleted_by_the_user_rebuild_the_table(synced, versions, condition):
    synced.open_table().delete(condition)
    assert versions.first.sync(synced).rebuilt
    assert synced.read_rows() == versions.first.rows


def test_overwritten_table_is_rejected(synced, versions):
    synced.client.create_table(TABLE, [{"id": "mine"}], mode="overwrite")
    with pytest.raises(InputError, match="no record"):
        versions.first.sync(synced)


def test_partial_file_of_a_killed_sync_is_deleted(synced, versions):
    partial_file = Path(synced.uri, f"{TABLE}.lance/data/.tmpAbc123")
    partial_file.touch()
    versions.edited.sync(synced)
    assert not partial_file.exists()


def test_column_types_survive_changes(lance, publish):
    values = {
        "day": date(2027, 1, 2),
        "instant": datetime(2027, 1, 2, 3),
        "price": Decimal("1.50"),
        "tags": ["a", None],
        "author": {"name": "a\0b", "ages": [1]},
        "data": b"\0",
        "flag": True,
    }
    for documents in "a1 b2 c3", "a4 d5":
        row_count = len(documents.split())
        columns = {name: [value, None, value][:row_count] for name, value in values.items()}
        columns["pairs"] = pa.array([[("a", 1)], None, []][:row_count], pa.map_(pa.string(), pa.int8()))
        columns["other_vector"] = pa.array([[1] * 10, None, None][:row_count], pa.list_(pa.float32(), 10))
        version = publish(make_rows(documents, **columns))
        version.sync(lance)
        assert lance.read_rows() == version.rows


@pytest.mark.parametrize("name", ["", "../docs", "a b", "it's", "é"])
def test_invalid_table_name_is_rejected(lance, versions, name):
    with pytest.raises(InputError, match="invalid in LanceDB"):
        versions.first.sync(lance, table=name)


@pytest.mark.parametrize("name", ["a`b", "_distance"])
def test_invalid_column_name_is_rejected(lance, publish, name):
    with pytest.raises(InputError, match=f"column name '{name}'"):
        publish(make_rows("a1", **{name: [1]})).sync(lance)


def test_dot_in_a_column_name_becomes_an_underscore(lance, publish):
    for documents in "a1 b2", "b2", "b3":
        publish(make_rows(documents, **{"meta.section": ["x"] * len(documents.split())})).sync(lance)
        assert {row["meta_section"] for row in lance.read_rows()} == {"x"}


def test_column_names_that_collide_without_dots_are_rejected(lance, publish):
    with pytest.raises(InputError, match="column name 'a_b'"):
        publish(make_rows("a1", **{"a.b": [1], "a_b": [2]})).sync(lance)


def test_file_as_database_is_rejected(versions):
    Path("file").touch()
    with pytest.raises(InputError, match="is a file"):
        sync(versions.first.version, "file")


@pytest.mark.engine
def test_sync_to_s3_uses_the_configured_endpoint(bucket, s3_server, versions):
    for version in versions.first, versions.shrunk, versions.wider:
        sync(version.version, f"{bucket}/db", version.store)
        database = LanceDatabase(f"{bucket}/db", storage_options={"aws_endpoint": s3_server, "allow_http": "true"})
        assert database.read_rows() == version.rows
