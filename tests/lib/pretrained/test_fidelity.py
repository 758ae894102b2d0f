"""Pretrained spaces reproduce their library's vectors, or the model is rejected."""

import shutil
from dataclasses import astuple

import numpy as np
import pytest
import torch

from lexloom.errors import InputError
from lexloom.methods import sentence_transformer, transformer
from lexloom.pretrained import input_tokenizer
from lexloom.pretrained.cached_tokenizer import CachedTokenizer
from lexloom.pretrained.hugging_face import SentenceTransformerSpace
from tests.lib.pretrained.helpers import (
    DOCUMENTS,
    LONG_TEXT,
    SHORT_TEXTS,
    assert_equals_library,
    generate_texts,
    load_sentence_model,
    load_space,
    save_and_read_metadata,
    update_json,
)

pytestmark = pytest.mark.slow

PROMPTS = {"query": "who said ", "document": "the new "}
CHAT_TEMPLATE = "{% for message in messages %}[CLS] after {{ message['content'] }} [SEP] {% endfor %}they said"


@pytest.fixture(scope="module")
def build_model(tiny_models, tmp_path_factory):
    """Return a function that saves a tiny sentence-transformers model of a kind, and returns its directory."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    root = tmp_path_factory.mktemp("kinds")

    def build_encoder(name="bert", pooling="mean", include_prompt=True, **options):
        module = modules.Transformer(str(tiny_models / name), **options)
        return [module, modules.Pooling(32, pooling, include_prompt=include_prompt)]

    def build_chat_encoder(**options):
        return build_encoder("gpt2", "lasttoken", processor_kwargs={"chat_template": CHAT_TEMPLATE}, **options)

    def build_router():
        routes = {"short": build_encoder("gpt2"), "long": build_encoder()}
        return [modules.Router(routes, route_mappings={("query", None): "short", ("document", None): "long"})]

    def build_head_router(**options):
        heads = [modules.Dense(32, 8)], [modules.Dense(32, 8)]
        return [*build_encoder(), modules.Router.for_query_document(*heads, **options)]

    builders = {  # kind: a function that returns the modules, and the model's options
        "named-prompts": (build_encoder, {"prompts": PROMPTS}),
        "query-prompt": (build_encoder, {"prompts": {"query": "who said "}}),
        "unpooled-prompts": (lambda: build_encoder(include_prompt=False), {"prompts": PROMPTS}),
        "default-prompt": (build_encoder, {"prompts": {"other": "the new "}, "default_prompt_name": "other"}),
        "router": (build_router, {}),
        "head-router": (build_head_router, {}),
        "no-default-route": (lambda: build_head_router(default_route=None, allow_empty_key=False), {}),
        "chat-template": (build_chat_encoder, {"prompts": PROMPTS}),
        "chat-max-length": (lambda: build_chat_encoder(processing_kwargs={"chat_template": {"max_length": 48}}), {}),
        "no-special-tokens": (lambda: build_encoder(processing_kwargs={"text": {"add_special_tokens": False}}), {}),
        "max-length": (lambda: build_encoder(processing_kwargs={"common": {"max_length": 48}}), {}),
        "query-length": (lambda: build_encoder(query_length=48), {}),
        "left-truncation": (lambda: build_encoder(processor_kwargs={"truncation_side": "left"}), {}),
        "query-expansion": (
            lambda: build_encoder(query_expansion={"strategy": "fixed", "length": 32, "attend": True}),
            {},
        ),
    }

    def build_and_save(kind):
        if not (root / kind).exists():
            torch.manual_seed(0)
            build_modules, options = builders[kind]
            SentenceTransformer(modules=build_modules(), **options).save(str(root / kind), create_model_card=False)
        return root / kind

    return build_and_save


@pytest.mark.parametrize(
    "kind",
    [
        "named-prompts",
        "unpooled-prompts",
        "default-prompt",
        "router",
        "head-router",
        "no-default-route",
        "chat-template",
        "no-special-tokens",
    ],
)
def test_short_texts_equal_the_library(build_model, kind):
    assert_equals_library(load_space(sentence_transformer, build_model(kind)), build_model(kind), SHORT_TEXTS)


@pytest.mark.parametrize(
    "kind", ["named-prompts", "chat-template", "chat-max-length", "max-length", "query-length", "left-truncation"]
)
def test_truncated_texts_equal_the_library_after_reopening(build_model, tmp_path, kind):
    load_space(sentence_transformer, build_model(kind), long_texts="truncate").save(tmp_path)
    assert_equals_library(sentence_transformer.open_space(tmp_path), build_model(kind), [LONG_TEXT, *SHORT_TEXTS])


@pytest.mark.parametrize("kind", ["named-prompts", "chat-template"])
def test_every_window_has_the_prompt_and_template(build_model, kind):
    # All windows of a repeated word are equal, so their mean is the vector of one full window.
    assert_equals_library(load_space(sentence_transformer, build_model(kind)), build_model(kind), ["the " * 500])


@pytest.mark.parametrize(
    ("kind", "long_texts", "uses_cache"),
    [
        ("named-prompts", "windows", True),
        ("left-truncation", "truncate", True),
        ("max-length", "truncate", True),
        ("chat-template", "windows", False),
        ("no-special-tokens", "windows", False),
    ],
)
def test_large_input_uses_the_cache_only_where_it_is_exact(build_model, monkeypatch, kind, long_texts, uses_cache):
    space = load_space(sentence_transformer, build_model(kind), long_texts=long_texts)
    texts = [*generate_texts(100), LONG_TEXT]
    expected = space.route.split(texts)
    text_counts, tokenize = [], CachedTokenizer.tokenize

    def record_and_tokenize(tokenizer, texts, prompt):
        text_counts.append(len(texts))
        return tokenize(tokenizer, texts, prompt)

    monkeypatch.setattr(CachedTokenizer, "tokenize", record_and_tokenize)
    monkeypatch.setattr(input_tokenizer, "MIN_TOTAL_CHARACTERS", 0)
    np.testing.assert_equal(astuple(space.route.split(texts)), astuple(expected))
    assert (len(texts) in text_counts) == uses_cache


def test_trace_has_each_text_token_and_no_template_token(build_model):
    space = load_space(sentence_transformer, build_model("chat-template"))
    assert space.trace(LONG_TEXT).tokens == load_sentence_model(build_model("chat-template")).tokenizer.tokenize(
        LONG_TEXT
    )


def test_reduced_precision_uses_the_query_route(build_model, monkeypatch):
    monkeypatch.setattr(
        "lexloom.pretrained.sliding_window_space.get_reduced_precision_dtype", lambda device: torch.bfloat16
    )
    space = load_space(sentence_transformer, build_model("router"))
    np.testing.assert_allclose(
        space.embed_queries(DOCUMENTS[:30], "auto"),
        space.embed_queries(DOCUMENTS[:30]),
        atol=0.05,
    )


def test_prompts_setting_overrides_only_the_specified_prompt(build_model):
    space = load_space(sentence_transformer, build_model("named-prompts"), prompts={"document": ""})
    assert_equals_library(space, build_model("query-prompt"), SHORT_TEXTS)


def test_transformer_prepends_prompts(tiny_models):
    space, unprompted_space = (
        load_space(transformer, tiny_models / "bert", prompts=prompts) for prompts in (PROMPTS, None)
    )
    for embed, prompt in (space.embed, PROMPTS["document"]), (space.embed_queries, PROMPTS["query"]):
        np.testing.assert_allclose(
            embed(SHORT_TEXTS), unprompted_space.embed([prompt + text for text in SHORT_TEXTS]), atol=1e-5
        )


def test_transformer_truncates_on_the_tokenizer_side(build_model):
    space = load_space(transformer, build_model("left-truncation"), long_texts="truncate")
    np.testing.assert_allclose(*space.embed([LONG_TEXT, "police said " + LONG_TEXT]), atol=1e-6)


def test_prompt_that_fills_the_window_is_rejected(tiny_models):
    with pytest.raises(InputError, match="none for the text in a window of 64"):
        load_space(transformer, tiny_models / "bert", prompts={"query": "the " * 70})


@pytest.mark.parametrize(
    ("kind", "expected"), [("left-truncation", 1), ("query-prompt", 2), ("head-router", 2), ("query-length", 2)]
)
def test_format_is_2_only_if_format_1_gives_different_vectors(build_model, tmp_path, kind, expected):
    metadata = save_and_read_metadata(load_space(sentence_transformer, build_model(kind)), tmp_path)
    assert metadata.get("format", 1) == expected


@pytest.mark.parametrize(("kind", "prompt"), [("named-prompts", ""), ("default-prompt", "the new ")])
def test_format_1_space_uses_only_the_default_prompt(build_model, tmp_path, kind, prompt):
    shutil.copytree(build_model(kind), tmp_path / "model")
    (tmp_path / "space.json").write_text('{"long_texts": "windows"}')
    space = sentence_transformer.open_space(tmp_path)
    expected = load_sentence_model(build_model(kind)).encode(SHORT_TEXTS, prompt=prompt)
    np.testing.assert_allclose([space.embed(SHORT_TEXTS), space.embed_queries(SHORT_TEXTS)], [expected] * 2, atol=1e-5)


def test_query_expansion_is_rejected(build_model):
    with pytest.raises(InputError, match="query_expansion"):
        load_space(sentence_transformer, build_model("query-expansion"))


@pytest.mark.parametrize("method", [transformer, sentence_transformer])
def test_probes_reject_a_model_that_depends_on_padding(tiny_models, tmp_path, method):
    import transformers

    directory = shutil.copytree(tiny_models / "sbert", tmp_path / "model")
    dimensions = {"hidden_size": 32, "embedding_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.ConvBertConfig(vocab_size=1000, initializer_range=0.5, **dimensions)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    with pytest.raises(InputError, match="differs from the library's"):
        load_space(method, directory)


def test_probes_reject_a_model_that_changes_when_saved(tiny_models, monkeypatch):
    save_model = SentenceTransformerSpace._save_model

    def save_with_max_pooling(space, directory):
        save_model(space, directory)
        update_json(directory / "1_Pooling" / "config.json", pooling_mode="max")

    monkeypatch.setattr(SentenceTransformerSpace, "_save_model", save_with_max_pooling)
    with pytest.raises(InputError, match="differs from the library's"):
        load_space(sentence_transformer, tiny_models / "sbert")
