import numpy as np
import pytest

from lexloom.arrays import normalize_rows
from lexloom.errors import InputError, LexloomError
from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from tests.lib.spaces.helpers import (
    WORDS,
    convert_to_gensim,
    create_analogy_space,
    create_random_space,
    create_word_space,
)
from tests.support import load_news_documents, tokenize_reference


@pytest.fixture(scope="module")
def analogy_space():
    return create_analogy_space()


@pytest.fixture(scope="module")
def gensim_vectors(analogy_space):
    return convert_to_gensim(analogy_space)


@pytest.fixture
def tiny_space():
    return create_word_space(["a", "b", "zero"], [[1, 0], [-1, 0], [0, 0]])


def drop_scores(ranking):
    return [word for word, _ in ranking]


def assert_same_ranking(actual, expected):
    assert drop_scores(actual) == drop_scores(expected)
    np.testing.assert_allclose([score for _, score in actual], [score for _, score in expected], atol=1e-5)


def rank_by_full_sort(space, query_count, k):
    unit_vectors = normalize_rows(space.vectors)
    order = np.argsort(-(unit_vectors[:query_count] @ unit_vectors.T))
    return np.array(space.words)[order[:, :k]].tolist()


def test_neighbors_equal_gensim(analogy_space, gensim_vectors):
    assert_same_ranking(analogy_space.neighbors("Athens", k=7), gensim_vectors.most_similar("athens", topn=7))


@pytest.mark.parametrize(("rule", "gensim_method"), [("add", "most_similar"), ("mul", "most_similar_cosmul")])
def test_analogy_equals_gensim(analogy_space, gensim_vectors, rule, gensim_method):
    expected = getattr(gensim_vectors, gensim_method)(positive=["greece", "oslo"], negative=["athens"])
    assert_same_ranking(analogy_space.analogy("athens", "greece", "oslo", rule=rule), expected)


def test_embed_equals_gensim_mean_vector(analogy_space, gensim_vectors):
    expected = gensim_vectors.get_mean_vector(["oslo", "oslo", "tiger"], pre_normalize=False)
    np.testing.assert_allclose(analogy_space.embed(["Oslo, OSLO, zzz tiger!"])[0], expected, atol=1e-6)


def test_nearest_equals_full_sort():
    space = create_random_space()
    assert list(map(drop_scores, space.nearest(space.vectors[:50], 4))) == rank_by_full_sort(space, 50, 4)


def test_batched_neighbors_equal_full_sort_without_the_query():
    space = create_random_space()
    expected = [words[1:] for words in rank_by_full_sort(space, 50, 4)]
    assert list(map(drop_scores, space.neighbors_of(WORDS[:50], 3))) == expected


def test_empty_word_list_has_no_neighbors(tiny_space):
    assert tiny_space.neighbors_of([]) == []


def test_k_above_vocabulary_size_returns_all_other_words(tiny_space):
    assert tiny_space.neighbors("a", k=50) == [("zero", 0), ("b", -1)]


def test_neighbors_rejects_k_below_one(tiny_space):
    with pytest.raises(InputError, match="k must be"):
        tiny_space.neighbors("a", k=0)


def test_neighbors_rejects_out_of_vocabulary_word(tiny_space):
    with pytest.raises(InputError, match="'c' is not among the 3 words"):
        tiny_space.neighbors("c")


def test_misspelled_word_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'bank'"):
        create_word_space(["bank"], [[1, 1]]).row("bnak")


def test_nearest_rejects_wrong_shape():
    with pytest.raises(InputError, match="12 numbers"):
        create_random_space().nearest([1, 2])


def test_embed_returns_no_rows_for_no_texts(tiny_space):
    assert tiny_space.embed([]).shape == (0, 2)


def test_embed_returns_zeros_without_in_vocabulary_tokens(tiny_space):
    assert tiny_space.embed(["", "unknown"]).tolist() == [[0, 0], [0, 0]]


def test_embed_rejects_a_single_string(tiny_space):
    with pytest.raises(TypeError, match="list of texts"):
        tiny_space.embed("a b")


def test_compiled_batch_embedding_equals_single_text_embedding(monkeypatch):
    texts = ["", *load_news_documents()[:40], "qqq"]
    words = list(dict.fromkeys(tokenize_reference(" ".join(texts[:9]))))
    space = create_word_space(words, np.random.default_rng(0).standard_normal((len(words), 4), np.float32))
    expected = np.concatenate([space.embed([text]) for text in texts])
    monkeypatch.setattr("lexloom.text.tokenized_texts._COMPILED_LOAD_THRESHOLD_CHARACTERS", 0)
    np.testing.assert_array_equal(space.embed(texts), expected)


def test_open_restores_the_tokenizer(tmp_path):
    WordSpace(["Paris", "é"], np.eye(2, dtype=np.float32), np.array([2, 1]), Tokenizer(lowercase=False)).save(tmp_path)
    assert WordSpace.open(tmp_path).embed(["paris", "Paris", "e\u0301"]).tolist() == [[0, 0], [1, 0], [0, 1]]


def test_save_writes_nothing_for_non_finite_vectors(tmp_path):
    with pytest.raises(LexloomError, match="not finite"):
        create_word_space(["a"], [[np.nan]]).save(tmp_path)
    assert not list(tmp_path.iterdir())
