import numpy as np
import pytest

from lexloom.methods import tsetlin
from lexloom.text.blocks import TokenBlock, Vocabulary
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import ParallelTokenInput
from lexloom.tsetlin.space import TsetlinSpace
from tests.lib.tsetlin.helpers import LABEL_WORDS, NOISE_WORDS, WORDS_BY_LABEL, generate_labeled_texts

WORDS = [*NOISE_WORDS, *LABEL_WORDS]


def train_autoencoder(dropped_word_count=0, warm_start_space=None):
    """Dropping the first words from the vocabulary changes the ids of all others."""
    texts, _ = generate_labeled_texts(600)
    token_ids = np.array([WORDS.index(word) for text in texts for word in text.split()], np.uint32)
    # The id of a dropped word wraps around, and is then out of vocabulary.
    block = TokenBlock(token_ids - dropped_word_count, np.arange(0, len(token_ids) + 1, 7))
    vocabulary = Vocabulary(WORDS[dropped_word_count:], np.bincount(token_ids)[dropped_word_count:])
    data = ParallelTokenInput(lambda: [block], vocabulary, Tokenizer(), warm_start_space=warm_start_space)
    return tsetlin.train(tsetlin.Settings(dim=40, margin=80, accumulation=2, examples=300), data)


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tsetlin")
    train_autoencoder().save(directory)
    return TsetlinSpace.open(directory)


@pytest.mark.parametrize("label", WORDS_BY_LABEL)
def test_nearest_neighbors_are_co_occurring_words(space, label):
    query, *expected = WORDS_BY_LABEL[label]
    assert {word for word, _ in space.neighbors(query, 4)} == set(expected)


@pytest.mark.parametrize("label", WORDS_BY_LABEL)
def test_top_rule_consists_of_co_occurring_words(space, label):
    words = WORDS_BY_LABEL[label]
    assert set(space.rules(words[0], 1)[0]["present"]) <= set(words)


def test_warm_start_preserves_model_when_word_ids_change(space):
    retrained = train_autoencoder(dropped_word_count=1, warm_start_space=space)
    assert np.corrcoef(retrained.weights.ravel(), space.weights[1:].ravel())[0, 1] > 0.9
    assert set(retrained.rules("cow", 1)[0]["present"]) <= set(WORDS_BY_LABEL["farm"])
