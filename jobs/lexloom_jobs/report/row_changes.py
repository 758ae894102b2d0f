"""Counts the rows by which a version of embeddings differs from its champion, at a bounded cost."""

import logging
from dataclasses import dataclass
from typing import Literal

from lexloom.errors import LexloomError
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.changes import changes
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND

_MAX_COMPARED_ROWS = 200_000  # of both versions together; the driver reads their keys, and some of their vectors

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RowChanges:
    status: Literal["first", "unchanged", "space_changed", "counted", "too_many", "unreadable"]
    upserts: int = 0
    deletes: int = 0


def count_row_changes(champion: Version | None, version: Version) -> RowChanges:
    if not champion or champion.artifact.manifest.kind != EMBEDDINGS_KIND:
        return RowChanges("first")
    if champion.number == version.number:
        return RowChanges("unchanged")
    if champion.artifact.metadata.get("space_key") != version.artifact.metadata["space_key"]:
        return RowChanges("space_changed")
    from lexloom_registry.formats.embedding_rows import EmbeddingRows  # pyarrow is slow to import
    from lexloom_registry.formats.row_diff import count_compared_rows

    try:
        old_rows, new_rows = (
            EmbeddingRows(entry.artifact.files, entry.artifact.metadata) for entry in (champion, version)
        )
        if count_compared_rows(old_rows, new_rows) > _MAX_COMPARED_ROWS:
            return RowChanges("too_many")
        return RowChanges("counted", **changes(champion, version).counts)
    except LexloomError as error:  # a damaged champion must not stop the run that replaces it
        log.warning("The report omits the changes since %s: %s", champion.reference, error)
        return RowChanges("unreadable")
