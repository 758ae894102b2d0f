"""Snapshots, locks, and the user's objects on a pgvector table."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from lexloom.errors import InputError, LexloomError
from lexloom_registry import sync
from lexloom_registry.syncing.postgres import target
from tests.registry.syncing.versions import make_rows
from tests.sync_targets import TABLE, PostgresDatabase

pytestmark = pytest.mark.engine

INDEXES_QUERY = "SELECT indexdef FROM pg_indexes WHERE schemaname = current_schema ORDER BY 1"
PRIVILEGES_QUERY = f"""
    SELECT relowner::regrole::text, reloptions, array(SELECT unnest(relacl)::text ORDER BY 1),
        array(SELECT attname || attacl::text FROM pg_attribute WHERE attrelid = c.oid AND attacl IS NOT NULL)
    FROM pg_class c WHERE oid = '{TABLE}'::regclass"""
UNSUPPORTED_DEPENDENTS = {
    "materialized view totals": f"CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM {TABLE}",
    "row-level security": f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY",
    "trigger skip": f"CREATE TRIGGER skip BEFORE UPDATE ON {TABLE} FOR EACH ROW "
    "EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    "constraint notes_id_fkey": f"ALTER TABLE {TABLE} ADD UNIQUE (id); "
    f"CREATE TABLE notes (id text REFERENCES {TABLE} (id))",
    "column 'note'": f"ALTER TABLE {TABLE} ADD note text",
}


@pytest.fixture
def synced(postgres, versions):
    versions.first.sync(postgres)
    return postgres


@contextmanager
def open_snapshot(database):
    with database.connect() as connection:
        connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        yield connection


def test_older_snapshot_keeps_the_old_rows_after_changes(synced, versions):
    with open_snapshot(synced) as reader:
        versions.edited.sync(synced)
        assert synced.read_rows(connection=reader) == versions.first.rows


def test_older_snapshot_sees_the_whole_new_table_after_a_swap(synced, versions):
    with open_snapshot(synced) as reader:
        versions.wider.sync(synced)
        assert synced.read_rows(connection=reader) == versions.wider.rows


def test_long_reader_makes_rebuild_replace_rows_without_a_swap(synced, versions, monkeypatch):
    monkeypatch.setattr(target, "OPTIONAL_SWAP_TIMEOUT_SECONDS", 0)
    with open_snapshot(synced) as reader:
        synced.read_rows(connection=reader)
        versions.retrained.sync(synced)
        assert synced.read_rows(connection=reader) == versions.first.rows
    assert (synced.read_rows(), synced.list_tables()) == (versions.retrained.rows, [TABLE])


def test_swap_that_times_out_names_the_reader(synced, versions, monkeypatch):
    monkeypatch.setattr(target, "SWAP_TIMEOUT_SECONDS", 0)
    with open_snapshot(synced) as reader:
        synced.read_rows(connection=reader)
        with pytest.raises(LexloomError, match=f"process ids: {reader.info.backend_pid}"):
            versions.wider.sync(synced)
    assert (synced.read_rows(), synced.list_tables()) == (versions.first.rows, [TABLE])


def test_waiting_swap_does_not_block_new_readers(synced, versions):
    with ThreadPoolExecutor(1) as pool:
        with open_snapshot(synced) as long_reader, synced.connect() as reader:
            synced.read_rows(connection=long_reader)
            swap = pool.submit(versions.wider.sync, synced)
            while not reader.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone():
                assert not swap.done(), swap.result()
                time.sleep(0.01)
            reader.execute("SET lock_timeout = '5s'")
            assert synced.read_rows(connection=reader) == versions.first.rows
        assert swap.result().rebuilt


def test_swap_keeps_indexes_and_constraints(synced, versions):
    synced.execute(f"""
        CREATE INDEX "My %s ON index" ON {TABLE} USING hnsw (vector vector_cosine_ops) WITH (m = 8);
        CREATE UNIQUE INDEX ON {TABLE} (lower(text_hash)) WHERE id LIKE 'a%';
        ALTER TABLE {TABLE} ADD PRIMARY KEY (id), ADD CONSTRAINT short CHECK (length(id) < 5)""")
    constraints_query = f"SELECT conname FROM pg_constraint WHERE conrelid = '{TABLE}'::regclass AND contype <> 'n'"
    expected = synced.execute(INDEXES_QUERY), set(synced.execute(constraints_query))
    versions.wider.sync(synced)
    assert (synced.execute(INDEXES_QUERY), set(synced.execute(constraints_query))) == expected


def test_swap_keeps_owner_options_and_grants(synced, versions):
    synced.execute(f"""
        GRANT SELECT ON {TABLE} TO pg_monitor WITH GRANT OPTION; GRANT SELECT (id) ON {TABLE} TO PUBLIC;
        ALTER TABLE {TABLE} SET (fillfactor = 90)""")
    expected = synced.execute(PRIVILEGES_QUERY)
    sync(versions.wider.version, synced.superuser_uri)
    assert synced.execute(PRIVILEGES_QUERY) == expected


def test_swap_does_not_restore_a_revoked_default_grant(synced, versions):
    [(schema,)] = synced.execute("SELECT current_schema")
    synced.execute(f"ALTER DEFAULT PRIVILEGES IN SCHEMA {schema} GRANT SELECT ON TABLES TO PUBLIC")
    versions.wider.sync(synced)
    assert synced.execute(f"SELECT has_table_privilege('public', '{TABLE}', 'SELECT')") == [(False,)]


def test_swap_keeps_views(synced, versions):
    synced.execute(f"""
        CREATE VIEW "50% view" WITH (security_barrier) AS SELECT * FROM {TABLE} WHERE id NOT LIKE '%z';
        CREATE VIEW outer_view AS TABLE "50% view" """)
    versions.retrained.sync(synced)
    assert synced.read_rows("outer_view") == versions.retrained.rows
    assert synced.execute("SELECT reloptions FROM pg_class WHERE relname = '50% view'") == [
        (["security_barrier=true"],)
    ]


def test_view_of_a_changed_column_is_named(synced, versions):
    synced.execute(f"CREATE VIEW everything AS TABLE {TABLE}")
    with pytest.raises(InputError, match="view 'everything': cannot change data type"):
        versions.wider.sync(synced)
    assert synced.read_rows("everything") == versions.first.rows


def test_index_of_a_removed_column_is_named(postgres, versions):
    versions.with_column.sync(postgres)
    postgres.execute(f"CREATE INDEX by_section ON {TABLE} (section)")
    with pytest.raises(InputError, match="index 'by_section': column \"section\" does not exist"):
        versions.first.sync(postgres)
    assert postgres.read_rows() == versions.with_column.rows


@pytest.mark.parametrize("description", UNSUPPORTED_DEPENDENTS)
def test_object_that_a_swap_would_lose_is_named(synced, versions, description):
    synced.execute(UNSUPPORTED_DEPENDENTS[description])
    state = synced.get_write_state()
    with pytest.raises(InputError, match=f"would lose {description}"):
        versions.wider.sync(synced)
    assert synced.get_write_state() == state


def test_rebuild_with_equal_columns_keeps_a_generated_column(synced, versions):
    synced.execute(f"ALTER TABLE {TABLE} ADD upper_id text GENERATED ALWAYS AS (upper(id)) STORED")
    versions.retrained.sync(synced)
    assert synced.read_rows() == [row | {"upper_id": row["id"].upper()} for row in versions.retrained.rows]


@pytest.mark.parametrize(("name", "expected_ids"), [("edited", "abd"), ("retrained", "abc")])
def test_key_that_stays_keeps_its_references_and_added_values(synced, versions, name, expected_ids):
    with synced.connect() as connection:
        connection.execute(
            f"ALTER TABLE {TABLE} ADD PRIMARY KEY (id), ADD note text; UPDATE {TABLE} SET note = id; "
            f"CREATE TABLE votes (id text REFERENCES {TABLE} ON DELETE CASCADE); "
            f"INSERT INTO votes SELECT id FROM {TABLE}"
        )
        getattr(versions, name).sync(synced)
        for query in "string_agg(id, '' ORDER BY id) FROM votes", f"string_agg(note, '' ORDER BY id) FROM {TABLE}":
            assert connection.execute(f"SELECT {query}").fetchall() == [(expected_ids,)]


def test_truncated_table_is_loaded_again(synced, versions):
    with synced.connect() as connection:
        connection.execute(f"TRUNCATE {TABLE}")
    assert versions.first.sync(synced).rebuilt and synced.read_rows() == versions.first.rows


def test_altered_column_type_is_rejected(synced, versions):
    synced.execute(f"ALTER TABLE {TABLE} ALTER vector TYPE halfvec(3)")
    with pytest.raises(InputError, match=r"has type halfvec\(3\), expected vector\(3\)"):
        versions.edited.sync(synced)


def test_view_with_the_table_name_is_rejected(postgres, versions):
    postgres.execute(f"CREATE VIEW {TABLE} AS SELECT 1")
    with pytest.raises(InputError, match="no record"):
        versions.first.sync(postgres)


@pytest.mark.parametrize("name", ["x\"; DROP TABLE y; --%s'`", "public.docs", "é" * 31 + "x"])
def test_table_name_stays_data(postgres, versions, name):
    for version in versions.first, versions.edited, versions.wider:
        version.sync(postgres, table=name)
    assert (postgres.read_rows(name), postgres.list_tables()) == (versions.wider.rows, [name])


@pytest.mark.parametrize("name", ["", "é" * 32, "a\0b"])
def test_invalid_table_name_is_rejected(postgres, versions, name):
    with pytest.raises(InputError, match="1 to 63 bytes"):
        versions.first.sync(postgres, table=name)


@pytest.mark.parametrize("name", ["x" * 64, "xmin"])
def test_invalid_column_name_is_rejected(postgres, publish, name):
    with pytest.raises(InputError, match=f"column name '{name}'"):
        publish(make_rows("a1", **{name: [1]})).sync(postgres)


def test_id_with_nul_is_rejected(postgres, publish):
    with pytest.raises(InputError, match=r"id 'a\\x00b' contains NUL"):
        publish(make_rows([("a", "1"), ("a\0b", "2")])).sync(postgres)
    assert postgres.list_tables() == []


def test_id_past_the_btree_limit_is_indexed(postgres, publish):
    version = publish(make_rows([("".join(map(chr, range(0x4E00, 0x6E00))), "1")]))
    version.sync(postgres)
    assert postgres.read_rows() == version.rows


@pytest.fixture(scope="module")
def bare_database(postgres_server):
    """A database without pgvector."""
    with PostgresDatabase(*postgres_server[::-1]).connect() as connection:
        connection.execute("CREATE DATABASE bare OWNER lexloom")
    return PostgresDatabase(*(uri.replace("/vectors", "/bare") for uri in postgres_server))


@pytest.fixture
def without_extension(bare_database):
    bare_database.execute("DROP EXTENSION IF EXISTS vector CASCADE; DROP TABLE IF EXISTS news_docs", as_superuser=True)
    return bare_database


def test_missing_extension_is_created(without_extension, versions):
    assert sync(versions.first.version, without_extension.superuser_uri).upserts == 4


def test_missing_extension_is_named_if_the_role_cannot_create_it(without_extension, versions):
    with pytest.raises(LexloomError, match="CREATE EXTENSION vector failed: permission denied"):
        versions.first.sync(without_extension)


def test_extension_outside_the_search_path_is_used(without_extension, versions):
    statement = "CREATE SCHEMA ext; GRANT USAGE ON SCHEMA ext TO PUBLIC; CREATE EXTENSION vector SCHEMA ext"
    without_extension.execute(statement, as_superuser=True)
    for version in versions.first, versions.edited, versions.retrained:
        version.sync(without_extension)
        assert without_extension.read_rows() == version.rows
