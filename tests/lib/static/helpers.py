import random
from collections import Counter
from functools import cache

import numpy as np

from lexloom.methods import static
from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import PassageInput
from tests.support import load_news_documents, tokenize_reference

DOCUMENTS = list(dict.fromkeys(load_news_documents()))
DIM = 48


def create_random_word_space(texts, seed=0):
    words, frequencies = zip(*Counter(tokenize_reference(" ".join(texts))).most_common(), strict=True)
    vectors = np.random.default_rng(seed).standard_normal((len(words), DIM), np.float32)
    return WordSpace(list(words), vectors, np.array(frequencies), Tokenizer())


def train_on_texts(texts, warm_start_space=None, word_seed=0, **settings):
    data = PassageInput(texts, create_random_word_space(texts, word_seed), warm_start_space)
    return static.train(static.Settings(dim=DIM, **settings), data)


@cache
def train_on_news():
    return train_on_texts(DOCUMENTS[:250])


def measure_recall(space, texts):
    """Return how often four random words of a text retrieve it first."""
    generator = random.Random(0)
    queries = [" ".join(generator.sample(text.split(), 4)) for text in texts * 4]
    best_indices = (space.embed_queries(queries) @ space.embed(texts).T).argmax(axis=1)
    return np.mean(best_indices == np.arange(len(queries)) % len(texts))
