"""Statistics of a sample of documents that show a degraded corpus: copies, boilerplate, markup and unfamiliar words.

They need no model, and a profile holds no text: words and documents appear only as hashes.
"""

import base64
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TypedDict

import numpy as np
from xxhash import xxh32_intdigest

from lexloom.arrays import Array
from lexloom.text.tokenizer import Tokenizer

SKETCH_SIZE = 256
_FREQUENT_WORD_COUNT = 1000
_SHINGLE_LENGTH = 3
# A shingle or a text is repeated if it occurs in at least this number and this fraction of the documents.
_MIN_REPEAT_COUNT = 3
_MIN_REPEAT_FRACTION = 0.03
_TOKENIZER = Tokenizer(characters=True, rules=1)  # a stored profile has the hashes of its words
# Any other word in angle brackets may be prose, such as a ticker symbol or an email address.
_MARKUP = re.compile(
    r"</[a-z][\w:-]*>|<[a-z][\w:-]*\s+[\w:-]+=[\"']|<(?:p|br|div|li|html|body) ?/?>|<!--|<!doctype|<\?xml"
    r"|&(?:amp|lt|gt|quot|apos|nbsp|#\d+|#x[0-9a-f]+);",
    re.IGNORECASE,
)


class CorpusProfile(TypedDict):
    sample_size: int
    duplicate_fraction: float  # documents whose whole text is repeated
    boilerplate_fraction: float  # documents that consist mostly of repeated shingles
    unfamiliar_fraction: float  # documents whose coverage is below `min_coverage`
    min_coverage: float  # half the median coverage; coverage is the fraction of a document's words that are frequent
    frequent_words: str  # base64 of uint32 hashes
    document_sketch: str  # base64 of the corpus's smallest uint64 text hashes


class CorpusHealth(TypedDict):
    """Fractions of the documents."""

    duplicates: float  # those that deduplication by exact text would remove
    boilerplate: float
    markup: float  # those with an HTML or XML tag or entity


def compute_profile(texts: Sequence[str], text_hashes: Sequence[int], document_sketch: Array) -> CorpusProfile:
    """Profile a uniform sample. `texts` may be prefixes, and `text_hashes` identify the complete texts."""
    documents = [_TOKENIZER.split(text) for text in texts]
    document_counts = Counter(chain.from_iterable(map(dict.fromkeys, documents)))
    frequent_words = {word: count for word, count in document_counts.most_common(_FREQUENT_WORD_COUNT) if count >= 2}
    # Leave-one-out: without it a small corpus would cover itself better than it covers new text of the same kind.
    coverages = _compute_coverages(documents, {word for word, count in frequent_words.items() if count >= 3})
    min_coverage = float(np.median(coverages)) / 2
    min_count = _get_min_repeat_count(len(texts))
    return CorpusProfile(
        sample_size=len(texts),
        duplicate_fraction=sum(_count_repeated_texts(text_hashes).values()) / len(texts),
        boilerplate_fraction=_count_boilerplate(documents, min_count) / len(texts),
        unfamiliar_fraction=float(np.mean(coverages < min_coverage)),
        min_coverage=min_coverage,
        frequent_words=_encode_hashes(np.array(sorted(map(_hash_word, frequent_words)), "<u4")),
        document_sketch=_encode_hashes(document_sketch.astype("<u8")),
    )


def compute_markup_fraction(texts: Sequence[str]) -> float:
    return sum(bool(_MARKUP.search(text)) for text in texts) / len(texts)


def estimate_redundant_fraction(text_hashes: Sequence[int], copy_counts: Mapping[int, int]) -> float:
    """Estimate the fraction of documents that deduplication would remove.

    `text_hashes` sample the documents, which finds a text with many copies but few pairs. `copy_counts` has the
    number of documents for a sample of the distinct texts, which does the opposite.
    """
    repeated_counts = _count_repeated_texts(text_hashes)
    other_counts = [count for text_hash, count in copy_counts.items() if text_hash not in repeated_counts]
    other_distinct_fraction = len(other_counts) / max(1, sum(other_counts))
    other_document_count = len(text_hashes) - sum(repeated_counts.values())
    return 1 - (len(repeated_counts) + other_document_count * other_distinct_fraction) / len(text_hashes)


def compute_unfamiliar_fraction(texts: Sequence[str], reference: CorpusProfile) -> float:
    """Return the fraction of `texts` that use few of the reference's frequent words, as another language does."""
    documents = [_TOKENIZER.split(text) for text in texts]
    word_hashes = set(_decode_hashes(reference["frequent_words"], "<u4").tolist())
    frequent_words = {word for word in set(chain.from_iterable(documents)) if _hash_word(word) in word_hashes}
    return float(np.mean(_compute_coverages(documents, frequent_words) < reference["min_coverage"]))


def estimate_shared_fraction(left: CorpusProfile, right: CorpusProfile) -> float:
    """Estimate the fraction of the smaller corpus's distinct texts that the other corpus contains too."""
    sketches = [_decode_hashes(profile["document_sketch"], "<u8") for profile in (left, right)]
    # A full sketch has no information about hashes above its maximum.
    max_hash = min((sketch[-1] for sketch in sketches if len(sketch) == SKETCH_SIZE), default=np.iinfo(np.uint64).max)
    left_hashes, right_hashes = (sketch[sketch <= max_hash] for sketch in sketches)
    return len(np.intersect1d(left_hashes, right_hashes)) / max(1, min(len(left_hashes), len(right_hashes)))


def _get_min_repeat_count(sample_size: int) -> float:
    return max(_MIN_REPEAT_COUNT, _MIN_REPEAT_FRACTION * sample_size)


def _count_repeated_texts(text_hashes: Sequence[int]) -> dict[int, int]:
    min_count = _get_min_repeat_count(len(text_hashes))
    return {text_hash: count for text_hash, count in Counter(text_hashes).items() if count >= min_count}


def _compute_coverages(documents: Sequence[list[str]], frequent_words: set[str]) -> Array:
    return np.array([sum(word in frequent_words for word in words) / max(1, len(words)) for words in documents])


def _count_boilerplate(documents: Sequence[list[str]], min_count: float) -> int:
    """Shingles also match error pages that differ in a URL, a time or a request id."""
    shingle_sets = [_build_shingles(words) for words in documents]
    counts = Counter(chain.from_iterable(shingle_sets))
    repeated = {shingle for shingle, count in counts.items() if count >= min_count}
    return sum(2 * len(shingles & repeated) >= len(shingles) for shingles in shingle_sets)


def _build_shingles(words: list[str]) -> set[tuple[str, ...]]:
    shifted_words = [words[offset:] for offset in range(_SHINGLE_LENGTH)]
    return set(zip(*shifted_words, strict=False)) or {tuple(words)}


def _hash_word(word: str) -> int:
    return xxh32_intdigest(word.encode())


def _encode_hashes(hashes: Array) -> str:
    return base64.b64encode(hashes.tobytes()).decode()


def _decode_hashes(encoded: str, dtype: str) -> Array:
    return np.frombuffer(base64.b64decode(encoded), dtype)
