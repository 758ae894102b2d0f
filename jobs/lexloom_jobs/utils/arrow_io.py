"""Serializes tables and arrays in formats that allow zero-copy reads."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.location import BytesLike

_COMPLEX_KEY_SUFFIX = " is complex"


def serialize_table(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table.combine_chunks())
    return memoryview(sink.getvalue())


def deserialize_table(data: BytesLike) -> pa.Table:
    return pa.ipc.open_file(pa.py_buffer(data)).read_all()


def read_table(file: StoredFile) -> pa.Table:
    return deserialize_table(file.read_view())


def serialize_arrays(arrays: Mapping[str, Any]) -> memoryview:
    """Serialize arrays of any shapes as a table with one row. The schema's metadata has the shapes."""
    columns, metadata = {}, {}
    for name, array in arrays.items():
        values = np.ravel(array)
        if np.iscomplexobj(values):  # Arrow has no complex type
            metadata[name + _COMPLEX_KEY_SUFFIX] = ""
            values = values.view(values.real.dtype)
        columns[name] = pa.LargeListArray.from_arrays([0, values.size], values)
        metadata[name] = " ".join(map(str, np.shape(array)))
    return serialize_table(pa.table(columns, metadata=metadata))


def read_arrays(file: StoredFile) -> dict[str, Array]:
    """Return read-only views of the arrays that `serialize_arrays` wrote."""
    table = read_table(file)
    metadata = {key.decode(): value for key, value in table.schema.metadata.items()}
    arrays = {}
    for name in table.column_names:
        values = table[name][0].values.to_numpy(zero_copy_only=False)
        if name + _COMPLEX_KEY_SUFFIX in metadata:
            values = values.view(np.result_type(values, 1j))
        arrays[name] = values.reshape(list(map(int, metadata[name].split())))
    return arrays


def write_npy(name: str, array: Array, writer: ArtifactWriter) -> None:
    """Write `array` in the NPY format, which is used for arrays that a version may publish."""
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array))
    writer.write(name, buffer.getbuffer(), bulk=True)


def read_npy(file: StoredFile) -> Array:
    data = file.read_view()
    header = io.BytesIO(data[:4096])
    np.lib.format.read_magic(header)
    shape, _, dtype = np.lib.format.read_array_header_1_0(header)
    return np.frombuffer(data[header.tell() :], dtype).reshape(shape)
