"""The names of the files of embeddings. Pulled copies and format 1 have parts, and a store has segments."""

import re
from collections.abc import Mapping
from typing import Any

from lexloom_registry.storage.artifact import StoredFile

SEGMENTED_FORMAT = 3
ATTRIBUTES_PREFIX = "attributes/"  # of the segments and row indexes that hold attributes
DOCUMENT_COLUMNS, CHUNK_COLUMNS = ("id", "text_hash", "vector"), ("chunk", "start", "end")
ROW_HASH = "row_hash"  # the column by which a row of attributes is matched
_PART = re.compile(r"vectors/part-\d+\.parquet")
_SEGMENT = re.compile(r"segments/(\w+)\.parquet")
_ROW_INDEX = re.compile(r"rows/\d+-(\w+)\.parquet")


def format_part_path(index: int) -> str:
    return f"vectors/part-{index:06}.parquet"


def format_segment_path(segment_name: str) -> str:
    return f"segments/{segment_name}.parquet"


def format_row_index_path(index: int, fingerprint: str) -> str:
    return f"rows/{index:08}-{fingerprint}.parquet"


def has_chunks(metadata: Mapping[str, Any]) -> bool:
    return "rows" in metadata


def get_row_count(metadata: Mapping[str, Any]) -> int:
    return metadata["rows" if has_chunks(metadata) else "documents"]


def is_part_path(path: str) -> bool:
    return bool(_PART.fullmatch(path))


def select_attribute_files(files: Mapping[str, StoredFile]) -> dict[str, StoredFile]:
    """Return the files of the attributes, by their paths without the prefix."""
    paths = (path for path in files if path.startswith(ATTRIBUTES_PREFIX))
    return {path.removeprefix(ATTRIBUTES_PREFIX): files[path] for path in paths}


def select_parts(files: Mapping[str, StoredFile]) -> list[StoredFile]:
    return [files[path] for path in sorted(files) if is_part_path(path)]


def select_segments(files: Mapping[str, StoredFile]) -> dict[str, StoredFile]:
    """Return the segments by name. A part is a valid segment too, and is named by its checksum."""
    segments = {match[1]: file for path, file in files.items() if (match := _SEGMENT.fullmatch(path))}
    return segments | {part.entry.sha256[:32]: part for part in select_parts(files)}


def select_row_indexes[File](files: Mapping[str, File]) -> dict[str, File]:
    """Return the row indexes by path, in corpus order."""
    return {path: files[path] for path in sorted(files) if _ROW_INDEX.fullmatch(path)}


def parse_fingerprint(row_index_path: str) -> str:
    """Return the hash of the documents that a row index lists."""
    return row_index_path.partition("-")[2].removesuffix(".parquet")
