"""Published static models, and the export of every form to sentence-transformers."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from lexloom.arrays import normalize_rows
from lexloom.errors import InputError
from lexloom.methods import sentence_transformer, static
from lexloom.spaces.token_table import quantize_table
from lexloom.static.export import build_sentence_transformer
from lexloom.static.space import SubwordTableSpace
from tests.lib.pretrained.helpers import assert_equals_library, generate_texts, load_space
from tests.lib.spaces.helpers import force_compiled_kernels
from tests.lib.static.helpers import DOCUMENTS, create_random_word_space, train_on_news

TOKENS = ["[UNK]", "cat", "dog", "fox", "query"]
TABLE = np.random.default_rng(0).standard_normal((len(TOKENS), 4), np.float32)
TEXTS = ["cat dog", "cat bird fox", "dog fox fox cat cat", "fox"]


def create_tokenizer():
    tokenizer = Tokenizer(models.WordLevel({token: index for index, token in enumerate(TOKENS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


def write_model2vec(tensors=None, **config):
    Path("model").mkdir()
    save_file(tensors or {"embeddings": TABLE}, "model/model.safetensors")
    create_tokenizer().save("model/tokenizer.json")
    Path("model/config.json").write_text(json.dumps({"model_type": "model2vec", **config}))


def write_sentence_model(*modules, max_length=None, **options):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    tokenizer = create_tokenizer()
    if max_length:
        tokenizer.enable_truncation(max_length)
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, TABLE), *modules], **options).save("model")


def load_model(model="model", **settings):
    return static.load(static.PublishedSettings(model=str(model), **settings))


@pytest.mark.parametrize("normalize", [False, True])
def test_model2vec_model_skips_the_unknown_token(normalize):
    write_model2vec(normalize=normalize)
    expected = np.stack([TABLE[[1, 3]].mean(axis=0), np.zeros(4)])
    actual = load_model().embed(["cat bird fox", "bird"])
    np.testing.assert_allclose(actual, normalize_rows(expected) if normalize else expected, atol=1e-6)


def test_model2vec_model_applies_its_mapping_and_weights():
    mapping, weights = np.array([0, 1, 1, 0, 0]), np.array([1, 2, 3, 4, 5], np.float32)
    write_model2vec({"embeddings": TABLE[:2].astype(np.float16), "mapping": mapping, "weights": weights})
    np.testing.assert_allclose(load_model().embed(["dog fox"]), [(3 * TABLE[1] + 4 * TABLE[0]) / 2], atol=2e-3)


@pytest.mark.parametrize(("long_texts", "rows"), [("windows", [1, 2, 3]), ("truncate", [1])])
def test_model2vec_model_is_truncated_only_on_request(long_texts, rows):
    write_model2vec(max_length=2)
    # Two tokens of the median length are six characters.
    np.testing.assert_allclose(load_model(long_texts=long_texts).embed(["cat dog fox"]), [TABLE[rows].mean(axis=0)])


@pytest.mark.slow
@pytest.mark.parametrize("normalize", [False, True])
def test_static_embedding_equals_its_library(normalize):
    from sentence_transformers.sentence_transformer.modules import Normalize

    write_sentence_model(*[Normalize()] * normalize, max_length=3, prompts={"query": "query ", "passage": "cat "})
    assert_equals_library(load_model(long_texts="truncate"), "model", TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize(("long_texts", "options"), [("windows", {"max_length": None}), ("truncate", {})])
def test_model_on_the_hub_equals_model2vec(monkeypatch, long_texts, options):
    from model2vec import StaticModel

    texts = [
        *DOCUMENTS[:20],
        " ".join(DOCUMENTS[:9]),
        "🙂 cat " * 200 + DOCUMENTS[0],
        "intérnationally " * 500 + DOCUMENTS[0],
        *generate_texts(200),
    ]
    space = load_model("minishlab/potion-base-8M", long_texts=long_texts)
    vectors = space.embed(texts)
    np.testing.assert_allclose(
        vectors, StaticModel.from_pretrained("minishlab/potion-base-8M").encode(texts, **options), atol=1e-5
    )

    force_compiled_kernels(monkeypatch)
    monkeypatch.setattr("lexloom.pretrained.subword_tokenizer.MIN_TOTAL_CHARACTERS", 0)
    np.testing.assert_array_equal(space.embed(texts), vectors)


@pytest.mark.slow
def test_model_with_a_further_module_is_rejected():
    from sentence_transformers.sentence_transformer.modules import Dense

    write_sentence_model(Dense(4, 2))
    with pytest.raises(InputError, match="its modules are StaticEmbedding, Dense"):
        load_model()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "message"), [("sbert", "name that space as `teacher`"), ("bert", "not a table")])
def test_transformer_is_rejected(tiny_models, name, message):
    with pytest.raises(InputError, match=message):
        load_model(tiny_models / name)


@pytest.mark.slow
def test_sentence_transformer_method_names_the_static_method():
    write_sentence_model()
    with pytest.raises(InputError, match="Use method: static"):
        load_space(sentence_transformer, "model")


@pytest.mark.parametrize("table", [TABLE[:3], TABLE * np.inf])
def test_incomplete_table_is_rejected(table):
    write_model2vec({"embeddings": table})
    with pytest.raises(InputError, match="a finite row for each token"):
        load_model()


def test_embedding_a_query_imports_neither_torch_nor_numba(tmp_path):
    write_model2vec()
    for name, space in ("published", load_model()), ("trained", train_on_news()):
        (tmp_path / name).mkdir()
        space.save(tmp_path / name)
    script = """
import pathlib, sys
from lexloom.methods import get_method
for name in "published", "trained":
    assert get_method("static").open_space(pathlib.Path(name)).embed_queries(["the goverment cat"]).any()
print(sorted({"torch", "numba", "scipy", "transformers"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["corpus", "student", "published", "word space"])
def test_export_gives_the_same_vectors_for_known_words(form):
    write_model2vec(normalize=True)
    published = load_model(prompts={"query": "query "})
    space, texts = {
        "corpus": (train_on_news(), DOCUMENTS[:20]),
        "student": (SubwordTableSpace(quantize_table(TABLE), published.subword_tokenizer, skipped_token_id=0), TEXTS),
        "published": (published, TEXTS),
        "word space": (create_random_word_space(DOCUMENTS[:20]).with_pooling("weighted"), DOCUMENTS[:20]),
    }[form]
    build_sentence_transformer(space).save("exported")
    assert_equals_library(space, "exported", texts)
