"""`python kill_before_commit.py REF URI STORE` syncs, and is killed after it has read the last row."""

import os
import signal
import sys

from lexloom_registry import sync
from lexloom_registry.client.changes import Changes

iter_upserts = Changes.iter_upserts


def kill_after_rows(changes, columns=None):
    yield from iter_upserts(changes, columns)
    if not columns:
        os.kill(os.getpid(), signal.SIGKILL)


Changes.iter_upserts = kill_after_rows
sync(*sys.argv[1:])
