"""Small versions of embeddings in the layout of a pulled copy, with the word space that made them."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom_registry import load
from lexloom_registry.formats.embedding_files import format_part_path
from lexloom_registry.formats.segments import serialize_part
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.manifest import Manifest

WORDS = [f"w{index}" for index in range(12)]
DIM = 6
_PART_ROW_COUNT = 40


def make_space(seed=0):
    vectors = np.random.default_rng(seed).standard_normal((len(WORDS), DIM), np.float32)
    return WordSpace(WORDS, vectors, np.ones(len(WORDS)), Tokenizer())


def write_space(directory, seed=0, compatibility="one", reference="news-words/1"):
    writer = ArtifactWriter(parse_location(directory), prefix="")
    with writer.open_staging_directory() as staging_directory:
        make_space(seed).save(staging_directory)
    metadata = {"compatibility": compatibility}
    return writer.commit(Manifest(kind="svd", key=f"key{seed}", facts=metadata, pulled_from=reference))


def write_embeddings(directory, space_artifact, ids, vectors, attributes=None, **metadata):
    """A metadata value of None omits that key."""
    vectors, attributes = np.asarray(vectors, np.float32), attributes or {}
    vector_column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    table = pa.table({"id": ids, "text_hash": ids, "vector": vector_column, **attributes})
    writer = ArtifactWriter(parse_location(directory), prefix="")
    for index, start in enumerate(range(0, len(ids), _PART_ROW_COUNT)):
        writer.write(format_part_path(index), serialize_part(table.slice(start, _PART_ROW_COUNT)))
    defaults = {
        "documents": len(ids),
        "rows": len(ids) if "chunk" in attributes else None,
        "columns": [name for name in attributes if name not in ("chunk", "start", "end")] or None,
        "dim": vectors.shape[1],
        "space": "news-words/1",
        "space_key": space_artifact.manifest.key,
        "compatibility": "one",
    }
    metadata = {key: value for key, value in (defaults | metadata).items() if value is not None}
    inputs = {"space": space_artifact.digest}
    return writer.commit(
        Manifest(kind="embeddings", key="docs", inputs=inputs, facts=metadata, pulled_from="news-docs/1")
    )


def load_with_columns(**columns):
    """Write ./words and ./docs, whose rows have the ids "0", "1" and so on, and all equal the vector of w0."""
    row_count = len(next(iter(columns.values())))
    vectors = make_space().vectors[[0] * row_count]
    write_embeddings("docs", write_space("words"), list(map(str, range(row_count))), vectors, columns)
    return load(Path("docs"))
