from dataclasses import replace

import numpy as np
import pytest

from lexloom.methods import word2vec
from lexloom.text.blocks import TokenBlock, Vocabulary
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import TokenInput

WORDS = [f"{topic}{number}" for topic in "abc" for number in range(10)]


@pytest.fixture(scope="module")
def long_document():
    """One document in which topics b and c occur only after gensim's limit of 10,000 words."""
    rng = np.random.default_rng(0)
    topics = np.concatenate([np.zeros(12_000, int), np.repeat(rng.integers(1, 3, 200), 50)])
    tokens = (topics * 10 + rng.integers(0, 10, len(topics))).astype(np.uint32)
    block = TokenBlock(tokens, np.array([0, len(tokens)]))
    return TokenInput(lambda: [block], Vocabulary(WORDS, np.bincount(tokens)), Tokenizer())


@pytest.fixture(scope="module")
def seed_1_vectors(long_document):
    return train_space(long_document, repeatable=True, seed=1).vectors


def train_space(data, **settings):
    return word2vec.train(word2vec.Settings(dim=16, subsample=0, **settings), data)


@pytest.mark.parametrize("algorithm", ["cbow", "skip-gram"])
def test_long_document_is_not_truncated(long_document, algorithm):
    space = train_space(long_document, algorithm=algorithm)
    assert space.words == WORDS
    for topic in "bc":
        assert {word[0] for word, _ in space.neighbors(f"{topic}0", 9)} == {topic}


def test_repeatable_training_is_deterministic(long_document, seed_1_vectors):
    np.testing.assert_array_equal(train_space(long_document, repeatable=True, seed=1).vectors, seed_1_vectors)


def test_different_seed_gives_different_vectors(long_document, seed_1_vectors):
    assert not np.allclose(train_space(long_document, repeatable=True, seed=2).vectors, seed_1_vectors)


def test_corpus_read_error_is_propagated(long_document):
    def raise_read_error():
        raise OSError("read failed")

    with pytest.raises(OSError, match="read failed"):
        train_space(replace(long_document, read_blocks=raise_read_error))
