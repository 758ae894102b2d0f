"""Opens the target for a URI. A malformed URI may hold a password anywhere, so no message repeats one."""

import os
import re
from contextlib import AbstractContextManager

from lexloom.errors import InputError, translate_missing_package
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.syncing.target import Target

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*(?=://)")
# As in `postgresql:/host/db`, `user:secret@host/db` and `host=db password=secret`. One letter is a Windows drive.
_CONNECTION_STRING = re.compile(r"^(?![A-Za-z]:[\\/])[^/\\]*:|://|(^|\s)(host|dbname|user)\s*=|password\s*=")
_EXPECTED_URIS = "Expected postgresql:// or postgres:// for pgvector, or a directory or s3:// for LanceDB."


@translate_missing_package()
def open_target(uri: PathOrUri, table_name: str) -> AbstractContextManager[Target]:
    """Import only the client that `uri` needs, since each is an optional extra."""
    text = os.fspath(uri)
    scheme = match[0] if (match := _SCHEME.match(text)) else None
    if scheme in ("postgresql", "postgres"):
        from lexloom_registry.syncing.postgres.target import open_postgres_target

        return open_postgres_target(text, table_name)
    if scheme not in (None, "s3", "file"):
        raise InputError(f"Cannot sync to a {scheme}:// URI. {_EXPECTED_URIS}")
    if scheme == "s3" and "?" in text:
        raise InputError("An s3:// URI cannot contain a query. Use the AWS settings, such as AWS_ENDPOINT_URL.")
    if not scheme and (not text or _CONNECTION_STRING.search(text)):
        raise InputError(f"The URI of the target is malformed. {_EXPECTED_URIS}")
    location = parse_location(text)
    from lexloom_registry.syncing.lance.target import open_lance_target

    return open_lance_target(location, table_name)
