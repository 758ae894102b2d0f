"""Arrays of 128-bit hashes: binary in memory, and hexadecimal in files."""

import numpy as np
import pyarrow as pa

from lexloom.arrays import Array

HASH_BYTES = 16


def convert_to_bytes(strings: pa.Array | pa.ChunkedArray) -> Array:
    """Return an array of `bytes` objects, for a hash function that Arrow lacks."""
    return strings.cast(pa.large_binary()).to_numpy(zero_copy_only=False)


def wrap_hashes(data: bytes) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(HASH_BYTES), len(data) // HASH_BYTES, [None, pa.py_buffer(data)])


def view_hash_bytes(hashes: pa.Array) -> Array:
    """Return a uint8 array (hashes, HASH_BYTES)."""
    data = np.frombuffer(hashes.buffers()[1], np.uint8, HASH_BYTES * len(hashes), HASH_BYTES * hashes.offset)
    return data.reshape(-1, HASH_BYTES)


def truncate_hashes(hashes: pa.Array) -> Array:
    """Return the first 64 bits of each hash, as uint64."""
    return view_hash_bytes(hashes).view("<u8")[:, 0]


def format_hashes(hashes: pa.Array) -> pa.Array:
    digits = pa.py_buffer(view_hash_bytes(hashes).data.hex().encode())
    offsets = np.arange(len(hashes) + 1, dtype=np.int32) * 2 * HASH_BYTES
    return pa.StringArray.from_buffers(len(hashes), pa.py_buffer(offsets), digits)


def parse_hashes(hex_hashes: pa.ChunkedArray) -> pa.Array:
    digits = hex_hashes.cast(pa.binary(2 * HASH_BYTES)).combine_chunks()
    data = digits.buffers()[1].slice(2 * HASH_BYTES * digits.offset, 2 * HASH_BYTES * len(digits))
    return wrap_hashes(bytes.fromhex(data.to_pybytes()))
