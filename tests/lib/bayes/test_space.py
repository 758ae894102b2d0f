import numpy as np
import pytest

from lexloom.errors import InputError

TEXT = "the prime minister said"


@pytest.mark.parametrize(("word", "position", "expected"), [("prime", 1, "minister"), ("laden", -1, "bin")])
def test_sense_with_position_returns_adjacent_word(space, word, position, expected):
    assert space.sense(word, position=position)[0][0] == expected


@pytest.mark.parametrize(("words", "position"), [([], None), (["qqq"], None), (["the"], 0), (["the"], 11)])
def test_sense_rejects_invalid_query(space, words, position):
    with pytest.raises(InputError):
        space.sense(*words, position=position)


def test_embed_returns_unit_vectors_and_zeros_for_out_of_vocabulary_texts(space):
    assert np.linalg.norm(space.embed(["qqq", "", TEXT]), axis=1) == pytest.approx([0, 0, 1])


def test_represent_accepts_empty_list(space):
    assert space.represent([]).shape == (0, 300 * 20 + 300)


def test_encode_returns_same_vector_as_embed(space):
    np.testing.assert_allclose(next(space.encode([TEXT])).vector, space.embed(["qqq", "", TEXT])[2], atol=1e-6)
