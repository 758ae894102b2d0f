"""Text vectors of word spaces."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.stats import ortho_group

from lexloom.alignment import PROCRUSTES_ALIGNER
from lexloom.arrays import normalize_rows
from lexloom.directions import direction, without_direction
from lexloom.spaces.words import WordSpace
from lexloom.text.packed_texts import PackedTexts
from lexloom.text.tokenizer import Tokenizer
from tests.lib.pretrained.helpers import generate_texts
from tests.lib.spaces.helpers import assert_text_vectors, create_word_space, force_compiled_kernels
from tests.support import load_news_documents, tokenize_reference

DOCUMENTS = load_news_documents()
DIM = 50


@cache
def create_news_space():
    """Its vectors share a large component, as trained ones do."""
    words, frequencies = zip(*Counter(tokenize_reference(" ".join(DOCUMENTS))).most_common(4000), strict=True)
    vectors = np.random.default_rng(0).standard_normal((len(words), DIM)) * np.linspace(0.3, 2, DIM) + 1
    space = WordSpace(list(words), vectors.astype(np.float32), np.array(frequencies), Tokenizer())
    return space.with_pooling("weighted")


def test_vectors_equal_the_documented_formula():
    space = create_news_space()
    texts = [" ".join(word for word in tokenize_reference(text) if word in space) for text in DOCUMENTS[:20]]
    assert_text_vectors(space.embed(texts), space, texts)


def test_what_all_texts_share_is_removed():
    space = create_news_space()
    weighted, mean = (normalize_rows(item.embed(DOCUMENTS)) for item in (space, space.with_pooling("mean")))
    assert (mean @ mean.T).mean() > 0.9
    assert (weighted @ weighted.T).mean() < 0.1


def test_misspelt_word_is_nearest_to_the_right_word():
    space = create_news_space()
    nearest = space.nearest(space.embed(["goverment", "Austarlia", "palestiniann"]), 1)
    assert [neighbors[0][0] for neighbors in nearest] == ["government", "australia", "palestinian"]


def test_unseen_words_with_the_same_affixes_differ():
    vectors = create_news_space().embed([f"hospit{letter * 3}ations" for letter in "bcdfgjkqvxz"])
    cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    assert cosines.mean() > 0.1
    assert cosines.max() < 0.8


def test_unseen_word_without_a_match_still_identifies_its_text():
    space, texts = create_news_space(), [f"{name} said that it was" for name in ("zqxjk", "qjzvx", "xkqzj")]
    assert (space.embed(["zqxjk", "qjzvx", "xkqzj"]) @ space.embed(texts).T).argmax(axis=1).tolist() == [0, 1, 2]


def test_number_is_not_corrected_as_a_typo():
    space = create_word_space(["1979", "abcd"], np.eye(2, 300)).with_pooling("weighted")
    number, word = np.vecdot(space.embed(["1879", "abxd"]), space.embed(["1979", "abcd"]))
    assert abs(number) < 0.2 < 0.6 < word


@pytest.mark.parametrize("text", ["", "...", "Привет всем читателям", "東京は晴れです", "🙂"])
def test_text_in_an_unknown_script_is_empty(text):
    assert not create_news_space().embed([text]).any()


@pytest.mark.parametrize("pooling", ["weighted", "mean"])
@pytest.mark.parametrize(
    "settings", [{}, {"rules": 1}, {"lowercase": False}, {"language": "turkish"}, {"terms": ("prime minister",)}]
)
def test_compiled_kernels_give_the_same_bits(monkeypatch, pooling, settings):
    space = replace(create_news_space(), tokenizer=Tokenizer(**settings)).with_pooling(pooling)
    texts = [*DOCUMENTS[:20], *generate_texts(200), "IT IS ITS Internationally internationallyy", "", "the \ud83d"]
    expected = np.concatenate([space.embed([text]) for text in texts])
    force_compiled_kernels(monkeypatch)
    monkeypatch.setattr("lexloom.spaces.token_table._BATCH_CHARACTERS", 5000)
    np.testing.assert_array_equal(space.embed(texts), expected)
    np.testing.assert_array_equal(space.embed(PackedTexts.from_texts(texts[:-1])), expected[:-1])


@pytest.mark.parametrize("is_compiled", [False, True])
def test_sum_of_a_long_text_does_not_overflow(monkeypatch, is_compiled):
    force_compiled_kernels(monkeypatch, is_compiled)
    space = create_word_space(["abcd", "b"], [[1, 0], [0, 1]]).with_pooling("weighted")
    np.testing.assert_allclose(space.embed(["abcd abcde " * 70_000]), space.embed(["abcd abcde"]), atol=1e-6)


def test_saved_space_gives_the_same_vectors(tmp_path):
    (space := create_news_space()).save(tmp_path)
    np.testing.assert_array_equal(WordSpace.open(tmp_path).embed(DOCUMENTS[:9]), space.embed(DOCUMENTS[:9]))


@pytest.mark.parametrize("word_count", [1, 3])
def test_tiny_vocabulary_keeps_its_directions(word_count):
    vectors = np.array([[1, 0], [0.9, 0.2], [0, 1]])[:word_count]
    space = create_word_space("abc"[:word_count], vectors).with_pooling("weighted")
    assert np.vecdot(space.embed(space.words), normalize_rows(vectors)).min() > 0.98


@pytest.mark.parametrize(("words", "is_ranked"), [(["the", "of", "zebra"], True), (["ant", "bee", "cow"], False)])
def test_order_of_words_replaces_unknown_frequencies_unless_it_is_alphabetical(words, is_ranked):
    space = create_word_space(words, np.eye(3), frequency=0).with_pooling("weighted")
    first, _, last = space.embed([" ".join(words)])[0]
    assert (last > 1.5 * first) == is_ranked


def test_removed_direction_leaves_the_text_vectors():
    unit_direction = direction(space := create_news_space(), "she", "he")
    texts = [" ".join(space.words[100:120]), "she"]
    assert np.abs(without_direction(space, unit_direction).embed(texts) @ unit_direction).max() < 1e-3


def test_alignment_restores_text_vectors():
    reference = create_news_space()
    rotated = reference.with_vectors(reference.vectors @ ortho_group.rvs(DIM, random_state=0).astype(np.float32))
    aligned = PROCRUSTES_ALIGNER.align(rotated, reference)
    np.testing.assert_allclose(aligned.embed(DOCUMENTS[:20]), reference.embed(DOCUMENTS[:20]), atol=1e-3)


def test_mismatch_detects_changed_weights_of_unchanged_words():
    reference = create_news_space()
    reweighted = replace(reference, frequencies=reference.frequencies[::-1]).with_pooling("weighted")
    mismatch = PROCRUSTES_ALIGNER.measure_mismatch(PROCRUSTES_ALIGNER.build_anchor(reference), reweighted)
    assert mismatch["error"] < 1e-6
    assert mismatch["text_error"] > 0.25


def test_spaces_with_different_pooling_cannot_be_aligned():
    assert PROCRUSTES_ALIGNER.align(create_news_space(), create_news_space().with_pooling("mean")) is None
