"""Connects to PostgreSQL, and keeps the password out of every error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from lexloom.errors import InputError, LexloomError

type Connection = psycopg.Connection[tuple[Any, ...]]

# libpq ends the user info at the first `@` or `/`, and would report the rest of a password as a host or a database.
_UNAMBIGUOUS_URI = re.compile(
    r"""\w+://
    ( (?![^@]*\?\w+=) [^@/]* @ )?      # user info, in which no query starts
    [^@/]*                             # hosts, and the query if there is no path
    ( / [^@?]* ( \? .* )? )?           # the database, and the query""",
    re.VERBOSE,
)
_SECRET_PARAMETERS = "password", "sslpassword"


@contextmanager
def open_connection(uri: str) -> Iterator[Connection]:
    """Yield a connection in autocommit mode, and convert the client's errors in the block to LexloomError."""
    parameters = {"fallback_application_name": "lexloom", **_parse_uri(uri), "client_encoding": "UTF8"}
    try:
        with psycopg.connect(autocommit=True, **parameters) as connection:
            # Under a stricter default, a sync that waited for another would not see its commit.
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            yield connection
    except psycopg.Error as error:
        raise LexloomError(f"PostgreSQL: {describe_error(error)}") from None


def describe_error(error: psycopg.Error) -> str:
    parts = error.diag.message_primary or str(error), error.diag.message_detail, error.diag.message_hint
    return ". ".join(" ".join(part.split()).rstrip(".") for part in parts if part) + "."


def _parse_uri(uri: str) -> dict[str, Any]:
    parameters: dict[str, Any] | None = None
    if _UNAMBIGUOUS_URI.fullmatch(uri) and "\0" not in uri:
        with suppress(psycopg.Error, UnicodeError):  # libpq's message quotes the URI
            parameters = conninfo_to_dict(uri)
    if parameters is None or _has_misplaced_password(parameters):
        raise InputError(
            "The PostgreSQL URI is malformed. Expected postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, "
            "with special characters percent-encoded, as in %40 for @. The password can also come from PGPASSWORD."
        )
    return parameters


def _has_misplaced_password(parameters: dict[str, Any]) -> bool:
    """Detect `USER:PASSWORD` without a host, which gives a port, and `password=` without its `?`."""
    public_values = (value for name, value in parameters.items() if name not in _SECRET_PARAMETERS)
    has_valid_port = re.fullmatch(r"[0-9,]*", parameters.get("port", ""))
    return not has_valid_port or any("password=" in value.lower() for value in public_values)
