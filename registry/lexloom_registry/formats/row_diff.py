"""Compares the rows of two versions of embeddings: first by where they are stored, and then the rest by content."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from lexloom.arrays import Array, compute_offsets, expand_ranges
from lexloom_registry.formats.attributes import hash_rows
from lexloom_registry.formats.embedding_rows import EmbeddingRows
from lexloom_registry.formats.hashes import truncate_hashes
from lexloom_registry.formats.segments import extract_vectors


@dataclass(frozen=True)
class RowDiff:
    upserted_positions: Array  # in the new version
    deleted_keys: pa.Table


def diff_rows(old: EmbeddingRows, new: EmbeddingRows) -> RowDiff:
    """A key may have several rows. If any of them differs, all of its new rows are upserted."""
    if old.key_columns != new.key_columns:
        old_keys = old.read(old.key_columns)
        return RowDiff(np.arange(new.row_count), _drop_duplicates(old_keys))
    has_same_schema = old.schema == new.schema
    positions = [np.arange(old.row_count), np.arange(new.row_count)]
    if _can_share_rows(old, new):
        positions = _find_unshared_positions([old, new])
        if not (old.has_unique_keys and new.has_unique_keys):
            positions = _add_rows_with_same_ids([old, new], positions)
    selections = [old.select(positions[0]), new.select(positions[1])]

    (old_keys, old_digests), (new_keys, new_digests) = map(_read_keys_and_digests, selections)
    codes = _encode_rows(pa.concat_tables([old_keys, new_keys]))
    old_codes, new_codes = codes[: len(old_keys)], codes[len(old_keys) :]

    def find_equal_keys() -> Array:
        differences = np.zeros(len(codes), np.uint64)  # a sum of digests does not depend on the order of the rows
        np.add.at(differences, old_codes, old_digests)
        np.subtract.at(differences, new_codes, new_digests)
        return differences == 0

    is_equal = find_equal_keys() & has_same_schema
    # Compaction moves equal rows, and another space gives other vectors for equal texts.
    for rows, row_codes, digests in zip(selections, (old_codes, new_codes), (old_digests, new_digests), strict=True):
        indices = np.flatnonzero(is_equal[row_codes])
        digests[indices] = _hash_vectors(rows.select(indices), digests[indices])
    is_equal &= find_equal_keys()
    is_deleted = np.bincount(new_codes, minlength=len(codes))[old_codes] == 0
    return RowDiff(positions[1][~is_equal[new_codes]], _drop_duplicates(old_keys.filter(is_deleted)))


def count_compared_rows(old: EmbeddingRows, new: EmbeddingRows) -> int:
    """Return an upper bound on the rows that `diff_rows` reads. It takes only the row indexes."""
    if _can_share_rows(old, new) and old.has_unique_keys and new.has_unique_keys:
        return sum(map(len, _find_unshared_positions([old, new])))
    return old.row_count + new.row_count


def _can_share_rows(old: EmbeddingRows, new: EmbeddingRows) -> bool:
    return old.schema == new.schema and len(old.tables) == len(new.tables)


def _find_unshared_positions(versions: Sequence[EmbeddingRows]) -> list[Array]:
    """Return the positions of the stored rows that the two versions do not use equally often. It reads no segment.

    Each run becomes an interval on one number line, where two runs overlap exactly in the rows that they share.
    """
    old_runs, new_runs = map(_list_runs, versions)
    runs = pa.concat_tables([old_runs, new_runs])
    starts = (_encode_rows(runs.drop_columns(["position", "length", "row"])) << 32) + runs["row"].to_numpy()
    stops = starts + runs["length"].to_numpy()
    signs = np.repeat([1, -1], [len(old_runs), len(new_runs)])
    bounds, bound_indices = np.unique(np.concatenate([starts, stops]), return_inverse=True)
    use_differences = np.bincount(bound_indices, np.concatenate([signs, -signs])).cumsum()
    intervals = np.flatnonzero(use_differences)  # each goes from its bound to the next

    first_intervals, last_intervals = intervals.searchsorted(bound_indices).reshape(2, -1)
    interval_counts = last_intervals - first_intervals
    run_indices = np.arange(len(runs)).repeat(interval_counts)
    run_intervals = intervals[expand_ranges(first_intervals, interval_counts)]
    first_positions = runs["position"].to_numpy()[run_indices] + bounds[run_intervals] - starts[run_indices]
    lengths = bounds[run_intervals + 1] - bounds[run_intervals]
    is_old = run_indices < len(old_runs)
    return [expand_ranges(first_positions[mask], lengths[mask]) for mask in (is_old, ~is_old)]


def _list_runs(rows: EmbeddingRows) -> pa.Table:
    """Return the runs that are consecutive in each of `rows.tables`, with the address of their first row."""
    bounds = np.unique(np.concatenate([compute_offsets(table.index.lengths) for table in rows.tables]))
    columns = {"position": bounds[:-1], "length": np.diff(bounds)}
    for table_index, table in enumerate(rows.tables):
        segments, segment_rows, ids = table.index.locate(bounds[:-1])
        columns[f"file {table_index}"] = pa.array(file.entry.checksum for file in table.files).take(segments)
        columns[f"id {table_index}"] = ids
        columns[f"shift {table_index}"] = segment_rows - columns.setdefault("row", segment_rows)
    return pa.table(columns)


def _add_rows_with_same_ids(versions: Sequence[EmbeddingRows], positions: Sequence[Array]) -> list[Array]:
    if not any(map(len, positions)):
        return list(positions)
    all_ids = [rows.read(["id"])["id"].cast(pa.large_string()) for rows in versions]
    selected_ids = pa.concat_arrays(
        [ids.take(indices).combine_chunks() for ids, indices in zip(all_ids, positions, strict=True)]
    )
    return [np.flatnonzero(pc.is_in(ids, selected_ids).to_numpy()) for ids in all_ids]


def _read_keys_and_digests(rows: EmbeddingRows) -> tuple[pa.Table, Array]:
    """A digest covers everything but the vector."""
    key_tables, digests = [rows.schema.empty_table().select(rows.key_columns)], [np.empty(0, np.uint64)]
    for table in rows.iter_keys_and_hashes():
        key_tables.append(table.select(rows.key_columns))
        digests.append(truncate_hashes(hash_rows(table.drop_columns(rows.key_columns))))
    return pa.concat_tables(key_tables), np.concatenate(digests)


def _hash_vectors(rows: EmbeddingRows, seeds: Array) -> Array:
    vectors = (vector for table in rows.iter_tables(["vector"]) for vector in extract_vectors(table))
    return np.fromiter(map(xxh3_64_intdigest, vectors, seeds.tolist(), strict=True), np.uint64, len(seeds))


def _encode_rows(table: pa.Table) -> Array:
    """Return an int64 code under `len(table)` for each row, which equal rows share."""
    codes = np.zeros(len(table), np.int64)
    for column in table.columns:
        codes = _encode_values(pa.chunked_array([codes * len(table) + _encode_values(column)]))
    return codes


def _encode_values(column: pa.ChunkedArray) -> Array:
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return pa.chunked_array([chunk.indices for chunk in encoded.chunks], pa.int32()).to_numpy().astype(np.int64)


def _drop_duplicates(table: pa.Table) -> pa.Table:
    return table.take(np.unique(_encode_rows(table), return_index=True)[1])
