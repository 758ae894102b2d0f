"""Logs the malformed records that were skipped under `corpus.allow_malformed`."""

import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.line_reader import count_lines_between
from lexloom_jobs.execution.stage import Stage
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import compute_digest

MALFORMED_FILE = "malformed.jsonl"


class MalformedRecord(NamedTuple):
    file: str
    split_start: int  # the byte offset of its split
    line: int  # relative to that split, or the row of a Parquet file
    message: str
    record: str


def create_malformed_stage(records: Sequence[MalformedRecord], files: Sequence[CorpusFile]) -> Stage[None]:
    files_by_name = {str(file.location): file for file in files}
    file_cache_keys = [files_by_name[record.file].stat.cache_key for record in records]
    inputs = {"records": compute_digest([records, file_cache_keys])}
    return Stage("malformed", 1, {}, inputs, partial(_write_records, records, files_by_name))


def _write_records(
    records: Sequence[MalformedRecord], files_by_name: dict[str, CorpusFile], writer: ArtifactWriter
) -> None:
    """Write the records with line numbers relative to their files."""
    scan_positions: dict[str, tuple[int, int]] = {}  # for each file: a byte offset, and the line count before it
    lines = []
    for record in sorted(records):
        file = files_by_name[record.file]
        byte_offset, line_count = scan_positions.get(record.file, (0, 0))
        if file.format != "parquet":
            line_count += count_lines_between(file, byte_offset, record.split_start)
        scan_positions[record.file] = record.split_start, line_count
        line_number = line_count + record.line
        entry = {"file": record.file, "line": line_number, "problem": record.message, "record": record.record}
        lines.append(json.dumps(entry, ensure_ascii=False) + "\n")
    writer.write(MALFORMED_FILE, "".join(lines).encode())
