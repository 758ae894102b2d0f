"""What a target stores about the version that its table holds."""

from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, ValidationError

from lexloom_registry.catalog.version import Version
from lexloom_registry.storage.manifest import compute_digest

if TYPE_CHECKING:
    from lexloom_registry.formats.embedding_rows import EmbeddingRows


class SyncRecord(BaseModel, frozen=True):
    """The field names are stored keys."""

    lexloom_sync: Literal[1]  # the format, which also marks the table as Lexloom's
    model: str
    version: int
    digest: str  # distinguishes equal references from different stores
    compatibility: str | None
    columns: dict[str, str]  # the Arrow type of each
    rows: int

    @classmethod
    def from_version(cls, version: Version, rows: EmbeddingRows) -> Self:
        return cls(
            lexloom_sync=1,
            model=version.name,
            version=version.number,
            digest=compute_version_digest(version),
            compatibility=version.compatibility,
            # Parquet renames a list's values, so the text of the type would differ in a pulled copy.
            columns={field.name: str(field.type).replace("<element: ", "<item: ") for field in rows.schema},
            rows=rows.row_count,
        )

    @classmethod
    def parse(cls, text: str | bytes | None) -> Self | None:
        """Return None if `text` is not a record."""
        with suppress(ValidationError):
            return cls.model_validate_json(text or "")
        return None

    @property
    def reference(self) -> str:
        return f"{self.model}/{self.version}"


def compute_version_digest(version: Version) -> str:
    """Return a digest that a version shares with its pulled copies, whose files differ."""
    return compute_digest([version.artifact.manifest.key, version.artifact.metadata])
