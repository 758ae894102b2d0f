"""Partitions a corpus into shards. One task reads one shard."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from lexloom.errors import translate_file_errors
from lexloom.text.files import detect_encoding
from lexloom.utils.batching import batch_by_name_hash
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_registry.storage.manifest import compute_digest

SHARD_BYTES = 32 << 20  # of text
BYTES_PER_TOKEN = 6  # of text
_FILE_OPEN_COST_BYTES = 8 << 10  # opening a file takes as long as reading this much text
_TYPICAL_COMPRESSION_RATIO = 3.5


@dataclass(frozen=True)
class Split:
    """The records of a file that start in the byte range [start, stop)."""

    file: CorpusFile
    start: int
    stop: int

    @classmethod
    def from_file(cls, file: CorpusFile) -> Split:
        return cls(file, 0, file.stat.size)

    @property
    def text_bytes(self) -> float:
        """The estimated size after decompression."""
        is_compressed = self.file.compression or self.file.format == "parquet"
        return (self.stop - self.start) * (_TYPICAL_COMPRESSION_RATIO if is_compressed else 1)


Shard = tuple[Split, ...]


def plan_shards(files: Iterable[CorpusFile], unit: str, encoding: str) -> list[Shard]:
    """Split large files and group small ones, in order. Adding or removing a file affects only its shard."""
    splits = (split for file in files for split in _split_file(file, unit, encoding))
    return list(map(tuple, batch_by_name_hash(splits, _compute_shard_fraction, _get_path_suffix)))


def compute_shard_digest(shard: Shard) -> str:
    return compute_digest(
        [(str(split.file.location), *split.file.stat.cache_key, split.start, split.stop) for split in shard]
    )


def compute_row_group_starts(metadata: Any, file_bytes: int) -> list[tuple[int, int]]:
    """Return each Parquet row group's first row index, and its byte offset if all rows had the same size."""
    row_counts = [metadata.row_group(index).num_rows for index in range(metadata.num_row_groups)]
    first_rows = list(accumulate(row_counts, initial=0))[:-1]
    return [(first_row, first_row * file_bytes // max(1, metadata.num_rows)) for first_row in first_rows]


def _compute_shard_fraction(split: Split) -> float:
    return 1 if split.start else (split.text_bytes + _FILE_OPEN_COST_BYTES) / (SHARD_BYTES / 2)


def _get_path_suffix(split: Split) -> str:
    """Return `directory/name`, since the files of a partitioned table often have the same name."""
    return "/".join(split.file.location.uri.split("/")[-2:])


def _split_file(file: CorpusFile, unit: str, encoding: str) -> list[Split]:
    full_split = Split.from_file(file)
    file_bytes = file.stat.size
    if file.compression or not (file.format == "parquet" or _should_split_by_line(file, unit, encoding)):
        return [full_split]
    split_bytes = max(1, int(SHARD_BYTES * file_bytes / full_split.text_bytes))
    offsets: Iterable[int] = range(0, file_bytes, split_bytes)
    if file.format == "parquet" and file_bytes > split_bytes:
        # Keep the first row group of each interval of `split_bytes`.
        group_offsets = [0, *_read_row_group_offsets(file)]
        offsets = {offset // split_bytes: offset for offset in reversed(group_offsets)}.values()
    return [Split(file, start, stop) for start, stop in pairwise([*sorted(offsets), file_bytes])]


def _should_split_by_line(file: CorpusFile, unit: str, encoding: str) -> bool:
    """A newline byte is not a record boundary in CSV, which can quote one, in a JSON array, or in UTF-16."""
    has_line_records = (file.format, unit) == ("text", "line") or file.format == "jsonl"
    may_be_json_array = file.location.name.lower().endswith(".json")
    return has_line_records and not may_be_json_array and file.stat.size > SHARD_BYTES and _is_utf8(file, encoding)


def _is_utf8(file: CorpusFile, encoding: str) -> bool:
    with translate_file_errors(file.location), file.location.open() as stream:
        encodings = encoding, detect_encoding(stream.read(4))
        return all(codecs.lookup(name).name.startswith("utf-8") for name in encodings)


def _read_row_group_offsets(file: CorpusFile) -> list[int]:
    import pyarrow.parquet as pq

    try:
        with file.location.open() as stream:
            starts = compute_row_group_starts(pq.read_metadata(stream), file.stat.size)
    except OSError, ValueError:  # the task that reads the file reports the error
        return []
    return [offset for _, offset in starts if offset < file.stat.size]
