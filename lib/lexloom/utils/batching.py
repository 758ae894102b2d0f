"""Groups a stream into batches of bounded weight."""

import hashlib
from collections.abc import Callable, Iterable, Iterator

_MAX_RELATIVE_BATCH_WEIGHT = 3


def batch_by_weight[Item](
    items: Iterable[Item], get_weight: Callable[[Item], float], target_weight: float
) -> Iterator[list[Item]]:
    """Yield batches in order. Each ends with the item that brings its total weight to at least `target_weight`."""
    batch: list[Item] = []
    batch_weight = 0.0
    for item in items:
        batch.append(item)
        batch_weight += get_weight(item)
        if batch_weight >= target_weight:
            yield batch
            batch, batch_weight = [], 0.0
    if batch:
        yield batch


def batch_by_name_hash[Item](
    items: Iterable[Item], get_weight: Callable[[Item], float], get_name: Callable[[Item], str]
) -> Iterator[list[Item]]:
    """Yield batches in order, with content-defined boundaries: adding or removing an item does not shift later ones.

    `get_weight` returns an item's size as a fraction of the target batch size. The hash of the item's name ends the
    batch with that probability. An item of weight 1 or more gets a batch to itself.
    """
    batch: list[Item] = []
    batch_weight = 0.0
    for item in items:
        weight = get_weight(item)
        if weight >= 1 and batch:
            yield batch
            batch, batch_weight = [], 0.0
        batch.append(item)
        batch_weight += weight
        digest = hashlib.sha256(get_name(item).encode(errors="replace")).digest()
        uniform_hash = int.from_bytes(digest[:4]) / 2**32
        if uniform_hash < weight or batch_weight >= _MAX_RELATIVE_BATCH_WEIGHT:
            yield batch
            batch, batch_weight = [], 0.0
    if batch:
        yield batch
