"""Protects what a run uses from garbage collection."""

import json
import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from lexloom_registry.storage.locks import acquire_lease, delete_stale_leases, list_active_leases
from lexloom_registry.storage.store import Store

_RUN_ROLE, _GC_ROLE = "run", "gc"
_CLAIM_PREFIX = "claim-"

log = logging.getLogger(__name__)


@contextmanager
def protect_from_gc(store: Store) -> Iterator[Callable[[Sequence[str]], None]]:
    """Yield a function that claims stage paths or kinds, model names or shared files until the block ends.

    Call it before looking them up. A `gc` that starts later sees the claim, and one in progress is waited for.
    """
    with acquire_lease(store, _RUN_ROLE) as directory:
        claim_indices = count()

        def claim(names: Sequence[str]) -> None:
            if not names:
                return
            (directory / f"{_CLAIM_PREFIX}{next(claim_indices)}").write(json.dumps(names).encode())
            if list_active_leases(store, _GC_ROLE):
                log.warning("Waiting for `lexloom gc` to finish.")
                while list_active_leases(store, _GC_ROLE):
                    time.sleep(1)

        yield claim


@contextmanager
def freeze_claims(store: Store, *, dry_run: bool = False) -> Iterator[set[str]]:
    """Yield the claims of the runs in progress. Until the block ends, a run that claims more waits."""
    with acquire_lease(store, _GC_ROLE):
        claimed_names: set[str] = set()
        for directory in list_active_leases(store, _RUN_ROLE):
            with suppress(FileNotFoundError):  # the run has just ended, after saving its state
                file_names = [name for name, _ in directory.walk(bool) if re.fullmatch(rf"{_CLAIM_PREFIX}\d+", name)]
                for file_name in file_names:
                    claimed_names.update(json.loads((directory / file_name).read()))
        yield claimed_names
        for role in () if dry_run else (_RUN_ROLE, _GC_ROLE):
            delete_stale_leases(store, role)
