"""The loader module of the pyfunc flavor. Every stored MLmodel names this module, so it cannot move."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.exceptions import MlflowException

from lexloom.arrays import Array
from lexloom.errors import LexloomError
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.load import LoadedVersion, open_version
from lexloom_registry.formats.embeddings import StoredEmbeddings
from lexloom_registry.formats.model_card import MLMODEL_FILE
from lexloom_registry.formats.study import Study
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.factory import parse_location


@dataclass(frozen=True)
class _PyfuncModel:
    compute_vectors: Callable[[Sequence[str]], Array]
    input_column: str

    def predict(self, model_input: Any, params: Any = None) -> Array:
        """MLflow's signature enforcement converts every input to a table, and keeps only its first column."""
        column = model_input.columns[0]
        if isinstance(column, str) and column.lower() != self.input_column:
            raise _make_bad_request_error(
                f"Expected a list, or a table whose first column is {self.input_column!r}, got {column!r}."
            )
        return self.compute_vectors(np.asarray(model_input, object).ravel().tolist())


def _load_pyfunc(path: str) -> _PyfuncModel:
    """The entry point that MLflow calls, by this name."""
    loaded = _open_downloaded_version(path)
    if isinstance(loaded, StoredEmbeddings):
        return _PyfuncModel(_make_id_lookup(loaded.rows.read_labels(), loaded.vectors), "id")
    if isinstance(loaded, Study):
        coordinates = np.hstack(list(loaded.coordinates.values()), dtype=np.float32)
        return _PyfuncModel(_make_id_lookup(loaded.ids, coordinates), "id")
    return _PyfuncModel(loaded.embed, "text")


def _open_downloaded_version(path: str) -> LoadedVersion | StoredEmbeddings:
    artifact = Artifact.find(parse_location(path))
    if artifact is None:
        raise LexloomError(f"{path} is not a complete version: it has no manifest.")
    if not artifact.shared_paths:
        return open_version(Version(Path(path).name, 0, artifact))
    # MLflow downloads only the version's directory, so the shared files are read from the store.
    flavor = json.loads(artifact[MLMODEL_FILE].read())["flavors"]["python_function"]
    shared_directory = parse_location(flavor["shared_files"])
    files = {
        name: replace(file, directory=shared_directory) if file.entry.shared else file
        for name, file in artifact.files.items()
    }
    return StoredEmbeddings(files, artifact.metadata)


def _make_id_lookup(ids: Sequence[str], vectors: Array) -> Callable[[Sequence[str]], Array]:
    row_indices: dict[str, int] = {}
    ambiguous_ids = set()
    for row_index, document_id in enumerate(ids):
        first_index = row_indices.setdefault(document_id, row_index)
        if first_index != row_index and not np.array_equal(vectors[first_index], vectors[row_index]):
            ambiguous_ids.add(document_id)

    def look_up_vectors(requested_ids: Sequence[str]) -> Array:
        for document_id in requested_ids:
            if document_id not in row_indices:
                hint = f" Name a chunk, as in {document_id + '#0'!r}." if f"{document_id}#0" in row_indices else ""
                raise _make_bad_request_error(f"No row has the id {document_id!r}.{hint}")
            if document_id in ambiguous_ids:
                raise _make_bad_request_error(
                    f"The id {document_id!r} is ambiguous: {ids.count(document_id)} documents have it, with different "
                    "vectors. Make corpus.id_field unique, or read all rows with lexloom_registry.load."
                )
        return vectors[[row_indices[document_id] for document_id in requested_ids]]

    return look_up_vectors


def _make_bad_request_error(message: str) -> Exception:
    return MlflowException.invalid_parameter_value(message)  # MLflow's server responds with status 400
