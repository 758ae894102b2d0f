"""Loads and pulls the versions that Lexloom has published."""

import os

from lexloom_registry.catalog.version import Version
from lexloom_registry.client.changes import Changes, changes
from lexloom_registry.client.embeddings import Embeddings
from lexloom_registry.client.hits import Hit
from lexloom_registry.client.load import LoadedVersion, load, open_embeddings, open_version, open_word_space, pull
from lexloom_registry.client.resolve import newer, resolve
from lexloom_registry.client.spaces import open_space
from lexloom_registry.formats.study import Study
from lexloom_registry.syncing.sync import SyncResult, sync

__all__ = [
    "Changes",
    "Embeddings",
    "Hit",
    "LoadedVersion",
    "Study",
    "SyncResult",
    "Version",
    "changes",
    "load",
    "newer",
    "open_embeddings",
    "open_space",
    "open_version",
    "open_word_space",
    "pull",
    "resolve",
    "sync",
]

# MLflow reads these on import. By default it retries an unreachable server for minutes, logs each step of a migration,
# and prints each run's URL, password included, on standard output.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
