"""The manifest, which lists the files of an artifact and marks it as complete."""

import hashlib
import json
from operator import not_
from pathlib import PureWindowsPath
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from lexloom.errors import LexloomError

MAX_FORMAT_VERSION = 3  # the highest that this release reads
MANIFEST_FILE = "manifest.json"


def _validate_relative_path(path: str) -> str:
    # Windows path syntax is stricter here: it recognizes both separators, and drives.
    parsed = PureWindowsPath(path)
    if parsed.anchor or ".." in parsed.parts or not parsed.parts or path == MANIFEST_FILE:
        raise ValueError(f"the path {path!r} is not that of a file inside the directory")
    return path


RelativeFilePath = Annotated[str, AfterValidator(_validate_relative_path)]


class FileEntry(BaseModel):
    path: RelativeFilePath  # relative to the manifest's directory
    size: int
    sha256: str = Field("", exclude_if=not_)
    xxh128: str = Field("", exclude_if=not_)  # replaces sha256 for segments and large stage files; ten times as fast
    shared: bool = Field(False, exclude_if=not_)  # if set, `path` is relative to the store's runs/shared

    @property
    def checksum(self) -> str:
        return self.sha256 or self.xxh128


class Manifest(BaseModel):
    format: int = 1  # the lowest format version whose readers interpret the files correctly
    kind: str
    key: str
    settings: dict[str, Any] = {}
    inputs: dict[str, str] = {}  # the digest of each input
    facts: dict[str, Any] = {}  # metadata, such as counters and scores; the name is a stored key
    files: dict[RelativeFilePath, FileEntry] = {}
    pulled_from: str | None = None  # NAME/version

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode()


def parse_manifest(data: bytes, source: object) -> Manifest:
    """Parse and validate a manifest. `source` names it in error messages."""
    try:
        fields = json.loads(data)
        # The format is checked first, since a newer one need not match this release's schema.
        if fields["format"] > MAX_FORMAT_VERSION:
            raise LexloomError(
                f"{source} has format version {fields['format']}, and this release reads up to {MAX_FORMAT_VERSION}. "
                "Upgrade Lexloom."
            )
        return Manifest.model_validate(fields)
    except ValidationError as error:
        first_error = error.errors()[0]
        raise LexloomError(f"{source} is corrupt: {first_error['loc'][0]}: {first_error['msg']}.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise LexloomError(f"{source} is corrupt, or is not a Lexloom manifest.") from error


def compute_digest(value: Any) -> str:
    """Return a 128-bit hex digest of a JSON-serializable value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
