from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from lexloom.mpo.batches import MAX_BATCH_TOKENS, BatchPlan, count_batches, cut_documents, read_batches
from lexloom.text.blocks import TokenBlock

WORDS = [f"w{index}" for index in range(300)]
DOCUMENTS = [tuple(map(str, document)) for document in np.random.default_rng(0).choice(WORDS, (1000, 6))]


def create_block(documents):
    words, tokens = np.unique(documents, return_inverse=True)
    return words.tolist(), TokenBlock(tokens.ravel(), np.arange(len(documents) + 1) * len(documents[0]))


def read_texts(documents, words=WORDS, index=0, group_size=1, step_count=100, fraction=0.1, seed=0):
    """Return the chunks of each batch and the held-out ones, as tuples of words, from two blocks."""
    blocks = [create_block(part) for part in (documents[:333], documents[333:]) if part]
    worker = SimpleNamespace(index=index, group_size=group_size)
    batches = read_batches(blocks, words, BatchPlan(7, step_count, fraction, [seed]), worker)

    def decode(block):
        return list(map(tuple, np.array([*words, "?"])[block.tokens].reshape(-1, 6).tolist()))

    return list(map(decode, batches.training)), decode(batches.held_out)


def test_documents_are_cut_at_multiples_of_chunk_length():
    block = TokenBlock(np.zeros(701, np.uint32), np.array([0, 0, 700, 701, 701]))
    assert cut_documents(block).offsets.tolist() == [0, 256, 512, 700, 701]


def test_each_chunk_is_in_one_batch_or_held_out():
    training, held_out = read_texts(DOCUMENTS)
    assert Counter(sum(training, held_out)) == Counter(DOCUMENTS)
    assert len(held_out) == pytest.approx(100, abs=30)
    assert np.ptp(list(map(len, training))) <= 1


def test_workers_share_the_same_batches_evenly():
    expected_training, expected_held_out = read_texts(DOCUMENTS)
    shares = [[*training, held_out] for training, held_out in (read_texts(DOCUMENTS, WORDS, i, 3) for i in range(3))]
    for expected, parts in zip([*expected_training, expected_held_out], zip(*shares, strict=True), strict=True):
        assert Counter(chunk for part in parts for chunk in part) == Counter(expected)
        assert np.ptp(list(map(len, parts))) <= 1


def test_chunks_held_out_later_were_never_trained_on():
    first_training, first_held_out = read_texts(DOCUMENTS[:800], WORDS)
    _, held_out = read_texts(DOCUMENTS[::-1], WORDS[::-1], fraction=0.08, seed=1)
    assert set(held_out) & set(first_held_out)
    assert not set(held_out) & {chunk for batch in first_training for chunk in batch}


def test_held_out_chunks_do_not_depend_on_vocabulary():
    _, expected = read_texts(DOCUMENTS)
    _, actual = read_texts(DOCUMENTS, WORDS[:100])
    assert actual == [tuple(word if word in WORDS[:100] else "?" for word in chunk) for chunk in expected]


def test_only_batches_of_planned_steps_are_kept():
    assert read_texts(DOCUMENTS, step_count=2)[0] == read_texts(DOCUMENTS)[0][:2]


def test_corpus_is_trained_on_if_every_chunk_would_be_held_out():
    assert read_texts(DOCUMENTS[:2], fraction=1) == ([DOCUMENTS[:2]], [])


@pytest.mark.parametrize(
    ("token_count", "expected"), [(10, 1), (100_000, 3), (10**7, 32), (500 * MAX_BATCH_TOKENS, 500)]
)
def test_batch_count(token_count, expected):
    assert count_batches(token_count) == expected
