import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors
from safetensors import safe_open

from lexloom.arrays import normalize_rows
from lexloom.errors import InputError
from lexloom.methods import imported
from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import WordVectorsInput
from lexloom_registry import load
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.exports import export
from lexloom_registry.storage.store import Store
from tests.support import register_word_space, run_cli_json

WORDS = ["the", "café", "don't", "οδος", "日本", "1e5", "nan", *(f"w{number}" for number in range(200))]


@pytest.fixture(scope="module")
def space():
    vectors = np.random.default_rng(0).standard_normal((len(WORDS), 20), np.float32)
    return WordSpace(WORDS, vectors, np.ones(len(WORDS), int), Tokenizer())


@pytest.fixture(scope="module")
def store(space, empty_store, tmp_path_factory):
    """A read-only store with `space` as the model `words`, and a model `nodes` that has a label with a space."""
    path = shutil.copytree(empty_store, tmp_path_factory.mktemp("exports") / "store")
    registry = Registry(Store.from_uri(path))
    register_word_space(registry, "words", space, "words")
    register_word_space(registry, "nodes", WordSpace(["a", "new york"], np.eye(2), np.ones(2), Tokenizer()), "nodes")
    return path


def export_safetensors(store, bits):
    """Return the result of the export, and the open file."""
    return export("words", "a.safetensors", store, bits=bits), safe_open("a.safetensors", "numpy")


@pytest.mark.parametrize(
    ("file_name", "options"), [("a.txt", {}), ("a.BIN", {"binary": True}), ("a.glove", {"no_header": True})]
)
def test_gensim_reads_exact_vectors(space, store, file_name, options):
    export("words", file_name, store)
    keyed_vectors = KeyedVectors.load_word2vec_format(file_name, **options)
    assert keyed_vectors.index_to_key == WORDS
    np.testing.assert_array_equal(keyed_vectors.vectors, space.vectors)


@pytest.mark.parametrize("bits", ["float32", "int8", "binary"])
def test_parquet_and_safetensors_have_equal_labels_and_vectors(store, bits):
    export("words", "a.parquet", store, bits=bits)
    table = pq.read_table("a.parquet")
    _, tensors = export_safetensors(store, bits)
    assert table["word"].to_pylist() == WORDS
    assert json.loads(tensors.get_tensor("labels").tobytes()) == WORDS
    np.testing.assert_array_equal(tensors.get_tensor("vector"), table["vector"].to_pylist())


def test_safetensors_metadata_has_compatibility_id(store):
    _, tensors = export_safetensors(store, "float32")
    assert tensors.metadata()["compatibility"] == "one"


def test_float32_export_is_exact(space, store):
    _, tensors = export_safetensors(store, "float32")
    np.testing.assert_array_equal(tensors.get_tensor("vector"), space.vectors)


def test_scaled_int8_vectors_approximate_originals(space, store):
    export("words", "a.parquet", store, bits="int8")
    table = pq.read_table("a.parquet")
    dequantized = np.array(table["vector"].to_pylist()) * table["scale"].to_numpy()[:, None]
    np.testing.assert_allclose(dequantized, space.vectors, atol=0.02)


@pytest.mark.slow
def test_binary_vectors_match_sentence_transformers(space, store):
    from sentence_transformers.util import quantize_embeddings

    _, tensors = export_safetensors(store, "binary")
    np.testing.assert_array_equal(tensors.get_tensor("vector"), quantize_embeddings(space.vectors, "ubinary"))


@pytest.mark.parametrize(
    ("bits", "min_recall", "max_recall"), [("float32", 0.98, 1), ("int8", 0.98, 1), ("binary", 0.2, 0.6)]
)
def test_result_reports_neighbor_recall(store, bits, min_recall, max_recall):
    result, _ = export_safetensors(store, bits)
    assert min_recall < result["neighbors_kept"] <= max_recall


@pytest.mark.slow
def test_command_prints_result_of_export_function(store):
    result = run_cli_json("export", "words", "a.parquet", "--bits", "int8", "--store", store)
    assert result == export("words", "a.parquet", store, bits="int8")


@pytest.mark.slow
def test_tensorboard_serves_projector_export(space, store):
    from tensorboard.plugins import base_plugin
    from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
    from werkzeug.test import Client

    export("words", "board", store, format="projector")
    routes = ProjectorPlugin(base_plugin.TBContext(logdir=str(Path("board").resolve()))).get_plugin_apps()
    tensor, labels = (Client(routes[route]).get("/?run=.&name=words/1").data for route in ("/tensor", "/metadata"))
    np.testing.assert_array_equal(np.frombuffer(tensor, np.float32), space.vectors.ravel())
    assert labels.decode().splitlines() == WORDS


@pytest.mark.slow
def test_sentence_transformers_export_embeds_like_the_space(space, store):
    from sentence_transformers import SentenceTransformer

    export("words", "model", store, format="sentence-transformers")
    texts = ["The CAFE\u0301, don’t!", "ΟΔΟΣ 'w1' w2-w3 日本", "w5 unknown w5 the", "?"]
    actual = SentenceTransformer("model", device="cpu").encode(texts)
    expected = space.embed(texts)
    np.testing.assert_allclose(actual[:2], expected[:2], atol=1e-6)
    np.testing.assert_allclose(normalize_rows(actual), normalize_rows(expected), atol=1e-6)


def register_imported_space(registry, words):
    space = imported.train(
        imported.Settings(path="vectors.txt"), WordVectorsInput(words, np.eye(len(words), dtype=np.float32))
    )
    register_word_space(registry, "imported", space, "key")


@pytest.mark.slow
def test_sentence_transformers_export_lowercases_if_no_cased_word_is_a_token(registry):
    from sentence_transformers import SentenceTransformer

    register_imported_space(registry, ["<UNK>", "the", "snow"])
    export("imported", "model", format="sentence-transformers")
    vectors = SentenceTransformer("model", device="cpu").encode(["The Snow"])
    np.testing.assert_allclose(vectors, load("imported").embed(["the snow"]), atol=1e-6)


@pytest.mark.slow
def test_sentence_transformers_export_rejects_cased_words_with_lowercase_fallback(registry):
    register_imported_space(registry, ["Apple", "apple"])
    with pytest.raises(InputError, match="cased words such as 'Apple'"):
        export("imported", "model", format="sentence-transformers")


@pytest.mark.parametrize(
    ("reference", "path", "options", "message"),
    [
        ("nodes", "a.txt", {}, "cannot represent the label 'new york'"),
        ("words", "a.xyz", {}, "Cannot infer the format"),
        ("words", "a.txt", {"format": "glov"}, "Unknown format 'glov'"),
        ("words", "a.txt", {"bits": "int8"}, "does not support bits=int8"),
        ("words", "existing", {"format": "projector"}, "already exists and is a directory"),
    ],
)
def test_rejected_export_writes_nothing(store, reference, path, options, message):
    Path("existing").mkdir()
    Path("existing/notes").touch()
    with pytest.raises(InputError, match=message):
        export(reference, path, store, **options)
    assert set(Path().rglob("*")) == {Path("existing"), Path("existing/notes")}
