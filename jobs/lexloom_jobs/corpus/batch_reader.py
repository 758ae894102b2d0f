"""Streams the documents of a shard as Arrow tables."""

import lzma
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lexloom.text.html import strip_html
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.arrow_parsers import BATCH_BYTES, DOCUMENT_SCHEMA, can_parse, is_blank, parse_split
from lexloom_jobs.corpus.columns import CELL_PREFIX, FIELD_PREFIX, create_column
from lexloom_jobs.corpus.document_reader import DocumentReader, check_readable
from lexloom_jobs.corpus.fields import MISSING
from lexloom_jobs.corpus.line_reader import check_unchanged
from lexloom_jobs.corpus.parquet_records import read_parquet_types
from lexloom_jobs.corpus.shards import Shard, Split

_DOCUMENT_OVERHEAD_BYTES = 100


class BatchReader:
    """Iterates over non-empty tables of DOCUMENT_SCHEMA, with the documents, counters and errors of `DocumentReader`.

    That reader defines the formats, so it takes over from the first batch that Arrow might read differently. A table
    also has a column for each of `carried_fields` that it contains, as `lexloom_jobs.corpus.columns` describes.
    """

    def __init__(
        self,
        shard: Shard,
        corpus: CorpusSettings,
        carried_fields: Sequence[str] = (),
        *,
        keeps_indentation: bool = False,
    ) -> None:
        self._shard, self._corpus = shard, corpus
        self._carried_fields, self._keeps_indentation = carried_fields, keeps_indentation
        self._reader = DocumentReader(shard, corpus, carried_fields, keeps_indentation=keeps_indentation)
        self._current_split = shard[0]
        self.counters = self._reader.counters

    def __iter__(self) -> Iterator[pa.Table]:
        for table in self._iter_tables():
            check_unchanged(self._current_split)  # the caller may commit this table before the split ends
            yield table

    def _iter_tables(self) -> Iterator[pa.Table]:
        for (is_parsable, _), group in groupby(self._shard, self._get_group_key):
            splits = list(group)
            if is_parsable:
                yield from chain.from_iterable(map(self._parse_split, splits))
            else:
                yield from self._convert_documents(chain.from_iterable(map(self._read_records, splits)), splits[0])

    def _get_group_key(self, split: Split) -> tuple[bool, object]:
        """Small files share a table, unless their carried fields may have different types."""
        file = split.file
        is_parsable = can_parse(split, self._corpus) and not (self._keeps_indentation and file.format == "text")
        is_parsable |= bool(self._carried_fields) and file.format == "parquet"  # Python's types hold fewer values
        return is_parsable, self._carried_fields and (file.location if file.format == "parquet" else file.format)

    def _read_records(self, split: Split) -> Iterator[tuple[Any, ...]]:
        self._current_split = split
        return (self._reader.iter_split_with_values if self._carried_fields else self._reader.iter_split)(split)

    def _parse_split(self, split: Split) -> Iterator[pa.Table]:
        self._current_split = split
        if split.start == 0 and split.file.format == "text":
            check_readable((split,), self._corpus)  # rejects a table with a text extension
        document_count = record_count = 0
        try:
            for records in parse_split(split, self._corpus, self._carried_fields):
                if self._corpus.strip_html:
                    texts = pa.array(map(strip_html, records["text"].to_pylist()), pa.large_string())
                    records = records.set_column(1, "text", texts)
                blank_mask = is_blank(records["text"])
                documents = records.filter(pc.invert(blank_mask)) if pc.any(blank_mask).as_py() else records
                record_count += len(records)
                document_count += len(documents)
                if len(documents):
                    yield documents
        except ValueError, OSError, EOFError, lzma.LZMAError, pa.ArrowException:
            yield from self._convert_documents(islice(self._read_records(split), document_count, None), split)
        else:
            check_unchanged(split)
            self.counters["documents"] += document_count
            self.counters["blank"] += record_count - document_count

    def _convert_documents(self, documents: Iterable[tuple[Any, ...]], first_split: Split) -> Iterator[pa.Table]:
        file_format, fields = first_split.file.format, self._carried_fields
        prefix, types = FIELD_PREFIX, {}
        if file_format == "csv":
            prefix, types = CELL_PREFIX, dict.fromkeys(fields, pa.string())
        elif file_format == "parquet" and fields:
            types = read_parquet_types(first_split, fields)
        for batch in batch_by_weight(documents, _measure_record if fields else _measure_document, BATCH_BYTES):
            ids, texts, *field_values = zip(*batch, strict=True)
            table = pa.table([ids, texts], schema=DOCUMENT_SCHEMA)
            for name, values in zip(fields, field_values, strict=False):
                if (file_format == "parquet" and name in types) or any(value is not MISSING for value in values):
                    table = table.append_column(prefix + name, create_column(name, values, types.get(name)))
            yield table


def _measure_document(document: tuple[Any, ...]) -> int:
    return len(document[1]) + _DOCUMENT_OVERHEAD_BYTES


def _measure_record(values: tuple[Any, ...]) -> int:
    return sum(map(sys.getsizeof, values))
