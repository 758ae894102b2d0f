import shutil

import numpy as np
import pytest

from lexloom.methods import sentence_transformer, transformer
from lexloom.pretrained.prompts import find_known_prompts
from tests.lib.pretrained.helpers import SHORT_TEXTS, load_sentence_model, load_space, save_and_read_metadata


def test_unset_prompts_are_not_in_the_settings_dump():
    expected = {"method": "transformer", "model": "gpt2", "revision": None, "long_texts": "windows"}
    assert transformer.Settings(model="gpt2").model_dump() == expected


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("intfloat/e5-large-v2", "query: "),
        ("intfloat/multilingual-e5-base", "query: "),
        ("/models/intfloat_e5-small", "query: "),
        ("/cache/models--intfloat--e5-small-v2/snapshots/0123", "query: "),
        ("intfloat/multilingual-e5-large-instruct", "Instruc"),
        ("intfloat/e5-mistral-7b-instruct", ""),
        ("someone/e5-small-v2-finetuned", ""),
    ],
)
def test_known_prompts_match_by_model_name(model, expected):
    assert find_known_prompts(model).get("query", "")[:7] == expected


@pytest.mark.slow
def test_renamed_e5_copy_saves_its_known_prompts(tiny_models, tmp_path):
    directory = shutil.copytree(tiny_models / "sbert", tmp_path / "copy")
    (directory / "README.md").write_text("---\nlicense: mit\n---\n\n# E5-small-v2\n\n## Usage\n")
    metadata = save_and_read_metadata(load_space(sentence_transformer, directory), tmp_path)
    assert metadata["prompts"] == {"query": "query: ", "document": "passage: "}


@pytest.mark.slow
def test_real_e5_model_gets_its_prompts():
    name = "intfloat/e5-small-v2"
    space, library = load_space(sentence_transformer, name), load_sentence_model(name)
    np.testing.assert_allclose(space.embed(SHORT_TEXTS), library.encode(SHORT_TEXTS, prompt="passage: "), atol=1e-5)
    np.testing.assert_allclose(
        space.embed_queries(SHORT_TEXTS), library.encode(SHORT_TEXTS, prompt="query: "), atol=1e-5
    )
