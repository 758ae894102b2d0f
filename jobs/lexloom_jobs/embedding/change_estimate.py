"""Estimates how many texts of a corpus are new, from a sample."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.utils.batching import batch_by_weight
from lexloom.utils.threads import map_threads
from lexloom_jobs.corpus.shards import Shard
from lexloom_jobs.embedding.documents import hash_texts, normalize_texts
from lexloom_registry.formats.hashes import HASH_BYTES, format_hashes, truncate_hashes
from lexloom_registry.formats.segments import read_keys
from lexloom_registry.storage.artifact import StoredFile

_MAX_SAMPLED_SHARDS = 16
_ROWS_PER_LOOKUP = 1 << 20
_SAMPLE_SIZE = 1 << 15  # distinct texts of each shard

type TextReader = Callable[[Shard], Iterable[pa.Table]]  # yields tables with the column `text`


def estimate_new_text_count(shards: Sequence[Shard], read_texts: TextReader, segments: Iterable[StoredFile]) -> int:
    """Return about how many distinct texts of `shards` are in no segment."""
    # The last shard stands only for itself, since it is where a growing corpus changes.
    sampled_indices = np.unique(np.linspace(0, len(shards) - 1, _MAX_SAMPLED_SHARDS).round().astype(int)).tolist()
    shard_weights = [(len(shards) - 1) / max(1, len(sampled_indices) - 1)] * (len(sampled_indices) - 1) + [1]
    samples = list(map_threads(partial(_sample_shard, read_texts), [shards[index] for index in sampled_indices]))
    sample = pa.concat_tables(
        pa.table({"text_hash": hashes, "weight": np.full(len(hashes), weight * shard_weight, float)})
        for (hashes, weight), shard_weight in zip(samples, shard_weights, strict=True)
    )
    sample = sample.group_by("text_hash").aggregate([("weight", "max")])
    for tables in batch_by_weight(map_threads(read_keys, segments), len, _ROWS_PER_LOOKUP):
        sample = sample.filter(pc.invert(pc.is_in(sample["text_hash"], pa.concat_tables(tables)["text_hash"])))
    return round(sample["weight_max"].to_numpy().sum())


def _sample_shard(read_texts: TextReader, shard: Shard) -> tuple[pa.Array, float]:
    """Return the smallest distinct text hashes, and the number of distinct texts that each stands for."""
    hashes, sampled_fraction = pa.array([], pa.binary(HASH_BYTES)), 1.0
    for batch in read_texts(shard):
        hashes = pc.unique(pa.concat_arrays([hashes, hash_texts(normalize_texts(batch["text"]))]))
        fractions = truncate_hashes(hashes) / 2.0**64
        while (fractions <= sampled_fraction).sum() > _SAMPLE_SIZE:
            sampled_fraction /= 2
        hashes = hashes.filter(fractions <= sampled_fraction)
    return format_hashes(hashes), 1 / sampled_fraction
