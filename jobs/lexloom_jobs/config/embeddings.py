"""An entry of the `embeddings` section of a pipeline file."""

from typing import Any, Self

from pydantic import Field, model_validator

from lexloom.settings import StrictSettings
from lexloom.spaces import Precision
from lexloom.text.chunking import ChunkSettings
from lexloom_registry.formats.embedding_files import CHUNK_COLUMNS, DOCUMENT_COLUMNS, ROW_HASH

_MAX_COLUMN_COUNT = 200


class EmbeddingSettings(StrictSettings):
    space: str
    precision: Precision = "auto"
    chunks: ChunkSettings | None = None
    columns: list[str] = Field([], max_length=_MAX_COLUMN_COUNT)
    dim: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _validate_columns(self) -> Self:
        reserved_names = *DOCUMENT_COLUMNS, ROW_HASH, *(CHUNK_COLUMNS if self.chunks else ())
        keys = [name.strip().casefold() for name in self.columns]  # fields are matched so, and so are names in SQL
        for index, (name, key) in enumerate(zip(self.columns, keys, strict=True)):
            if key in reserved_names:
                raise ValueError(f"columns cannot name {name!r}. These are reserved: {', '.join(reserved_names)}")
            if key in keys[:index]:
                raise ValueError(f"columns names {name!r} twice")
        return self

    @property
    def row_settings(self) -> dict[str, Any]:
        """Those of `chunks`, `columns` and `dim` that are set, as a version records them."""
        return {key: value for key, value in self.model_dump(include={"chunks", "columns", "dim"}).items() if value}
