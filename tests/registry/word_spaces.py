"""Publishes minimal word spaces, each of which is identified by its first word."""

import numpy as np

from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.catalog.publication import Publication
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import Manifest
from tests.support import publish_and_promote


def make_publication(store, first_word, sign=1):
    space = WordSpace([first_word, "other"], sign * np.eye(2, dtype=np.float32), np.array([2, 1]), Tokenizer())
    writer = ArtifactWriter(store.stages / first_word)
    with writer.open_staging_directory() as directory:
        space.save(directory)
    artifact = writer.commit(Manifest(kind="svd", key=first_word))
    return Publication(artifact.manifest, artifact.files)


def publish_models(store, publications):
    """Return the references. Only the first version of a model is promoted."""
    registry = Registry.open_for_writing(store)
    is_first_version = not any(map(registry.find_model, publications))
    references, _ = publish_and_promote(registry, publications, promote=is_first_version)
    return list(references.values())
