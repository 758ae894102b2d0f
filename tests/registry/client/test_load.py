from pathlib import Path

import pytest

from lexloom.errors import InputError, LexloomError
from lexloom.spaces.words import WordSpace
from lexloom_registry import load, open_space, open_word_space, resolve

FIXTURES = Path(__file__).parents[2] / "fixtures" / "format-1"


def test_load_needs_no_stages(two_version_store):
    two_version_store.stages.remove_tree()
    assert load("news-words").words[0] == "first"


def test_load_rejects_corrupt_file(two_version_store):
    resolve("news-words/2").artifact["vectors.npy"].location.write(b"truncated")
    with pytest.raises(LexloomError, match=r"vectors\.npy does not match"):
        load("news-words/2")


def test_load_does_not_create_a_store(tmp_path):
    with pytest.raises(InputError, match="No Lexloom store"):
        load("news-words")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("open_function", [open_space, open_word_space])
def test_typed_open_function_returns_word_space(open_function):
    assert isinstance(open_function(resolve(FIXTURES / "svd")), WordSpace)


@pytest.mark.parametrize("kind", ["study", "embeddings"])
def test_open_space_rejects_other_kinds(kind):
    with pytest.raises(InputError, match=f"has kind '{kind}', expected an embedding space"):
        open_space(resolve(FIXTURES / kind))


@pytest.mark.parametrize("kind", ["study", "transformer"])
def test_open_word_space_rejects_other_kinds(kind):
    with pytest.raises(InputError, match=f"has kind '{kind}', which has no word vectors"):
        open_word_space(resolve(FIXTURES / kind))
