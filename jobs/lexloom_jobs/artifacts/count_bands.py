"""Reads and writes the bands of a count matrix."""

import re
from collections.abc import Iterable
from copy import deepcopy
from functools import partial

import numpy as np

from lexloom.counts.matrix import Band, Counts
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.artifacts.vocabulary import read_vocabulary
from lexloom_jobs.utils.arrow_io import read_arrays, serialize_arrays
from lexloom_registry.storage.artifact import Artifact, StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter

GROUP_BYTES = 128 << 20  # of the band files that one task reads
GROUP_BYTES_PER_WORD = 1280  # a task returns a few hundred bytes per word, which should be small relative to its input


def write_bands(bands: Iterable[Band], writer: ArtifactWriter) -> dict[str, StoredFile]:
    """Write the non-empty bands with a child of `writer`. A band's file is named after its first row."""
    child_writer = writer.create_child_writer()
    for band in bands:
        if len(band.columns):
            values = band.values
            if values.dtype.kind != "f":  # most bands hold rare words, whose counts fit in two bytes
                values = values.astype(np.min_scalar_type(values.max()), copy=False)
            arrays = {"start": band.start, "offsets": band.offsets, "columns": band.columns, "values": values}
            child_writer.write(f"rows-{band.start:08}.arrow", serialize_arrays(arrays), bulk=True)
    return child_writer.get_stored_files()


def list_band_files(counts: Artifact) -> dict[int, StoredFile]:
    """Return each band's file by its first row, in row order."""
    band_files = {}
    for name, file in counts.files.items():
        if match := re.match(r"rows-(\d+)", name):
            band_files[int(match[1])] = file
    return band_files


def read_band(file: StoredFile) -> Band:
    arrays = read_arrays(file)
    return Band(int(arrays["start"]), arrays["offsets"], arrays["columns"], arrays["values"])


def read_counts(counts: Artifact, vocabulary_file: StoredFile) -> Counts:
    """Return a count matrix that reads its bands lazily, in groups of one task each."""
    vocabulary = read_vocabulary(vocabulary_file)
    group_bytes = max(GROUP_BYTES, GROUP_BYTES_PER_WORD * len(vocabulary.words))
    groups = batch_by_weight(list_band_files(counts).items(), lambda item: item[1].entry.size, group_bytes)
    readers = [{start: partial(_load_band_into_memory, file) for start, file in group} for group in groups]
    return Counts(vocabulary, counts.manifest.settings["window"], readers)


def _load_band_into_memory(file: StoredFile) -> Band:
    return deepcopy(read_band(file))  # a memory-mapped band keeps its file open, and there may be thousands
