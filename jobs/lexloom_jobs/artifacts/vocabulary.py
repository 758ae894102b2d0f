"""Reads the vocabulary file."""

from lexloom.text.blocks import Vocabulary
from lexloom_jobs.utils.arrow_io import read_table
from lexloom_registry.storage.artifact import StoredFile

VOCABULARY_FILE = "vocabulary.arrow"


def read_vocabulary(file: StoredFile) -> Vocabulary:
    table = read_table(file)
    return Vocabulary(table["word"].to_pylist(), table["frequency"].to_numpy())
