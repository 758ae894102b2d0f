import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexloom.numerics import cosine_search
from lexloom.numerics.cosine_search import VectorBlock, normalize_with_mask, search_blocks
from tests.search_reference import search_reference


def split_blocks(vectors, groups=None, mask=True, block_size=1000):
    groups = np.arange(len(vectors)) if groups is None else groups
    unit_vectors, is_nonzero = normalize_with_mask(np.asarray(vectors, np.float32))
    for start, stop in pairwise([*range(0, len(vectors), block_size), len(vectors)]):
        yield VectorBlock(start, unit_vectors[start:stop], (is_nonzero & mask)[start:stop], groups[start:stop].take)


def assert_matches_reference(queries, vectors, groups, k, mask=True, block_size=1000, **options):
    matches = search_blocks(queries, split_blocks(vectors, groups, mask, block_size), k, **options)
    for index, query in enumerate(queries):
        actual = matches[matches["query"] == index]
        positions, scores = search_reference(query, vectors, groups, k, mask)
        assert actual["position"].tolist() == positions
        np.testing.assert_allclose(actual["score"], scores, atol=1e-6)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    row_count=st.integers(1, 300),
    group_count=st.integers(1, 300),
    k=st.sampled_from([1, 3, 10, 1000]),
    block_size=st.sampled_from([7, 64, 1000]),
    selected_fraction=st.sampled_from([0.2, 0.9, 1]),
    is_compiled=st.booleans(),
)
def test_matches_equal_brute_force(seed, row_count, group_count, k, block_size, selected_fraction, is_compiled):
    rng = np.random.default_rng(seed)
    distinct_vectors = rng.standard_normal((100, 8), np.float32) * rng.choice(np.float32([0, 0.01, 1, 50]), (100, 1))
    vectors, groups = rng.choice(distinct_vectors, row_count), rng.integers(group_count, size=row_count)
    queries = rng.standard_normal((5, 8)) * [[1], [0], [3], [1], [1]]
    mask = rng.random(row_count) < selected_fraction
    assert_matches_reference(queries, vectors, groups, k, mask, block_size, use_compiled_kernel=is_compiled)


def test_queries_in_several_batches_keep_their_indices(monkeypatch):
    monkeypatch.setattr(cosine_search, "_QUERY_BATCH_SIZE", 3)
    rng = np.random.default_rng(0)
    queries = rng.standard_normal((11, 8)) * (np.arange(11) % 4 > 0)[:, None]
    assert_matches_reference(queries, rng.standard_normal((200, 8)), np.arange(200), k=4)


def test_equal_vectors_tie_in_order_of_position():
    rng = np.random.default_rng(0)
    vectors = np.tile(rng.standard_normal(387), (203, 1))
    matches = search_blocks(rng.standard_normal((9, 387)), reversed(list(split_blocks(vectors, block_size=37))), 50)
    assert matches["position"].tolist() == 9 * list(range(50))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_near_ties_do_not_depend_on_blocks_or_other_queries(is_compiled):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal(256) + 1e-6 * rng.standard_normal((500, 256))
    queries = rng.standard_normal((20, 256))
    alone = search_blocks(queries[:1], split_blocks(vectors, block_size=33), 10)
    batched = search_blocks(queries, split_blocks(vectors, block_size=19), 10, use_compiled_kernel=is_compiled)
    np.testing.assert_array_equal(alone, batched[:10])


@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_row_without_direction_never_matches(value):
    matches = search_blocks(np.array([[1, 0]]), split_blocks([[value, value], [-1, 0]]), 2)
    assert matches[["position", "score"]].tolist() == [(1, -1)]


def test_score_does_not_exceed_one():
    vectors = np.random.default_rng(0).standard_normal((200, 64))
    assert search_blocks(vectors, split_blocks(vectors), 1)["score"].max() == 1


def test_memory_does_not_grow_with_rows_times_queries(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(cosine_search, "_MAX_TILE_BYTES", 1 << 20)
    rng = np.random.default_rng(0)
    queries, blocks = rng.standard_normal((2000, 4)), list(split_blocks(rng.standard_normal((20_000, 4))))
    tracemalloc.start()
    search_blocks(queries, blocks, 5)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6  # all scores take 160 MB
