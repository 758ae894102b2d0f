"""Estimates the token and document counts of shards, by reading the start of a sample of them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, cast

import numpy as np

from lexloom.arrays import Array
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.document_reader import DocumentReader
from lexloom_jobs.corpus.shards import BYTES_PER_TOKEN, Shard, Split
from lexloom_registry.storage.location import Location

_MIN_SAMPLE_CHARACTERS = 1 << 18  # from each sampled shard
_MAX_SAMPLED_SPLITS = 16
_DEFAULT_DENSITY = np.array([1 / BYTES_PER_TOKEN, 1 / 1000])  # tokens and documents per byte of text


class ShardSizeEstimator:
    """Samples the 1st, 2nd, 4th, 8th... shard of each combination of format and compression."""

    def __init__(self) -> None:
        self._shard_counts: dict[object, int] = defaultdict(int)
        self._densities: dict[object, list[Array]] = defaultdict(list)

    def estimate(self, shard: Shard, readable_splits: Shard, corpus: CorpusSettings) -> tuple[int, int]:
        """Return the token count and the document count of `shard`. Only `readable_splits` may be opened."""
        largest_file = max(shard, key=lambda split: split.text_bytes).file
        file_type = largest_file.format, largest_file.compression
        self._shard_counts[file_type] += 1
        if readable_splits and self._shard_counts[file_type].bit_count() == 1:
            self._densities[file_type].append(_measure_density(readable_splits, corpus))
        density = np.mean(self._densities[file_type] or [_DEFAULT_DENSITY], axis=0)
        token_count, document_count = np.ceil(density * sum(split.text_bytes for split in shard))
        return max(1, int(token_count)), max(1, int(document_count))


def _measure_density(splits: Shard, corpus: CorpusSettings) -> Array:
    """Return the tokens and the documents per byte of text."""
    totals = np.zeros(3)  # tokens, documents and bytes of text
    for split in sorted(splits, key=lambda split: -split.text_bytes)[:_MAX_SAMPLED_SPLITS]:
        totals += _measure_prefix(split, corpus)
        if totals[2] >= _MIN_SAMPLE_CHARACTERS:
            break
    return totals[:2] / totals[2]


def _measure_prefix(split: Split, corpus: CorpusSettings) -> tuple[int, int, float]:
    """Return the token count and the document count of a prefix of `split`, and its size in `text_bytes`."""
    location = _TrackedLocation(split.file.location)
    tracked_file = replace(split.file, location=cast(Location, location))
    reader = DocumentReader((replace(split, file=tracked_file),), corpus)
    token_count = character_count = consumed_bytes = 0
    for document_count, (_, text) in enumerate(reader):
        has_enough_text = character_count >= _MIN_SAMPLE_CHARACTERS
        if has_enough_text and split.file.format == "parquet":
            fraction = document_count / _read_parquet_row_count(split)
            return token_count, document_count, fraction * Split.from_file(split.file).text_bytes
        # Readers are buffered. When the file position advances, the previous buffer has been consumed.
        file = location.file
        fetched_bytes = file.tell() - split.start if file and not file.closed else consumed_bytes
        if has_enough_text and fetched_bytes > consumed_bytes > 0:
            fraction = consumed_bytes / (split.stop - split.start)
            return token_count, document_count, fraction * split.text_bytes
        prefix = text[:_MIN_SAMPLE_CHARACTERS]
        token_count += len(prefix.split()) * len(text) // len(prefix)
        character_count += len(text)
        consumed_bytes = fetched_bytes
    return token_count, reader.counters["documents"], split.text_bytes


def _read_parquet_row_count(split: Split) -> int:
    import pyarrow.parquet as pq

    with split.file.location.open() as file:
        return pq.read_metadata(file).num_rows


@dataclass
class _TrackedLocation:
    """A proxy for a location that exposes the most recently opened file."""

    location: Location
    file: BinaryIO | None = None

    def open(self) -> BinaryIO:
        self.file = self.location.open()
        return self.file

    def __getattr__(self, name: str) -> Any:
        return getattr(self.location, name)

    def __str__(self) -> str:
        return str(self.location)
