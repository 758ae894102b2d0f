"""Finds phrases: pairs of adjacent tokens with a high normalized pointwise mutual information (NPMI)."""

from collections.abc import Iterable, Sequence

import numpy as np
from pydantic import Field

from lexloom.arrays import Array
from lexloom.settings import StrictSettings
from lexloom.text.blocks import TokenBlock
from lexloom.text.tokenizer import Tokenizer, has_unsegmented_letter

PairCounts = tuple[Array, Array]  # distinct pair keys in ascending order, and their counts


class PhraseSettings(StrictSettings):
    min_count: int = Field(10, ge=1, lt=2**63)
    min_npmi: float = Field(0.6, gt=0, le=1)
    limit: int = Field(20_000, ge=1, le=1_000_000)


def pack_pairs(left_ids: Array, right_ids: Array) -> Array:
    return left_ids.astype(np.uint64) << 32 | right_ids


def unpack_pairs(keys: Array) -> tuple[Array, Array]:
    return (keys >> 32).astype(np.uint32), keys.astype(np.uint32)


def count_pairs(block: TokenBlock, is_adjacent: Array) -> PairCounts:
    """Count the pairs whose second token has `is_adjacent`."""
    indices = np.flatnonzero(is_adjacent)
    keys, counts = np.unique(pack_pairs(block.tokens[indices - 1], block.tokens[indices]), return_counts=True)
    return keys, counts


def sum_pair_counts(partial_counts: Iterable[PairCounts]) -> PairCounts:
    """Sum counts whose keys may be in any order."""
    keys, counts = map(np.concatenate, zip(*partial_counts, strict=True))
    distinct_keys, indices = np.unique(keys, return_inverse=True)
    return distinct_keys, np.bincount(indices, counts, len(distinct_keys)).astype(np.int64)


def compute_npmi(pair_counts: Array, left_counts: Array, right_counts: Array, token_count: int) -> Array:
    """Return 0 for independent words, and 1 for two words that only occur together."""
    surprisal = np.log(token_count / pair_counts)
    return (np.log(token_count / left_counts) + np.log(token_count / right_counts)) / surprisal - 1


def select_most_frequent(pairs: PairCounts, limit: int) -> PairCounts:
    """Return the `limit` most frequent pairs by descending count, with ties in the order of their keys."""
    keys, counts = pairs
    order = np.lexsort((keys, -counts))[:limit]
    return keys[order], counts[order]


def find_term_prefixes(words: Sequence[str], tokenizer: Tokenizer) -> Array:
    """Return whether each token starts a longer term. A phrase that ended with it would take that term apart."""
    prefixes: set[tuple[str, ...]] = set()
    for term in tokenizer.terms:
        pieces = tokenizer.split_pieces(term).texts
        prefixes.update(tuple(pieces[:length]) for length in range(1, len(pieces)))
    return np.array([bool(prefixes) and tuple(tokenizer.split_pieces(word).texts) in prefixes for word in words], bool)


def join_phrase(left: str, right: str, tokenizer: Tokenizer) -> str:
    has_no_space = tokenizer.characters and has_unsegmented_letter(left) and has_unsegmented_letter(right)
    return left + right if has_no_space else f"{left} {right}"
