import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score
from threadpoolctl import threadpool_limits

from lexloom.errors import InputError
from lexloom.methods.topics import open_space
from tests.lib.topics.helpers import generate_themed_documents, train_topic_space

VARIANTS = [
    *({"algorithm": name} for name in ("lapplsi", "plsi", "lsi", "lda", "k-means")),
    {"representation": "first-order"},
    {"representation": "second-order"},
    {"representation": "second-order", "algorithm": "lsi"},
]


@pytest.fixture(scope="module", params=VARIANTS, ids=lambda settings: "-".join(settings.values()))
def space(request):
    return train_topic_space(**request.param)


@pytest.fixture(scope="module")
def reopened_space(space, tmp_path_factory):
    directory = tmp_path_factory.mktemp("topics")
    space.save(directory)
    return open_space(directory)


@pytest.fixture(scope="module")
def embeddings(reopened_space):
    return reopened_space.embed(generate_themed_documents(50)[0])


@pytest.fixture(scope="module")
def sentence_documents():
    return ["", "Too short.", *generate_themed_documents()[0]]


@pytest.fixture(scope="module")
def sentence_space(sentence_documents):
    return train_topic_space(sentence_documents, unit="sentence", min_words=4, max_words=6, texts=200)


def test_mixtures_recover_themes(reopened_space):
    _, themes = generate_themed_documents()
    assert normalized_mutual_info_score(themes, reopened_space.mixtures.argmax(axis=1)) > 0.7


def test_embeddings_recover_themes(embeddings):
    _, themes = generate_themed_documents(50)
    assert normalized_mutual_info_score(themes, embeddings.argmax(axis=1)) > 0.7


def test_embeddings_are_probability_distributions(embeddings):
    np.testing.assert_allclose(embeddings.sum(axis=1), 1, atol=1e-5)
    assert embeddings.min() >= 0


def test_embed_returns_zeros_for_text_without_terms(reopened_space):
    assert not reopened_space.embed(["", "the qqq"]).any()


def test_round_trip_preserves_embeddings_and_description(space, reopened_space, embeddings):
    documents, _ = generate_themed_documents(50)
    np.testing.assert_allclose(embeddings[:3], space.embed(documents[:3]), atol=1e-5)
    assert reopened_space.describe() == space.describe()


def test_source_returns_span_of_each_sentence(sentence_space, sentence_documents):
    for row in range(len(sentence_space.mixtures)):
        document_id, start, stop = sentence_space.source(row)
        assert sentence_documents[int(document_id)][start:stop] == sentence_space.sentences[row]


def test_sentence_sample_respects_count_and_length_limits(sentence_space):
    assert 190 < len(sentence_space.mixtures) <= 200
    for row in range(len(sentence_space.mixtures)):
        assert 4 <= len(sentence_space.sentences[row].split()) <= 6


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        (["one text"], "only 1 of the 1"),
        (["the", "of", "and"], "Fewer than two terms"),
        (["red fox", "red fox", "it"], "only 2 texts"),
    ],
)
def test_training_rejects_too_small_corpus(documents, message):
    with pytest.raises(InputError, match=message):
        train_topic_space(documents)


def test_identical_documents_give_finite_embeddings():
    assert np.isfinite(train_topic_space(["red fox runs"] * 20).embed(["fox"])).all()


def test_mixtures_are_independent_of_thread_count(monkeypatch):
    results = []
    for thread_count in 1, 2:
        monkeypatch.setenv("OMP_NUM_THREADS", str(thread_count))
        with threadpool_limits(thread_count):
            results.append(train_topic_space(unit="sentence", representation="second-order").mixtures)
    assert np.array_equal(*results)
