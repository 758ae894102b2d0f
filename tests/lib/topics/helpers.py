"""Synthetic documents with known themes, and small topic models."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array, random_array
from sklearn.preprocessing import normalize

from lexloom.methods import topics
from lexloom.poems.templates import Template
from lexloom.training_inputs import DocumentInput


@cache
def generate_themed_documents(documents_per_theme=40):
    """Return documents of three themes, and the theme index of each."""
    themes = Template.read().themes[:3]
    documents = [text for theme in themes for text in Template([theme]).documents(documents_per_theme)]
    return documents, np.arange(3).repeat(documents_per_theme)


def train_topic_space(documents=None, warm_start_space=None, **overrides):
    data = DocumentInput(documents or generate_themed_documents()[0], warm_start_space=warm_start_space)
    return topics.train(topics.Settings(**{"dim": 3} | overrides), data)


def generate_sparse_features():
    """Return L2-normalized rows for 300 texts and 80 terms."""
    return csr_array(normalize(random_array((300, 80), density=0.08, dtype=np.float32, rng=0).tocsr()))
