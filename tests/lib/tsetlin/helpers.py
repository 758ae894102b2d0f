"""Synthetic labeled texts, and small classifiers."""

import random

import numpy as np

from lexloom.methods import tsetlin_classifier

WORDS_BY_LABEL = {
    "sea": ["wave", "boat", "salt", "tide", "gull"],
    "farm": ["cow", "barn", "hay", "goat", "plough"],
    "town": ["tram", "shop", "bank", "road", "mayor"],
}
LABEL_WORDS = [word for words in WORDS_BY_LABEL.values() for word in words]
NOISE_WORDS = [f"filler{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]


def generate_labeled_texts(count, seed=0):
    """Return texts and labels. A text has three words of its label and four noise words."""
    rng = random.Random(seed)
    labels = rng.choices(list(WORDS_BY_LABEL), k=count)
    documents = [rng.sample(WORDS_BY_LABEL[label], 3) + rng.sample(NOISE_WORDS, 4) for label in labels]
    return [" ".join(rng.sample(words, len(words))) for words in documents], labels


def train_classifier(dataset=None, spaces=None, **overrides):
    texts, labels = dataset or generate_labeled_texts(300)
    settings = tsetlin_classifier.Settings(**{"clauses": 40, "epochs": 10} | overrides)
    return tsetlin_classifier.train(settings, texts, labels, spaces=spaces)


def compute_accuracy(classifier, texts, labels):
    return np.mean(np.array(classifier.predict(texts)) == labels)


def unpack_bits(words):
    return np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little").astype(bool)
