"""The model libraries take seconds to import, so tests import them on first use and not during collection."""

import json
import random

import numpy as np

from tests.support import load_news_documents

DOCUMENTS = load_news_documents()
SHORT_TEXTS = [" ".join(text.split()[:length]) for text, length in zip(DOCUMENTS, (3, 30, 12, 28, 29), strict=False)]
LONG_TEXT = " ".join(DOCUMENTS[:3])

_TEXT_FRAGMENTS = (
    *[" "] * 12,
    *(
        "a",
        "A",
        "the",
        "The",
        "s",
        "ll",
        "7",
        "2024",
        "a-7",
        "A-7",
        "á-7",
        "a the",
        "[SEP]",
        "</s>",
        "<mask>",
        "<|endoftext|>",
    ),
    *("  ", "\n", "\n\n", "\r\n", "\t", "\x00", "\x1f", "\x7f", "\x85", "\xa0", "\u2003", "\u200b", "\u200d", "\u3000"),
    *".,'-<(_▁¨\ufffd\u0301\u0338\u0600\u0d4eéİΣﬁ你。🙂",
    *("Привет", "مرحبا", "नमस्ते", "น้ำ", "Việt", "한"),
)


def generate_texts(count, seed=0):
    """Return random texts that are dense in whitespace, punctuation, marks, control characters and added tokens."""
    generator = random.Random(seed)
    return ["".join(generator.choices(_TEXT_FRAGMENTS, k=generator.randrange(25))) for _ in range(count)]


def load_space(method, model, **settings):
    return method.train(method.Settings(model=str(model), **settings))


def load_sentence_model(model):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(model))


def assert_equals_library(space, directory, texts):
    library = load_sentence_model(directory)
    np.testing.assert_allclose(space.embed(texts), library.encode_document(texts), atol=1e-5)
    np.testing.assert_allclose(space.embed_queries(texts), library.encode_query(texts), atol=1e-5)


def update_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def save_and_read_metadata(space, directory):
    space.save(directory)
    return json.loads((directory / "space.json").read_text())
