"""Each engine's temporary directory, which identifies its processes and records whether its driver is alive.

The driver holds a lock on a file in the directory. The kernel releases it when the driver dies, even by SIGKILL.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from lexloom_jobs.engines.processes import kill_processes_with_variable, override_environment
from lexloom_jobs.engines.signals import defer_signals

EngineName = Literal["spark", "ray"]

_LOCK_FILE_NAME = "driver.lock"
_MARKER_VARIABLE = "LEXLOOM_ENGINE_DIRECTORY"


@dataclass(frozen=True)
class EngineDirectory:
    path: Path

    def mark_child_processes(self) -> AbstractContextManager[None]:
        """Processes started in this block, and their descendants, use this directory and are killed with it."""
        # Without SPT_NOENV, setproctitle overwrites the environment that other processes can read.
        return override_environment(
            TMPDIR=str(self.path), SPT_NOENV="1", **{_MARKER_VARIABLE: str(self.path.resolve())}
        )

    def destroy(self) -> None:
        """Kill the marked processes, then delete the directory."""
        kill_processes_with_variable(_MARKER_VARIABLE, str(self.path.resolve()))
        # Subdirectories first: if this process dies meanwhile, the lock file remains for the next run.
        for subdirectory in self.path.glob("*/"):
            shutil.rmtree(subdirectory, ignore_errors=True)
        shutil.rmtree(self.path, ignore_errors=True)


@contextmanager
def open_engine_directory(engine_name: EngineName) -> Iterator[EngineDirectory]:
    """Create and lock a directory, and destroy it when the block ends."""
    path = Path(tempfile.mkdtemp(prefix=_get_prefix(engine_name), dir=_get_parent_directory(engine_name)))
    directory = EngineDirectory(path)
    with ExitStack() as stack:
        try:
            # The file is renamed only once it is locked, or a concurrent run would destroy the directory.
            lock_file = stack.enter_context((path / f"{_LOCK_FILE_NAME}.new").open("wb"))
            with suppress(OSError):  # a file system without locks only loses the clean-up after SIGKILL
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.rename(lock_file.name, path / _LOCK_FILE_NAME)
            yield directory
        finally:
            with defer_signals():
                directory.destroy()


def remove_orphaned_engines() -> None:
    """Destroy the engine directories of this user whose lock file exists and is unlocked."""
    for engine_name in get_args(EngineName):
        for path in _get_parent_directory(engine_name).glob(f"{_get_prefix(engine_name)}*"):
            # A held lock raises BlockingIOError, and a missing lock file FileNotFoundError.
            with suppress(OSError):
                if path.is_symlink() or path.stat().st_uid != os.geteuid():
                    continue
                with (path / _LOCK_FILE_NAME).open("r+b") as lock_file:
                    fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    EngineDirectory(path).destroy()


def _get_prefix(engine_name: EngineName) -> str:
    return f"lexloom-{engine_name}-"


def _get_parent_directory(engine_name: EngineName) -> Path:
    # Ray creates Unix sockets in its directory, and TMPDIR may be too long for a socket path.
    return Path(os.environ.get("RAY_TMPDIR", "/tmp") if engine_name == "ray" else tempfile.gettempdir())
