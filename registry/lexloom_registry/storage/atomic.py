"""Atomic creation of local files and directories: write to a temporary path, then rename."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TEMPORARY_PREFIX = ".writing-"


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path. The file or directory that the block creates there then replaces `target`.

    If the block raises, `target` is unchanged. Missing parent directories are created.
    """
    with reserve_temporary_path(target.parent) as temporary_path:
        yield temporary_path
        temporary_path.replace(target)


@contextmanager
def reserve_temporary_path(directory: Path) -> Iterator[Path]:
    """Yield an unused path in `directory`, and delete whatever is at that path when the block ends."""
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = directory / f"{_TEMPORARY_PREFIX}{uuid.uuid4().hex}"
    try:
        yield temporary_path
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path, ignore_errors=True)
        else:
            temporary_path.unlink(missing_ok=True)
