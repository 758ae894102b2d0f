"""Normalizes and hashes tables of documents, as `identify_document` does for one."""

import hashlib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom.text.packed_texts import PackedTexts
from lexloom_registry.formats.attributes import hash_rows
from lexloom_registry.formats.hashes import HASH_BYTES, convert_to_bytes, format_hashes, view_hash_bytes, wrap_hashes

_DERIVED_ID_DIGITS = 16
_FINGERPRINT_MODULUS = 2**128 - 15449  # a safe prime, so that powers of 256 do not repeat


@dataclass(frozen=True)
class Fingerprint:
    """A hash of a sequence of rows that does not depend on how they are split into batches or shards."""

    value: int = 0  # the rows' hashes, read as one number, modulo a prime
    row_count: int = 0

    @classmethod
    def from_rows(cls, *columns: pa.ChunkedArray | pa.Array) -> Self:
        row_hashes = view_hash_bytes(hash_rows(pa.table(list(columns), list(map(str, range(len(columns)))))))
        return cls(int.from_bytes(row_hashes.data) % _FINGERPRINT_MODULUS, len(row_hashes))

    @classmethod
    def concatenate(cls, fingerprints: Iterable[Fingerprint]) -> Self:
        value = row_count = 0
        for fingerprint in fingerprints:
            shift = pow(256, HASH_BYTES * fingerprint.row_count, _FINGERPRINT_MODULUS)
            value = (value * shift + fingerprint.value) % _FINGERPRINT_MODULUS
            row_count += fingerprint.row_count
        return cls(value, row_count)

    @property
    def hex(self) -> str:
        return f"{self.value:032x}"


def normalize_texts(texts: pa.ChunkedArray) -> pa.Array:
    """Return the texts in NFC, by Python's Unicode tables, which the stored hashes depend on."""
    texts = texts.combine_chunks()
    if _is_normalized(pack_texts(texts)):
        return texts
    strings = texts.to_numpy(zero_copy_only=False)
    return pa.array(list(map(partial(unicodedata.normalize, "NFC"), strings)), texts.type)


def _is_normalized(texts: PackedTexts) -> bool:
    """An ASCII character composes only with what follows it, so the check skips those before another one."""
    data = texts.data[texts.offsets[0] : texts.offsets[-1]]
    is_checked = np.append((data[:-1] | data[1:]) >= 0x80, True)
    return unicodedata.is_normalized("NFC", data[is_checked].tobytes().decode())


def pack_texts(texts: pa.Array) -> PackedTexts:
    """Return a view of an array of large strings."""
    _, offset_buffer, data_buffer = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, 8 * texts.offset)
    return PackedTexts(np.frombuffer(data_buffer, np.uint8), offsets)


def measure_string_bytes(table: pa.Table) -> Array:
    """Return the total size of the strings in each row."""
    byte_counts = np.zeros(len(table), np.int64)
    for column in table.columns:
        if column.type in (pa.string(), pa.large_string(), pa.binary()):
            byte_counts += pc.binary_length(column).fill_null(0).to_numpy()
    return byte_counts


def hash_texts(normalized_texts: pa.Array) -> pa.Array:
    """Return the first HASH_BYTES of each text's SHA-256."""
    digests = b"".join(map(methodcaller("digest"), map(hashlib.sha256, convert_to_bytes(normalized_texts))))
    return wrap_hashes(np.frombuffer(digests, np.uint8).reshape(-1, 32)[:, :HASH_BYTES].tobytes())


def fill_missing_ids(ids: pa.ChunkedArray, hashes: pa.Array) -> pa.ChunkedArray:
    if not ids.null_count:
        return ids
    return pc.coalesce(ids, pc.utf8_slice_codeunits(format_hashes(hashes), 0, _DERIVED_ID_DIGITS))
