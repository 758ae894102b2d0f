"""The `corpus` section of a pipeline file."""

from typing import Any, Literal

from pydantic import Field, field_validator
from pydantic_core import PydanticCustomError

from lexloom.errors import InputError, Setting
from lexloom.settings import EncodingName, StrictSettings

Format = Literal["text", "jsonl", "csv", "parquet"]


def make_path_error(message: str) -> InputError:
    """Return an error for `corpus.path`. In the CLI the path is a positional argument, so no option is named."""
    return InputError(t"{Setting('corpus.path: ', option_text='')}{message}", setting=["corpus", "path"])


class CorpusSettings(StrictSettings):
    path: str = Field(min_length=1)
    format: Format | None = None
    text_field: str | list[str] = "text"
    id_field: str | None = None
    label_field: str | None = None
    unit: Literal["line", "file"] = "line"
    encoding: EncodingName = "utf-8"
    header: bool | None = None
    quoting: bool | None = None
    strip_html: bool = False
    allow_malformed: int = Field(0, ge=0, le=10_000)

    @field_validator("text_field", mode="before")
    @classmethod
    def _normalize_text_field(cls, value: Any) -> Any:
        """`[text]` becomes `text`, so that gates and cache keys see the same setting."""
        names = list(value) if isinstance(value, list | tuple) else [value]
        if not names or not all(isinstance(name, str) for name in names):
            raise PydanticCustomError("string_type", "should be a string or a non-empty list of strings")
        return names if len(names) > 1 else names[0]

    @property
    def text_fields(self) -> list[str]:
        return [self.text_field] if isinstance(self.text_field, str) else self.text_field

    @property
    def cache_key_fields(self) -> dict[str, Any]:
        """The settings that determine a file's documents, for the cache key of a stage that reads no labels."""
        unused_keys = set() if self.strip_html else {"strip_html"}  # so that segments of embeddings keep their keys
        return self.model_dump(exclude={"path", "label_field", "allow_malformed", *unused_keys})
