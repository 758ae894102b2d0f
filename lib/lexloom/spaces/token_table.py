"""Pools the rows of a table into text vectors. numpy and the compiled kernels give the same bits."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, starmap
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lexloom.arrays import Array
from lexloom.errors import LexloomError
from lexloom.spaces import check_texts, validate_texts
from lexloom.text.packed_texts import PackedTexts, count_characters
from lexloom.text.tokenized_texts import should_use_compiled_tokenizer
from lexloom.utils.threads import map_threads

MAX_ROW_NORM = 2**15 - 1  # of a quantized table
WEIGHT_BITS = 8  # the fractional bits of a mixture's weights
_SUM_BLOCK_TOKENS = 256  # added in float32; the sums of a longer text are added in float64
_CODE_COUNT = 1 << 17
_CODE_PADDING = 4096  # above every dim
_BATCH_ROW_COUNT = 8192
_BATCH_CHARACTERS = 1 << 21


@dataclass(frozen=True)
class Mixtures:
    """Rows that a batch adds after the table's. Each is a weighted sum of table rows, plus a scaled hash code."""

    rows: Array  # int64 (mixtures, terms)
    weights: Array  # int32 (mixtures, terms), with WEIGHT_BITS fractional bits
    code_offsets: Array  # int64 (mixtures,), into `get_code_signs()`
    code_amplitudes: Array  # int32 (mixtures,)

    @classmethod
    @cache
    def create_empty(cls) -> Self:
        return cls(*(np.empty(shape, dtype) for shape in ((0, 0), 0) for dtype in (np.int64, np.int32)))


def quantize_table(rows: Array) -> Array:
    """Return int16 rows with one common scale. Their sums are exact, so they do not depend on order or hardware."""
    max_norm = float(np.sqrt(np.einsum("ij,ij->i", rows, rows).max(initial=0)))
    if not np.isfinite(max_norm):
        raise LexloomError("Training produced vectors that are not finite, so the space was not saved.")
    table = np.empty(rows.shape, np.int16)
    for start in range(0, len(rows), _BATCH_ROW_COUNT):
        batch = slice(start, start + _BATCH_ROW_COUNT)
        table[batch] = np.rint(rows[batch] * np.float32(MAX_ROW_NORM / (max_norm or 1)))
    return table


def dequantize_rows(rows: Array) -> Array:
    """Return float32 rows. Those of a quantized table get a norm of at most 1."""
    return rows.astype(np.float32) / MAX_ROW_NORM if rows.dtype == np.int16 else np.asarray(rows, np.float32)


@cache
def get_code_signs() -> Array:
    """Return a fixed pseudorandom int8 sequence of -1 and 1. Its windows are nearly orthogonal."""
    digest = hashlib.shake_128(b"lexloom").digest((_CODE_COUNT + _CODE_PADDING) // 8)
    return np.unpackbits(np.frombuffer(digest, np.uint8)).view(np.int8) * 2 - 1


def compute_code_offsets(hashes: Array) -> Array:
    return hashes % _CODE_COUNT


def get_codes(offsets: Array, dim: int) -> Array:
    return _get_code_windows(dim)[offsets]


@cache
def _get_code_windows(dim: int) -> Array:
    return sliding_window_view(get_code_signs(), dim)


def average_rows(table: Array, rows: Array, offsets: Array, output: Array, *, is_compiled: bool) -> None:
    """Set `output[i]` to the mean of the float32 rows of text i, or to zeros. Negative rows are skipped."""
    if is_compiled:
        from lexloom.numerics import pooling

        pooling.average_rows(table, rows, offsets, _SUM_BLOCK_TOKENS, output)
        return
    for index, (start, stop) in enumerate(pairwise(offsets.tolist())):
        text_rows = rows[start:stop][rows[start:stop] >= 0]
        starts = range(0, max(1, len(text_rows)), _SUM_BLOCK_TOKENS)
        sums = [np.add.reduce(table.take(text_rows[first : first + _SUM_BLOCK_TOKENS], axis=0)) for first in starts]
        output[index] = (sums[0] if len(sums) == 1 else sum(sums, np.zeros(1))) / max(1, len(text_rows))


def sum_and_normalize_rows(
    table: Array, mixtures: Mixtures, rows: Array, offsets: Array, output: Array, *, is_compiled: bool
) -> None:
    """Set `output[i]` to the L2-normalized sum of the int16 rows of text i, or to zeros."""
    if is_compiled:
        from lexloom.numerics import pooling

        arrays = mixtures.rows, mixtures.weights, mixtures.code_offsets, mixtures.code_amplitudes
        pooling.sum_and_normalize_rows(table, *arrays, get_code_signs(), WEIGHT_BITS, rows, offsets, output)
        return
    mixed_rows = _mix_rows(table, mixtures) if len(mixtures.rows) else None
    for index, (start, stop) in enumerate(pairwise(offsets.tolist())):
        total = np.zeros(table.shape[1], np.int64)
        for first in range(start, stop, _BATCH_ROW_COUNT):
            batch = rows[first : min(stop, first + _BATCH_ROW_COUNT)]
            if mixed_rows is not None:
                total += np.add.reduce(mixed_rows.take(batch[batch >= len(table)] - len(table), axis=0))
                batch = batch[batch < len(table)]
            total += np.add.reduce(table.take(batch, axis=0), dtype=np.int32)
        vector = total.astype(np.float64)
        output[index] = vector * (1 / np.sqrt(vector @ vector or 1))


def _mix_rows(table: Array, mixtures: Mixtures) -> Array:
    rows = np.add.reduce(mixtures.weights[:, :, None] * table[mixtures.rows], axis=1) >> WEIGHT_BITS
    return rows + mixtures.code_amplitudes[:, None] * get_codes(mixtures.code_offsets, table.shape[1])


def embed_in_batches(
    texts: Sequence[str], dim: int, embed_batch: Callable[[Sequence[str], Array, bool], None]
) -> Array:
    """Return a float32 array (texts, dim), whose slices `embed_batch` fills on parallel threads.

    It also receives whether to use the compiled kernels. Raises TypeError as `validate_texts` does.
    """
    texts = texts if isinstance(texts, PackedTexts) else check_texts(texts)
    character_count = count_characters(texts)
    output, is_compiled = np.empty((len(texts), dim), np.float32), should_use_compiled_tokenizer(character_count)

    def fill_rows(rows: slice) -> None:
        try:  # encoding validates the texts, so that they need no pass of their own
            batch = PackedTexts.from_texts(texts[rows]) if is_compiled else validate_texts(texts[rows])
        except UnicodeEncodeError:
            batch = validate_texts(texts[rows])
        embed_batch(batch, output[rows], is_compiled)

    if character_count <= _BATCH_CHARACTERS:
        fill_rows(slice(None))
        return output
    lengths = np.diff(texts.offsets) if isinstance(texts, PackedTexts) else np.fromiter(map(len, texts), np.int64)
    batch_indices = np.cumsum(lengths + 1) // _BATCH_CHARACTERS
    boundaries = [0, *((batch_indices[1:] > batch_indices[:-1]).nonzero()[0] + 1).tolist(), len(texts)]
    list(map_threads(fill_rows, list(starmap(slice, pairwise(boundaries)))))
    return output
