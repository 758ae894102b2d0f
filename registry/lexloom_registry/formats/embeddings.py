"""The stored embeddings of a corpus."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError, format_suggestion
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.manifest import Manifest

if TYPE_CHECKING:
    import pyarrow as pa

    from lexloom_registry.formats.embedding_rows import EmbeddingRows

EMBEDDINGS_KIND = "embeddings"
MAX_PRELOADED_BYTES = 1 << 28


class StoredEmbeddings:
    """Reads the rows of a version. The public `Embeddings` adds search, which needs the registry."""

    def __init__(self, files: Mapping[str, StoredFile], metadata: Mapping[str, Any]) -> None:
        # pyarrow is slow to import, and a service that loads only spaces does not need it.
        from lexloom_registry.formats.embedding_rows import EmbeddingRows

        self.rows: EmbeddingRows = EmbeddingRows(files, metadata)
        self.dim: int = metadata["dim"]
        self.space: str | None = metadata.get("space")
        self._contents: tuple[pa.ChunkedArray, Array] | None = None
        if 4 * self.dim * len(self) <= MAX_PRELOADED_BYTES:
            self._load_contents()

    def __len__(self) -> int:
        return self.rows.row_count

    def __repr__(self) -> str:
        return f"Embeddings(rows={len(self)}, dim={self.dim}, space={self.space!r})"

    @cached_property
    def ids(self) -> list[str]:
        """The document id of every row, in corpus order. This reads the whole version into memory."""
        return self._load_contents()[0].to_pylist()

    @property
    def vectors(self) -> Array:
        """A float32 array (rows, dim), in corpus order. This reads the whole version into memory."""
        return self._load_contents()[1]

    def iter_batches(self) -> Iterator[tuple[list[str], Array]]:
        """Yield the ids and the float32 vectors (rows, dim) of consecutive rows, in bounded memory.

        The caller may modify both.

        Raises:
            LexloomError: A file is missing or corrupt, or the store is unreachable.
        """
        if self._contents:
            batches: Iterable[tuple[pa.ChunkedArray, Array]] = [self._contents]
        else:
            batches = self._read_batches()
        for ids, vectors in batches:
            yield ids.to_pylist(), vectors.copy()

    def iter_tables(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield Arrow tables of consecutive rows, in bounded memory, with `columns` or all those of a pulled file.

        Raises:
            InputError: A column does not exist.
            LexloomError: A file is missing or corrupt, or the store is unreachable.
        """
        valid_names = self.rows.schema.names
        for name in columns or ():
            if name not in valid_names:
                raise InputError(f"The embeddings have no column {name!r}. {format_suggestion(name, valid_names)}")
        return self.rows.iter_tables(columns)

    def _load_contents(self) -> tuple[pa.ChunkedArray, Array]:
        import pyarrow as pa

        if self._contents is None:
            id_chunks, all_vectors, position = [], np.empty((len(self), self.dim), np.float32), 0
            for ids, vectors in self._read_batches():
                id_chunks += ids.chunks
                all_vectors[position : position + len(vectors)] = vectors
                position += len(vectors)
            self._contents = pa.chunked_array(id_chunks), all_vectors
        return self._contents

    def _read_batches(self) -> Iterator[tuple[pa.ChunkedArray, Array]]:
        from lexloom_registry.formats.segments import extract_vectors

        return ((table["id"], extract_vectors(table)) for table in self.rows.iter_tables(["id", "vector"]))


def check_embeddings_kind(reference: str, manifest: Manifest) -> None:
    if manifest.kind != EMBEDDINGS_KIND:
        raise InputError(f"{reference} has kind {manifest.kind!r}, expected the embeddings of a corpus.")


def get_space_compatibility(metadata: Mapping[str, Any]) -> str | None:
    """Return the compatibility id of the spaces whose vectors fit this version. With `dim`, its own id is another."""
    return metadata.get("space_compatibility", metadata.get("compatibility"))


def get_model_fields(space_manifest: Manifest) -> dict[str, str]:
    """Return the `model` and `revision` of a pretrained space, which its embeddings record."""
    settings = space_manifest.settings
    return {key: settings[key] for key in ("model", "revision") if settings.get(key)}
