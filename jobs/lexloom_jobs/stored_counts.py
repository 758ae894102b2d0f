"""Looks up and exports the counts of a pipeline's latest run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.csv

from lexloom.arrays import Array
from lexloom.counts.matrix import Counts, compute_units_per_count
from lexloom.errors import InputError
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.artifacts.count_bands import list_band_files, read_band, read_counts
from lexloom_jobs.artifacts.pipeline_state import PipelineState
from lexloom_jobs.artifacts.vocabulary import VOCABULARY_FILE
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.atomic import write_atomically
from lexloom_registry.storage.store import Store

_GLOVE_RECORD = np.dtype([("first", "<i4"), ("second", "<i4"), ("count", "<f8")])


@dataclass(frozen=True)
class StoredCounts:
    """The symmetric co-occurrence matrix of a pipeline's latest run. Its bands are read from the store on demand."""

    _artifact: Artifact
    _counts: Counts
    _tokenizer: Tokenizer

    @classmethod
    def of(cls, pipeline: str, store: PathOrUri | None = None) -> Self:
        """Open the counts of a pipeline's latest run.

        Args:
            pipeline: The `name` in the pipeline file.
            store: The path or s3:// URI of the store. The default is LEXLOOM_STORE, and then ./.lexloom.

        Raises:
            InputError: The store has no counts for this pipeline.
        """
        state = PipelineState(Store.from_uri(store), pipeline)
        vocabulary_artifact, counts_artifact, tokenizer = state.load_latest_counts()
        return cls(counts_artifact, read_counts(counts_artifact, vocabulary_artifact[VOCABULARY_FILE]), tokenizer)

    def count(self, first: str, second: str) -> float:
        """Return the distance-weighted co-occurrence count of two words, in either order. Only one band is read.

        Raises:
            InputError: `first` or `second`, normalized by the pipeline's tokenizer, is not in the vocabulary.
        """
        column, row = sorted([self._get_word_index(first), self._get_word_index(second)])
        preceding_files = [file for start_row, file in list_band_files(self._artifact).items() if start_row <= row]
        if not preceding_files:
            return 0.0
        band = read_band(preceding_files[-1])
        cell_mask = (band.rows == row) & (band.columns == column)
        return float(band.values[cell_mask].sum() / compute_units_per_count(self._counts.window))

    def export(self, path: PathOrUri) -> Path:
        """Write the matrix to `path`, atomically, and the vocabulary to the same path with the suffix .vocab.txt.

        Args:
            path: A file name that ends in .mtx, for Matrix Market, or in .bin, for GloVe's binary records.

        Returns:
            The path of the vocabulary file, which has a word and its frequency on each line.

        Raises:
            InputError: `path` has another extension.
        """
        path = Path(path)
        writers = {".mtx": self._write_matrix_market, ".bin": self._write_glove}
        write_matrix = writers.get(path.suffix.lower())
        if write_matrix is None:
            raise InputError(f"{path}: the name must end in .mtx (Matrix Market) or .bin (GloVe).")
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            write_matrix(file)
        vocabulary = self._counts.vocabulary
        entries = zip(vocabulary.words, vocabulary.frequencies, strict=True)
        vocabulary_path = path.with_suffix(".vocab.txt")
        vocabulary_path.write_text("".join(f"{word} {frequency}\n" for word, frequency in entries), encoding="utf-8")
        return vocabulary_path

    def _get_word_index(self, word: str) -> int:
        try:
            return self._counts.vocabulary.words.index(self._tokenizer.normalize(word))
        except ValueError:
            raise InputError(f"The word {word!r} is not in the vocabulary of these counts.") from None

    def _iter_cells(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the rows, columns and counts of the lower triangle, by band. Both formats use 1-based indices."""
        for band in self._counts.iter_bands():
            yield band.rows + 1, band.columns + 1, band.values / compute_units_per_count(self._counts.window)

    def _write_matrix_market(self, file: BinaryIO) -> None:
        word_count = len(self._counts.vocabulary.words)
        cell_count = self._artifact.metadata["stored_cells"]
        file.write(b"%%MatrixMarket matrix coordinate real symmetric\n")
        file.write(f"{word_count} {word_count} {cell_count}\n".encode())
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
        for arrays in self._iter_cells():
            pyarrow.csv.write_csv(pa.table(list(arrays), names=_GLOVE_RECORD.names), file, options)

    def _write_glove(self, file: BinaryIO) -> None:
        for rows, columns, counts in self._iter_cells():
            file.write(np.rec.fromarrays([rows, columns, counts], dtype=_GLOVE_RECORD).data)
            file.write(np.rec.fromarrays([columns, rows, counts], dtype=_GLOVE_RECORD)[rows != columns].data)
