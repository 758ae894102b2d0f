"""The rows to upsert and delete between two versions of embeddings."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lexloom.errors import InputError
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.client.resolve import Reference, resolve
from lexloom_registry.formats.embeddings import check_embeddings_kind
from lexloom_registry.storage.atomic import write_atomically

if TYPE_CHECKING:
    import pyarrow as pa

    from lexloom_registry.formats.embedding_rows import EmbeddingRows

UPSERTS_FILE, DELETES_FILE = "upserts.parquet", "deletes.parquet"


class Changes:
    """What turns the rows of one version into those of another: remove the keys in `deletes`, then apply the upserts.

    A corpus may repeat an id. The upserts then hold all rows of each key that changed, and replace all its old rows.

    Attributes:
        schema: The Arrow schema of the upserts, which is that of the new version's pulled files.
        key_columns: `id`, and `chunk` if the new version has chunks.
        upsert_count: The number of rows that `iter_upserts` yields.
        deletes: An Arrow table of the distinct keys that only the old version has.
        has_unique_keys: Whether both versions are known to have one row for each key.
    """

    def __init__(self, upserts: EmbeddingRows, deletes: pa.Table, has_unique_keys: bool) -> None:
        self._upserts = upserts
        self.schema, self.key_columns, self.upsert_count = upserts.schema, upserts.key_columns, upserts.row_count
        self.deletes, self.has_unique_keys = deletes, has_unique_keys

    def __repr__(self) -> str:
        return f"Changes(upserts={self.upsert_count}, deletes={len(self.deletes)})"

    @property
    def counts(self) -> dict[str, int]:
        return {"upserts": self.upsert_count, "deletes": len(self.deletes)}

    def iter_upserts(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield the new and the changed rows as Arrow tables, in corpus order and in bounded memory.

        Args:
            columns: The columns to read. The default is all of `schema`.

        Raises:
            LexloomError: A file is missing or corrupt, or the store is unreachable.
        """
        return self._upserts.iter_tables(columns)

    def write(self, directory: PathOrUri) -> None:
        """Write `upserts.parquet` and `deletes.parquet`. Both are complete before either replaces an older file.

        Raises:
            InputError: `directory` is a file or a URI.
            LexloomError: As for `iter_upserts`.
        """
        import pyarrow.parquet as pq

        from lexloom_registry.formats.segments import get_part_options

        if "://" in str(directory):  # it is not printed, since it may hold a database's password
            raise InputError("The output must be a local directory, got a URI. `lexloom sync` writes to a database.")
        if Path(directory).is_file():
            raise InputError(f"{directory} is a file, expected a directory.")
        with (
            write_atomically(Path(directory, UPSERTS_FILE)) as upserts_path,
            write_atomically(Path(directory, DELETES_FILE)) as deletes_path,
        ):
            with pq.ParquetWriter(upserts_path, self.schema, **get_part_options(self.schema)) as writer:
                for table in self.iter_upserts():
                    writer.write_table(table)
            pq.write_table(self.deletes, deletes_path, compression="zstd")


def changes(old: Reference | None, new: Reference, store: PathOrUri | None = None) -> Changes:
    """Compare any two versions of embeddings, in either direction. Rows that both store in one segment are not read.

    Args:
        old: A version, as for `load`. With None, every row of `new` is an upsert.
        new: A version, as for `load`.
        store: The path or s3:// URI of the store, as for `load`.

    Raises:
        InputError: A version does not exist, or is not embeddings.
        LexloomError: A file is missing or corrupt, or a server is unreachable.
    """
    from lexloom_registry.formats.row_diff import diff_rows  # pyarrow is slow to import

    new_rows = open_rows(new, store)
    if old is None:
        return Changes(new_rows, new_rows.schema.empty_table().select(new_rows.key_columns), new_rows.has_unique_keys)
    old_rows = open_rows(old, store)
    diff = diff_rows(old_rows, new_rows)
    has_unique_keys = old_rows.has_unique_keys and new_rows.has_unique_keys
    return Changes(new_rows.select(diff.upserted_positions), diff.deleted_keys, has_unique_keys)


def open_rows(reference: Reference, store: PathOrUri | None = None) -> EmbeddingRows:
    from lexloom_registry.formats.embedding_rows import EmbeddingRows

    version = resolve(reference, store)
    check_embeddings_kind(version.reference, version.artifact.manifest)
    return EmbeddingRows(version.artifact.files, version.artifact.metadata)
