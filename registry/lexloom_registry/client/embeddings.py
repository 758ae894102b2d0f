"""The embeddings of a corpus, as `load` returns them."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from lexloom.arrays import Array, truncate_vectors
from lexloom.errors import InputError
from lexloom.spaces import Space, check_k, validate_texts
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.hits import Hit
from lexloom_registry.client.query_spaces import QuerySpaces
from lexloom_registry.client.resolve import Reference
from lexloom_registry.formats.embeddings import StoredEmbeddings


class Embeddings(StoredEmbeddings):
    """One row for each document or chunk of a corpus, as `load` returns it. `len` gives the number of rows.

    Up to 256 MiB of vectors are read at once. Other data is read when it is first used, so its files must still exist
    then. Every file is verified as it is read. Several threads may search at the same time.

    Attributes:
        dim: The length of a vector.
        space: NAME/version of the space that computed the vectors. None if release 0.1.0 wrote them.
    """

    def __init__(self, version: Version) -> None:
        super().__init__(version.artifact.files, version.artifact.metadata)
        self._version = version
        self._reset_search_state()

    def __getstate__(self) -> dict[str, Any]:
        """Locks and temporary files cannot be pickled."""
        return vars(self) | {"_query_spaces": None, "_searcher": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._reset_search_state()

    def search(
        self,
        queries: Sequence[str],
        k: int = 10,
        *,
        where: Mapping[str, Any] | None = None,
        space: Space | Reference | None = None,
    ) -> list[list[Hit]]:
        """Find the documents nearest to each query by cosine. The search is exact, and its memory is bounded.

        The first call streams the version. The second makes a local copy, which all later calls read.

        Args:
            queries: The texts to search for. One call for many is far faster than a call for each.
            k: The maximum number of hits for each query.
            where: Maps a column or `id` to a value, or to a list of allowed values. None matches null, and a column
                of lists matches if it contains the value. Rows are filtered before the top `k` are selected.
            space: The space that embeds the queries, as for `embed_queries`.

        Returns:
            For each query, its hits by descending score: one for each document id, with that document's best row.
            Ties go to the earlier row. A zero vector never matches, so a query that embeds to zeros has no hits.

        Raises:
            InputError: `k` is not a positive integer, `where` has an unknown column or a value of another type, or
                the space is missing or incompatible.
            LexloomError: A file is missing or corrupt, or a server is unreachable.
            TypeError: `queries` is a single string or contains another type, or `where` is not a mapping.
        """
        from lexloom_registry.client.row_filter import RowFilter, get_filter_schema

        if isinstance(k, bool) or not isinstance(k, Integral):
            raise InputError(f"k must be an integer, got {k!r}.")
        check_k(k)
        row_filter = RowFilter(where, get_filter_schema(self.rows))
        return self._searcher.search(self.embed_queries(queries, space=space), int(k), row_filter)

    def embed_queries(self, texts: Sequence[str], *, space: Space | Reference | None = None) -> Array:
        """Embed `texts` as queries for these vectors, such as for a vector database that holds them.

        Args:
            texts: The queries.
            space: A space that `load` returned, a reference or a `Version`, with the compatibility id of the space
                that made the vectors. The default is that very version, from the store of these embeddings.

        Returns:
            A float32 array (texts, dim). If the version was made with `dim`, rows are truncated and L2-normalized.

        Raises:
            InputError: The space is missing or incompatible, or is an object that `load` did not return.
            LexloomError: A file of the space is missing or corrupt, or a server is unreachable.
            TypeError: `texts` is a single string, or contains a value that is not a string.
        """
        texts = validate_texts(texts)
        vectors = self._query_spaces.get_space(space).embed_queries(texts)
        is_truncated = "space_compatibility" in self._version.artifact.metadata
        return truncate_vectors(vectors, self.dim) if is_truncated else vectors

    def _reset_search_state(self) -> None:
        from lexloom_registry.client.search import Searcher  # imports pyarrow, which is slow

        self._query_spaces = QuerySpaces(self._version)
        self._searcher = Searcher(self.rows, self._contents)
