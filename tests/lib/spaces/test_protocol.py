"""Behaviour that every kind of space shares, on the stored versions of format 1."""

from pathlib import Path

import numpy as np
import pytest

from lexloom.methods import get_method, list_method_names
from tests.fixtures.answers import SAMPLE_TEXTS
from tests.lib.spaces.helpers import force_compiled_kernels

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "format-1"
TORCH_METHODS = {"transformer", "sentence-transformer"}  # importing torch takes seconds
METHODS = [
    pytest.param(method, marks=[pytest.mark.slow] if method in TORCH_METHODS else [])
    for method in list_method_names()
    if (FIXTURE_DIRECTORY / method).exists()
]


@pytest.fixture(scope="module", params=METHODS)
def space(request):
    return get_method(request.param).open_space(FIXTURE_DIRECTORY / request.param)


def test_embed_queries_equals_embed(space):
    np.testing.assert_array_equal(space.embed_queries(SAMPLE_TEXTS), space.embed(SAMPLE_TEXTS))


def test_lone_surrogate_is_read_as_the_replacement_character(space, monkeypatch):
    force_compiled_kernels(monkeypatch)  # they encode texts as UTF-8
    text, expected = "the cat \ud83d sees", "the cat \ufffd sees"
    np.testing.assert_array_equal(space.embed([text]), space.embed([expected]))
    np.testing.assert_array_equal(next(space.encode([text])).cloud, next(space.encode([expected])).cloud)
    assert space.trace(text).tokens == space.trace(expected).tokens
