"""Rejects the directories of table formats, where only a log says which data files and rows are live."""

import posixpath
import re
from collections.abc import Collection, Iterator
from itertools import islice

from lexloom_jobs.config.corpus import make_path_error
from lexloom_registry.storage.location import AccessDeniedError, LocalLocation, Location

MARKER_DIRECTORIES = {
    "_delta_log": "a Delta Lake table",
    ".hoodie": "a Hudi table",
    "metadata": "an Iceberg table",
    "_spark_metadata": "the output of a Spark streaming sink",
}
_ICEBERG_FILE = re.compile(
    r"(v\d+|\d+-[\w-]+)(\.gz)?\.metadata\.json(\.gz)?|version-hint\.text|snap-\d+-[\w-]+\.avro|[\w-]{36}-m\d+\.avro"
)
_MAX_LISTED_FILES = 1000


def reject_table_formats(root: Location, markers: Collection[Location], files: Collection[Location]) -> None:
    """Raise InputError if any of `files`, which were listed under `root`, is inside a table.

    `markers` are the directories below `root` that have a name in MARKER_DIRECTORIES. Those above it are probed.
    """
    if not files:
        return
    directories = {parent for file in files for parent in _iter_parents(file.uri)} if markers else set()
    candidates = [marker for marker in markers if posixpath.dirname(marker.uri) in directories]
    root_uris = {root.uri, str(root.path.resolve())} if isinstance(root, LocalLocation) else {root.uri}
    parents = {parent for uri in root_uris for parent in _iter_parents(uri)}
    candidates += [type(root)(parent) / name for parent in parents for name in MARKER_DIRECTORIES]
    for marker in sorted(candidates, key=str):
        if _is_table_marker(marker):
            raise make_path_error(
                f"{posixpath.dirname(marker.uri)} is {MARKER_DIRECTORIES[marker.name]} (it contains "
                f"{marker.name}/), which is not supported: its files can hold deleted, outdated or duplicate rows. "
                "Export the live rows to plain Parquet in another directory."
            )


def _iter_parents(uri: str) -> Iterator[str]:
    """Yield the ancestors of `uri`, up to the bucket or the file system's root."""
    while (parent := posixpath.dirname(uri)) not in (uri, "s3:"):
        yield parent
        uri = parent


def _is_table_marker(directory: Location) -> bool:
    try:
        if directory.name != "metadata":
            return directory.is_directory()
        # Other data sets have a directory of this name too.
        return any(_ICEBERG_FILE.fullmatch(name) for name, _ in islice(directory.walk(bool), _MAX_LISTED_FILES))
    except AccessDeniedError, PermissionError:  # access may be limited to the corpus prefix
        return False
