import subprocess
import sys
from pathlib import Path

import pytest

from lexloom.errors import InputError
from lexloom.methods import get_method, list_method_names, sentence_transformer
from lexloom.pretrained import subword_tokenizer
from lexloom.text.tokenizer import Tokenizer
from lexloom.token_counting import StoredTokenizer, find_tokenizer, load_token_counter
from tests.lib.pretrained.helpers import LONG_TEXT, generate_texts, load_space

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL_METHODS = "sentence-transformer", "transformer"
TEXTS = [LONG_TEXT, *generate_texts(50)]


def get_fixture_directory(method):
    return max(FIXTURES.glob(f"format-*/{method}"))


def list_files(directory):
    return [path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()]


def load_counter(directory):
    def read_file(name):
        assert name.endswith(".json")
        return (directory / name).read_bytes()

    return load_token_counter(find_tokenizer(directory.name, list_files(directory), read_file), read_file)


def count_with_library(tokenizer):
    return list(map(len, tokenizer(TEXTS, add_special_tokens=False, verbose=False)["input_ids"]))


@pytest.mark.parametrize("method", [name for name in list_method_names() if name not in MODEL_METHODS])
def test_word_counts_equal_those_of_the_space(method):
    directory = get_fixture_directory(method)
    tokenizer = get_method(method).open_space(directory).tokenizer
    assert load_counter(directory)(TEXTS).tolist() == [len(tokenizer.split(text)) for text in TEXTS]


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"rules": 1}, {"characters": True}, {"terms": ["c++", "new york"]}])
def test_compiled_word_counts_equal_those_of_split(settings, monkeypatch):
    monkeypatch.setattr("lexloom.token_counting.should_use_compiled_tokenizer", lambda character_count: True)
    texts = [*TEXTS, "", "it's c++ in new york, 北京", "kran\u00adken \ufb01n \u0301 a\u200cb \u0640"]
    tokenizer = Tokenizer(**settings)
    counts = load_token_counter(StoredTokenizer(tokenizer.cache_key_fields, word_tokenizer=tokenizer), None)(texts)
    assert counts.tolist() == [len(tokenizer.split(text)) for text in texts]


def test_word_spaces_with_equal_settings_have_equal_tokenizers():
    svd, topics = (
        find_tokenizer(directory.name, list_files(directory), lambda name, root=directory: (root / name).read_bytes())
        for directory in (FIXTURES / "format-1/svd", FIXTURES / "format-1/topics")
    )
    assert svd == topics and svd.file_name is None


@pytest.mark.slow
@pytest.mark.parametrize("min_cached_characters", [0, 10**9], ids=["cache", "library"])
@pytest.mark.parametrize("method", MODEL_METHODS)
def test_model_counts_equal_those_of_the_space(method, min_cached_characters, monkeypatch):
    monkeypatch.setattr(subword_tokenizer, "MIN_TOTAL_CHARACTERS", min_cached_characters)
    directory = get_fixture_directory(method)
    tokenizer = get_method(method).open_space(directory).route.tokenizer
    assert load_counter(directory)(TEXTS).tolist() == count_with_library(tokenizer)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("document_route", "mappings"),
    [("document", None), ("other", {("document", None): "other"})],
    ids=["name", "mapping"],
)
def test_router_counts_with_its_document_route(tiny_models, tmp_path, document_route, mappings):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    sources = {"query": get_fixture_directory("transformer") / "model", document_route: tiny_models / "bert"}
    encoders = {route: modules.Transformer(str(source)) for route, source in sources.items()}
    encoders[document_route].tokenizer.add_tokens(["a the"])  # a phrase that the query route counts as two
    encoders[document_route].auto_model.resize_token_embeddings(1001, mean_resizing=False)
    routes = {
        route: [encoder, modules.Pooling(encoder.config.hidden_size), modules.Dense(encoder.config.hidden_size, 4)]
        for route, encoder in encoders.items()
    }
    router = modules.Router(routes, default_route="query", route_mappings=mappings)
    SentenceTransformer(modules=[router]).save(str(tmp_path / "model"), create_model_card=False)
    space = load_space(sentence_transformer, tmp_path / "model")
    space.save(tmp_path / "space")
    assert load_counter(tmp_path / "space")(TEXTS).tolist() == count_with_library(space.route.tokenizer)


def test_model_without_tokenizer_json_is_rejected():
    with pytest.raises(InputError, match=r"transformer space, since it has no model/tokenizer\.json"):
        find_tokenizer("transformer", ["space.json", "model/vocab.txt"], lambda name: b"{}")


def test_counting_imports_no_model_library():
    script = """
import sys
from pathlib import Path
from lexloom.token_counting import find_tokenizer, load_token_counter

read_file = lambda name: Path(name).read_bytes()
tokenizer = find_tokenizer("transformer", ["space.json", "model/tokenizer.json"], read_file)
load_token_counter(tokenizer, read_file)(["the cat"])
print(*sys.modules)
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script], text=True, cwd=get_fixture_directory("transformer")
    )
    assert {"tokenizers", "torch", "transformers"} & set(output.split()) == {"tokenizers"}
