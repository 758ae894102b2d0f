"""The attributes of a row: its chunk's number and offsets, and the corpus fields that `columns` names.

They have segments and row indexes of their own, so that changing one rewrites no vector. A segment has the columns `id`
and `row_hash`, and then the attributes.
"""

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

from lexloom_registry.formats.embedding_files import CHUNK_COLUMNS
from lexloom_registry.formats.hashes import convert_to_bytes, wrap_hashes
from lexloom_registry.formats.segments import serialize_parquet

CHUNK_SCHEMA = pa.schema(dict.fromkeys(CHUNK_COLUMNS, pa.int32()))
_SEPARATOR, _NULL = b"\xff", b"\xfe"  # neither occurs in UTF-8


def serialize_attribute_segment(table: pa.Table) -> memoryview:
    return serialize_parquet(table, compression="zstd", write_statistics=False)


def hash_rows(table: pa.Table) -> pa.Array:
    """Return a hash of the values in each row. It does not cover the names or the types of the columns."""
    columns = (_format_values(column).cast(pa.large_binary()).fill_null(_NULL) for column in table.columns)
    rows = pc.binary_join_element_wise(*columns, pa.scalar(_SEPARATOR, pa.large_binary()))
    return wrap_hashes(b"".join(map(xxh3_128_digest, convert_to_bytes(rows))))


def _format_values(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    data_type = column.type
    if pa.types.is_temporal(data_type):  # formatting one needs the time zone database
        column = column.cast(pa.int64() if data_type.bit_width == 64 else pa.int32())
    elif not (pa.types.is_primitive(data_type) or data_type in (pa.string(), pa.large_string())):
        return pa.array((None if value is None else repr(value) for value in column.to_pylist()), pa.large_string())
    return column.cast(pa.large_string())
