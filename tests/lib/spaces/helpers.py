"""Synthetic word spaces."""

from itertools import chain

import numpy as np
from scipy.linalg import fractional_matrix_power

from lexloom.arrays import normalize_rows
from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.evaluation import datasets
from tests.support import tokenize_reference

WORDS = [f"w{index}" for index in range(700)]
DIM = 12


def create_word_space(words, vectors, frequency=1):
    return WordSpace(list(words), np.asarray(vectors, np.float32), np.full(len(words), frequency), Tokenizer())


def create_random_space():
    """Return a space of `WORDS`, all of which count as frequent."""
    return create_word_space(WORDS, np.random.default_rng(0).standard_normal((len(WORDS), DIM)), frequency=50)


def create_analogy_space():
    """Return a space that covers most of the standard sets, and in which some analogies hold."""
    rng = np.random.default_rng(0)
    relation = rng.standard_normal(20)
    vector_by_word = {}
    for a, b, _, _ in list(chain(*datasets.load_google_analogies().values()))[::3]:
        a_vector = vector_by_word.setdefault(a.lower(), rng.standard_normal(20))
        vector_by_word.setdefault(b.lower(), a_vector + relation)
    for a, b, _ in datasets.load_word_pairs()["wordsim-353"][:300]:
        vector_by_word |= {word.lower(): rng.standard_normal(20) for word in (a, b)}
    noise = 0.5 * rng.standard_normal((len(vector_by_word), 20))
    return create_word_space(vector_by_word, np.array(list(vector_by_word.values())) + noise)


def convert_to_gensim(space):
    from gensim.models import KeyedVectors  # slow to import

    keyed_vectors = KeyedVectors(space.vectors.shape[1])
    keyed_vectors.add_vectors(space.words, space.vectors)
    return keyed_vectors


def force_compiled_kernels(monkeypatch, is_compiled=True):
    for module in "lexloom.spaces.token_table", "lexloom.text.tokenized_texts":
        monkeypatch.setattr(f"{module}.should_use_compiled_tokenizer", lambda character_count: is_compiled)


def assert_text_vectors(actual, space, texts):
    """Compare with the documented formula. A text with an unseen word only has to be a unit vector."""
    dim, probabilities = space.vectors.shape[1], space.frequencies / space.frequencies.sum()
    weights, shrinkage = np.log(1 + 0.01 / probabilities), (4 * dim / len(space.words)) ** 2
    vectors = normalize_rows(space.vectors.astype(float))
    vectors -= np.average(vectors, axis=0, weights=probabilities * weights) / (1 + shrinkage)
    moments = vectors.T @ (vectors * (probabilities * weights**2)[:, None])
    whitening = fractional_matrix_power(moments * dim / moments.trace() + (0.1 + shrinkage) * np.eye(dim), -0.5)
    rows = normalize_rows(vectors @ whitening) * weights[:, None]
    np.testing.assert_allclose(np.linalg.norm(actual, axis=1), 1, atol=1e-6)
    for vector, words in zip(actual, map(tokenize_reference, texts), strict=True):
        if all(word in space for word in words):
            np.testing.assert_allclose(vector, normalize_rows(sum(rows[space.row(word)] for word in words)), atol=5e-4)
