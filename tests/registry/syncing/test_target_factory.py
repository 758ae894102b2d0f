"""URIs, and the passwords in them."""

import logging
import sys
import traceback
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from typer.testing import CliRunner

from lexloom.errors import InputError, LexloomError
from lexloom_jobs.cli.main import app
from lexloom_registry import sync
from tests.support import find_free_port


def capture_error(caplog, error_type, *arguments):
    """Return the traceback, the error's whole chain, and the log."""
    with caplog.at_level(logging.DEBUG), pytest.raises(error_type) as caught:
        sync(*arguments)
    return "".join(traceback.format_exception(caught.value)) + repr(caught.value.__context__) + caplog.text


@pytest.mark.parametrize(
    "uri",
    [
        "mysql://me:hunter2@127.0.0.1:9/db",
        "postgresql+psycopg://me:hunter2@127.0.0.1:9/db",
        "jdbc:postgresql://127.0.0.1:9/db?password=hunter2",
        "postgresql:/me:hunter2@127.0.0.1:9/db",
        "me:hunter2@127.0.0.1:9/db",
        "host=127.0.0.1 port=9 password=hunter2",
        "postgresql://me:a@hunter2@127.0.0.1:9/db",
        "postgresql://127.0.0.1:9/hunter2@127.0.0.1:9/db",
        "postgresql://me:hunter2%zz@127.0.0.1:9/db",
        "postgresql://me:hunter2%ff@127.0.0.1:9/db",
        "postgresql://me:hunter2\0@127.0.0.1:9/db",
        "postgresql://me:hunter2@[::1/db",
        "postgresql://127.0.0.1:hunter2/db",
        "postgresql://127.0.0.1:9/db?password=a&hunter2",
        "postgresql://127.0.0.1:9/db?password=a&hunter2=b",
        "postgresql://127.0.0.1:9/db&password=hunter2",
        "postgresql://127.0.0.1?password=hunter2@127.0.0.1",
        "s3://key:hunter2@bucket/db",
        "s3://bucket/db?secret=hunter2",
        "",
    ],
)
def test_invalid_uri_is_rejected_without_its_password(versions, caplog, uri):
    assert "hunter2" not in capture_error(caplog, InputError, versions.first.version, uri)
    assert list(Path().iterdir()) == []


def test_unsupported_scheme_is_named(versions):
    with pytest.raises(InputError, match=r"mysql:// URI\. Expected postgresql://"):
        sync(versions.first.version, "mysql://127.0.0.1:9/db")


@pytest.mark.parametrize(
    ("uri", "target", "client", "extra"),
    [("postgresql://127.0.0.1:9/db", "postgres", "psycopg", "pgvector"), ("db", "lance", "lancedb.table", "lancedb")],
)
def test_missing_client_names_its_extra(versions, monkeypatch, uri, target, client, extra):
    monkeypatch.delitem(sys.modules, f"lexloom_registry.syncing.{target}.target", raising=False)
    monkeypatch.setitem(sys.modules, client, None)
    with pytest.raises(LexloomError, match=f"the {extra} extra"):
        sync(versions.first.version, uri)


def test_swapped_arguments_do_not_reveal_the_password(caplog):
    uri = "postgresql://me:hunter2@127.0.0.1:9/db"
    assert "hunter2" not in capture_error(caplog, InputError, uri, "news-docs")


@pytest.mark.parametrize("template", ["postgres://me:hunter2@{}/db", "postgresql://{}/db?password=hunter2@a"])
def test_unreachable_server_is_named_without_the_password(versions, caplog, template):
    output = capture_error(
        caplog, LexloomError, versions.first.version, template.format(f"127.0.0.1:{find_free_port()}")
    )
    assert "Connection refused" in output
    assert "hunter2" not in output


@pytest.mark.engine
def test_wrong_password_is_not_revealed(versions, postgres, caplog):
    uri = postgres.uri.replace(urlsplit(postgres.uri).password, "hunter2")
    output = capture_error(caplog, LexloomError, versions.first.version, uri)
    assert "password authentication failed" in output
    assert "hunter2" not in output


@pytest.mark.engine
def test_percent_encoded_password_connects(versions, postgres):
    password, parts = "p@ss/w:o?r#d%&= é", urlsplit(postgres.uri)
    postgres.execute(t"CREATE ROLE encoded LOGIN PASSWORD {password:l} IN ROLE lexloom", as_superuser=True)
    uri = postgres.uri.replace(f"{parts.username}:{parts.password}", f"encoded:{quote(password, safe='')}")
    assert sync(versions.first.version, uri).upserts == 4


@pytest.mark.parametrize(
    "command", ["sync {ref} docs {uri}", "sync {ref} lance --table {uri}", "changes {ref} {ref} {uri}"]
)
def test_misplaced_uri_is_not_printed(versions, command):
    arguments = command.format(ref=versions.first.reference, uri="postgresql://me:hunter2@127.0.0.1:9/db").split()
    result = CliRunner().invoke(app, [*arguments, "--store", str(versions.first.store)])
    assert isinstance(result.exception, InputError) and "hunter2" not in f"{result.exception} {result.output}"
