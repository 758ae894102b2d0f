from pathlib import Path

import pytest

from lexloom.errors import LexloomError
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import Manifest
from tests.registry.storage.helpers import on_each_backend

pytestmark = on_each_backend

MANIFEST = Manifest(kind="test", key="k")


def write_uncommitted_files(root, content):
    writer = ArtifactWriter(root)
    writer.write("a.bin", content)
    with writer.open_staging_directory() as directory:
        (directory / "deep").mkdir()
        (directory / "deep" / "é b.bin").write_bytes(b"")
    return writer


def test_uncommitted_artifact_is_not_found(root):
    write_uncommitted_files(root, b"one")
    assert Artifact.find(root) is None


def test_committed_artifact_contains_written_and_staged_files(root):
    write_uncommitted_files(root, b"one").commit(MANIFEST)
    contents = {name: file.read() for name, file in Artifact.find(root).files.items()}
    assert contents == {"a.bin": b"one", "deep/é b.bin": b""}


def test_second_writer_returns_first_commit_and_discards_its_files(root):
    first_writer = write_uncommitted_files(root, b"one")
    second_writer = write_uncommitted_files(root, b"two")
    assert first_writer.commit(MANIFEST) == second_writer.commit(MANIFEST)
    assert Artifact.find(root)["a.bin"].read() == b"one"
    assert len(list(root.walk(lambda directory: True))) == 3


def test_retried_commit_keeps_its_files(root):
    writer = write_uncommitted_files(root, b"one")
    writer.commit(MANIFEST)
    assert writer.commit(MANIFEST)["a.bin"].read() == b"one"


def test_modified_file_fails_checksum_on_every_access(root):
    file = write_uncommitted_files(root, b"one").commit(MANIFEST)["a.bin"]
    file.location.write(b"owe")
    for access_file in file.read, file.verify, lambda: file.copy_to(Path("copy")):
        with pytest.raises(LexloomError, match=r"a\.bin does not match its checksum"):
            access_file()
