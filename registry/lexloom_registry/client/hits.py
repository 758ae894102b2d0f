"""The results of a search."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Hit:
    """A document that matches a query, with the values of its best row.

    Attributes:
        id: The document's id.
        score: The cosine between the query and that row, from -1 to 1.
        chunk: The chunk's number in its document, or None if the version has no chunks.
        start: The character offset at which the chunk starts in the document's text, or None.
        end: The offset at which it ends, exclusive, or None.
        columns: The value of each field that the pipeline's `columns` names.
    """

    id: str
    score: float
    chunk: int | None
    start: int | None
    end: int | None
    columns: dict[str, Any]
