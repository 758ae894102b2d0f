"""Reads Parquet rows as records, decoding only the columns that are needed."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

import pyarrow as pa

from lexloom_jobs.corpus.fields import Record, Records, normalize_field_name
from lexloom_jobs.corpus.shards import Split, compute_row_group_starts

_BATCH_ROWS = 1024


def read_parquet_records(split: Split, field_keys: Collection[str], *, all_fields: bool) -> Records:
    """`all_fields` also reads the other columns, except temporal ones, which can overflow Python's datetime."""
    import pyarrow.parquet as pq

    with split.file.location.open() as file:
        parquet_file = pq.ParquetFile(file)
        types = dict(_iter_columns(parquet_file.schema_arrow, field_keys))
        columns = [
            name
            for name in types
            if normalize_field_name(name) in field_keys or (all_fields and not _is_temporal(types[name]))
        ]
        # Unread columns appear as nulls, so that the error for a missing field can list them.
        lists_unread = all_fields or not set(map(normalize_field_name, columns)).issuperset(field_keys)
        unread_fields = dict.fromkeys(name for name in types if lists_unread and name not in columns)
        row_group_starts = compute_row_group_starts(parquet_file.metadata, split.file.stat.size)
        for group_index, (first_row, offset) in enumerate(row_group_starts):
            if split.start <= offset < split.stop:
                batches = parquet_file.iter_batches(_BATCH_ROWS, [group_index], columns, use_threads=False)
                records: Iterator[Record] = chain.from_iterable(batch.to_pylist() for batch in batches)
                if unread_fields:
                    records = (record | unread_fields for record in records)
                yield from enumerate(records, first_row + 1)


def read_parquet_types(split: Split, names: Iterable[str]) -> dict[str, pa.DataType]:
    """Return the type of each of `names` that the file has as a column or as a struct's member."""
    import pyarrow.parquet as pq

    with split.file.location.open() as file:
        schema = pq.ParquetFile(file).schema_arrow
    keys = {name: normalize_field_name(name) for name in names}
    return {
        name: data_type
        for name, key in keys.items()
        for path, data_type in _iter_columns(schema, [key])
        if normalize_field_name(path) == key
    }


def _iter_columns(
    fields: Iterable[pa.Field], field_keys: Collection[str], prefix: str = ""
) -> Iterator[tuple[str, pa.DataType]]:
    """Yield dotted names and types. A struct is expanded into its members, unless `field_keys` names it."""
    for field in fields:
        name = prefix + field.name
        if pa.types.is_struct(field.type) and normalize_field_name(name) not in field_keys:
            yield from _iter_columns(field.type, field_keys, f"{name}.")
        else:
            yield name, field.type


def _is_temporal(data_type: pa.DataType) -> bool:
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return pa.types.is_temporal(data_type) or any(map(_is_temporal, children))
