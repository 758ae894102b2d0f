from collections import Counter

import numpy as np
import pytest

from lexloom.text.profile import (
    SKETCH_SIZE,
    compute_markup_fraction,
    compute_profile,
    estimate_redundant_fraction,
    estimate_shared_fraction,
)
from tests.support import load_news_documents


def create_profile(hashes):
    return compute_profile(["text"], [0], np.sort(hashes)[:SKETCH_SIZE])


@pytest.mark.parametrize(("start", "stop", "expected"), [(0, 50_000, 1), (10_000, 30_000, 0.5), (20_000, 50_000, 0)])
def test_shared_fraction_is_relative_to_the_smaller_corpus(start, stop, expected):
    hashes = np.random.default_rng(0).integers(2**64, size=50_000, dtype=np.uint64)
    estimate = estimate_shared_fraction(create_profile(hashes[:20_000]), create_profile(hashes[start:stop]))
    assert estimate == pytest.approx(expected, abs=0.08)


def test_repeated_fractions_count_copies_and_near_copies():
    texts = [
        *load_news_documents()[:60],
        *["Not found"] * 10,
        *(f"The page with id {index} was moved to our archive" for index in range(30)),
    ]
    profile = compute_profile(texts, list(map(hash, texts)), np.empty(0))
    assert (profile["duplicate_fraction"], profile["boilerplate_fraction"]) == (0.1, 0.4)


@pytest.mark.parametrize("distinct_count", [70_000, 1], ids=["many pairs", "one error page"])
def test_redundant_fraction_is_estimated_from_both_samples(distinct_count):
    rng = np.random.default_rng(0)
    distinct_hashes = rng.integers(2**63, size=70_000)
    hashes = np.concatenate([distinct_hashes, rng.choice(distinct_hashes[:distinct_count], 30_000)])
    copy_counts = dict(sorted(Counter(hashes.tolist()).items())[:SKETCH_SIZE])
    sample = rng.choice(hashes, 1000, replace=False).tolist()
    assert estimate_redundant_fraction(sample, copy_counts) == pytest.approx(0.3, abs=0.05)


def test_markup_is_tags_and_entities_but_not_angle_brackets_in_prose():
    assert compute_markup_fraction(["<p>text", "a</div>", '<a href="x">', "this &amp; that", "<!DOCTYPE html>"]) == 1
    assert compute_markup_fraction(["Acme Corp <ACME> said", "a < b > c", "AT&T; <jo@example.com>"]) == 0
