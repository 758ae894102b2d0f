import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from lexloom.errors import InputError
from lexloom.methods import sentence_transformer, transformer
from tests.lib.pretrained.helpers import SHORT_TEXTS, load_space

pytestmark = pytest.mark.slow

with_both_methods = pytest.mark.parametrize(
    ("method", "name"), [(transformer, "bert"), (sentence_transformer, "sbert")]
)


@pytest.fixture
def weights_path(tiny_models, tmp_path, name):
    """The weights in a copy of the model."""
    return shutil.copytree(tiny_models / name, tmp_path / "model") / "model.safetensors"


def test_model_without_tokenizer_is_rejected(tiny_models, tmp_path):
    shutil.copytree(tiny_models / "bert", tmp_path / "model", ignore=shutil.ignore_patterns("token*"))
    with pytest.raises(InputError, match="tokenizer"):
        load_space(transformer, tmp_path / "model")


@with_both_methods
def test_unused_weights_may_be_missing(tiny_models, weights_path, method, name):
    save_file({key: value for key, value in load_file(weights_path).items() if "pooler" not in key}, weights_path)
    expected = load_space(method, tiny_models / name).embed(SHORT_TEXTS)
    np.testing.assert_array_equal(load_space(method, weights_path.parent).embed(SHORT_TEXTS), expected)


@with_both_methods
def test_missing_weights_are_rejected(weights_path, method):
    save_file({f"wrapper.{key}": value for key, value in load_file(weights_path).items()}, weights_path)
    with pytest.raises(InputError, match="lack some of the model's weights"):
        load_space(method, weights_path.parent)


@with_both_methods
def test_corrupt_weights_are_rejected(weights_path, method):
    weights_path.write_bytes(b"bad")
    with pytest.raises(InputError, match="Cannot load"):
        load_space(method, weights_path.parent)
