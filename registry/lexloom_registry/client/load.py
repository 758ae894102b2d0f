"""Opens and pulls versions."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from lexloom.errors import InputError
from lexloom.methods import has_word_vectors
from lexloom.spaces import Space
from lexloom.spaces.words import WordSpace
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.embeddings import Embeddings
from lexloom_registry.client.pull import ensure_cached_copy, lock_artifact, pull_version
from lexloom_registry.client.resolve import Reference, resolve
from lexloom_registry.client.spaces import open_space
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND, check_embeddings_kind
from lexloom_registry.formats.study import STUDY_KIND, Study

type LoadedVersion = Space | Study | Embeddings


def load(reference: Reference, store: PathOrUri | None = None, *, compatibility: str | None = None) -> LoadedVersion:
    """Verify the checksums of a version, and open it.

    For a narrower static type, pass the result of `resolve` to `open_space`, `open_word_space` or `open_embeddings`.

    Args:
        reference: NAME (its champion), NAME@alias, NAME/3, the path of a pulled directory, or a `Version`.
        store: The path or s3:// URI of the store. The default is LEXLOOM_STORE, and then ./.lexloom.
        compatibility: The required compatibility id, as for `resolve`.

    Returns:
        A space, a `Study` or `Embeddings`, depending on the kind of the version.

    Raises:
        InputError: The store or the version does not exist, or the version has another compatibility id.
        LexloomError: A file is missing or corrupt, the format is too new, or a server is unreachable.
    """
    return open_version(resolve(reference, store, compatibility=compatibility))


def open_version(version: Version) -> LoadedVersion:
    """Open a version of any kind. Files that are not in one local directory are copied to the cache first."""
    kind = version.artifact.manifest.kind
    if kind == EMBEDDINGS_KIND:
        return open_embeddings(version)
    if kind != STUDY_KIND:
        return open_space(version)
    with lock_artifact(version) as artifact:
        return Study.open(artifact.find_verified_directory() or ensure_cached_copy(version))


def open_embeddings(version: Version) -> Embeddings:
    """Open the embeddings of a corpus. Raise InputError for any other kind."""
    with lock_artifact(version) as artifact:
        check_embeddings_kind(version.reference, artifact.manifest)
        return Embeddings(replace(version, artifact=artifact))


def open_word_space(version: Version) -> WordSpace:
    """Open a space that has word vectors. Raise InputError for any other kind."""
    kind = version.artifact.manifest.kind
    if not has_word_vectors(kind):
        raise InputError(f"{version.reference} has kind {kind!r}, which has no word vectors.")
    return cast(WordSpace, open_version(version))


def pull(
    reference: Reference, directory: PathOrUri, store: PathOrUri | None = None, *, compatibility: str | None = None
) -> str:
    """Make a verified local copy of a version, which `load` opens without a store or a network.

    Args:
        reference: The version, as for `load`.
        directory: A new or empty directory, or that of a previous pull, which is replaced.
        store: The path or s3:// URI of the store, as for `load`.
        compatibility: The required compatibility id, as for `resolve`.

    Returns:
        The reference of the pulled version, as in `news-words/3`.

    Raises:
        InputError: The version cannot be resolved, or `directory` contains a file that no pull wrote.
        LexloomError: A file is missing or corrupt. A previous pull in `directory` is then unchanged.
    """
    version = resolve(reference, store, compatibility=compatibility)
    pull_version(version, Path(directory))
    return version.reference
