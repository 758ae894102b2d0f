import threading
from copy import deepcopy
from functools import cache
from itertools import repeat
from pathlib import Path

import numpy as np
import pytest
import torch

from lexloom.arrays import normalize_rows
from lexloom.errors import InputError, LexloomError
from lexloom.methods import sentence_transformer, transformer
from lexloom.pretrained import reduced_precision, sliding_window_space
from lexloom.pretrained.device_windows import DeviceWindows
from lexloom.text.packed_texts import PackedTexts
from lexloom.utils.progress import progress_callback
from tests.lib.pretrained.helpers import DOCUMENTS, LONG_TEXT, SHORT_TEXTS, load_sentence_model, load_space

pytestmark = pytest.mark.slow

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
EXTENDED_TEXT = LONG_TEXT + " the government said"

with_both_methods = pytest.mark.parametrize("name", ["bert", "sbert"])
with_gpt2_and_sbert = pytest.mark.parametrize("name", ["gpt2", "sbert"])


def get_method(name):
    return sentence_transformer if name == "sbert" else transformer


@pytest.fixture(scope="module")
def get_space(tiny_models):
    """Return a cached loader, for tests that do not modify the space."""
    return cache(lambda name, **settings: load_space(get_method(name), tiny_models / name, **settings))


@pytest.fixture(scope="module")
def tokenizer(tiny_models):
    """The tokenizer of every tiny model."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(tiny_models / "bert")


@pytest.fixture(scope="module")
def bert_hidden_states(tiny_models, tokenizer):
    """The states of SHORT_TEXTS[1] without its special tokens, with shape (layers, tokens, dim)."""
    from transformers import AutoModel

    model = AutoModel.from_pretrained(tiny_models / "bert")
    with torch.no_grad():
        output = model(torch.tensor([tokenizer(SHORT_TEXTS[1])["input_ids"]]), output_hidden_states=True)
    return torch.cat(output.hidden_states)[:, 1:-1].numpy()


@pytest.mark.parametrize("name", ["bert", "gpt2", "t5"])
def test_encoding_equals_last_hidden_state(tiny_models, get_space, tokenizer, name):
    from transformers import AutoModel

    model = AutoModel.from_pretrained(tiny_models / name)
    encoder = model.encoder if name == "t5" else model
    for text, encoding in zip(SHORT_TEXTS, get_space(name).encode(SHORT_TEXTS), strict=True):
        with torch.no_grad():
            expected = encoder(torch.tensor([tokenizer(text)["input_ids"]])).last_hidden_state[0, 1:-1].numpy()
        np.testing.assert_allclose(encoding.cloud, expected, atol=1e-4)
        np.testing.assert_allclose(encoding.vector, expected.mean(axis=0), atol=1e-4)


@with_gpt2_and_sbert
def test_long_text_is_not_truncated_by_default(get_space, tokenizer, name):
    encodings = list(get_space(name).encode([LONG_TEXT, EXTENDED_TEXT, SHORT_TEXTS[0], ""]))
    assert len(encodings[0].cloud) == len(tokenizer.tokenize(LONG_TEXT)) > 400
    assert not np.allclose(encodings[0].vector, encodings[1].vector, atol=1e-5)
    assert not any(encoding.truncated for encoding in encodings)


@with_gpt2_and_sbert
def test_empty_text_has_empty_cloud_and_finite_vector(get_space, name):
    _, encoding = get_space(name).encode([SHORT_TEXTS[0], ""])
    assert len(encoding.cloud) == 0
    assert np.isfinite(encoding.vector).all()


@with_gpt2_and_sbert
def test_truncate_setting_truncates_only_long_texts(get_space, name):
    encodings = list(get_space(name, long_texts="truncate").encode([LONG_TEXT, EXTENDED_TEXT, SHORT_TEXTS[0], ""]))
    assert [encoding.truncated for encoding in encodings] == [True, True, False, False]
    np.testing.assert_allclose(encodings[0].vector, encodings[1].vector, atol=1e-6)


@with_both_methods
@pytest.mark.parametrize("layer", [0, 1, -1])
def test_encoding_of_layer_equals_its_hidden_state(get_space, bert_hidden_states, name, layer):
    encoding = list(get_space(name).encode(SHORT_TEXTS, layer))[1]
    np.testing.assert_allclose(encoding.cloud, bert_hidden_states[layer], atol=1e-4)
    np.testing.assert_allclose(encoding.vector, bert_hidden_states[layer].mean(axis=0), atol=1e-4)


@with_both_methods
def test_layer_out_of_range_is_rejected(get_space, name):
    with pytest.raises(InputError, match="layers run from 0 to 2"):
        list(get_space(name).encode(SHORT_TEXTS, 3))


@with_both_methods
def test_trace_equals_all_hidden_states(get_space, bert_hidden_states, name):
    np.testing.assert_allclose(get_space(name).trace(SHORT_TEXTS[1]).layers, bert_hidden_states, atol=1e-4)


@with_both_methods
def test_trace_of_long_text_has_every_token(get_space, tokenizer, name):
    assert get_space(name).trace(LONG_TEXT).tokens == tokenizer.tokenize(LONG_TEXT)


@with_gpt2_and_sbert
def test_long_text_vector_is_the_weighted_mean_of_its_windows(get_space, name):
    space = get_space(name)
    windows = space.route.split([LONG_TEXT])
    window_vectors = space._embed_windows(space._model, windows.select_windows(np.arange(len(windows.lengths))))
    expected = np.average(window_vectors, axis=0, weights=np.diff(windows.content_spans).ravel())
    expected = normalize_rows(expected) if name == "sbert" else expected
    np.testing.assert_allclose(space.embed([SHORT_TEXTS[0], LONG_TEXT])[1], expected, atol=1e-5)


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr(sliding_window_space, "_MAX_VECTOR_GROUP_CHARACTERS", 3000)


@with_gpt2_and_sbert
@pytest.mark.parametrize("container", [list, PackedTexts.from_texts])
def test_embed_batches_yields_the_vectors_of_each_batch(get_space, small_groups, name, container):
    batches = [SHORT_TEXTS, [], [*DOCUMENTS[:8], "", DOCUMENTS[0]], [LONG_TEXT]]
    for texts, vectors in zip(batches, get_space(name).embed_batches(map(container, batches)), strict=True):
        expected = np.array([encoding.vector for encoding in get_space(name).encode(texts)], np.float32)
        np.testing.assert_allclose(vectors, expected.reshape(-1, 32), atol=1e-5, strict=True)


def test_embed_batches_raises_the_iterable_error_after_previous_batches(get_space):
    def iter_batches():
        yield SHORT_TEXTS
        raise OSError("read failed")

    results = get_space("bert").embed_batches(iter_batches())
    assert len(next(results)) == len(SHORT_TEXTS)
    with pytest.raises(OSError, match="read failed"):
        next(results)


def test_closing_embed_batches_stops_its_threads(get_space):
    previous_threads = set(threading.enumerate())
    results = get_space("bert").embed_batches(repeat(SHORT_TEXTS))
    next(results)
    assert set(threading.enumerate()) - previous_threads
    results.close()
    assert set(threading.enumerate()) <= previous_threads


def test_embed_batches_rejects_unknown_precision_before_iteration(get_space):
    with pytest.raises(InputError, match="precision must be"):
        get_space("bert").embed_batches([], "float16")


def test_short_query_starts_no_thread(get_space, monkeypatch):
    space, started_threads = get_space("sbert"), []
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started_threads.append(thread))
    space.embed_queries(["who said"], "auto")
    assert not started_threads


def test_progress_of_embed_rises_to_one_across_groups(get_space, small_groups):
    space, fractions = get_space("bert"), []
    with progress_callback(fractions.append):
        space.embed(DOCUMENTS[:10])
    assert len(fractions) > 2
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)


@pytest.mark.parametrize("name", ["gpt2", "t5", "sbert"])
def test_no_batch_reads_a_value_from_the_device(get_space, monkeypatch, name):
    # A tensor on the meta device has no values, so an operation that would wait for a GPU raises an error.
    space = get_space(name).with_route(get_space(name).route)
    space._device, space._model = "meta", deepcopy(space._model).to("meta")
    space._batch_runner.max_batch_tokens = 256  # gives batches with and without padding
    monkeypatch.setattr(sliding_window_space, "defer_download", lambda vectors: lambda: np.zeros(vectors.shape))
    assert space.embed([*SHORT_TEXTS, LONG_TEXT]).shape == (len(SHORT_TEXTS) + 1, 32)


def test_text_that_overflows_in_reduced_precision_is_recomputed(get_space, tokenizer):
    space = get_space("bert").with_route(get_space("bert").route)
    space._untested_dtype, space._reduced_model = None, deepcopy(space._model)
    space._reduced_model.get_input_embeddings().weight.data[tokenizer.mask_token_id] = torch.inf
    texts = [SHORT_TEXTS[0], LONG_TEXT + " [MASK]", SHORT_TEXTS[1], "[MASK]"]
    np.testing.assert_allclose(space.embed(texts, "auto"), space.embed(texts), atol=1e-5, equal_nan=False)


def test_group_is_split_if_its_vectors_do_not_fit_in_memory(get_space, monkeypatch):
    expected, combine_vectors = get_space("bert").embed(DOCUMENTS[:5]), DeviceWindows.combine_vectors

    def combine_with_limit(windows, row_vectors, **options):
        if len(vectors := combine_vectors(windows, row_vectors, **options)) > 2:
            raise torch.OutOfMemoryError
        return vectors

    monkeypatch.setattr(DeviceWindows, "combine_vectors", combine_with_limit)
    np.testing.assert_allclose(get_space("bert").embed(DOCUMENTS[:5]), expected, atol=1e-5)


def limit_batch_memory(space, max_tokens):
    """Return a copy of `space` that raises OutOfMemoryError for a batch of more than `max_tokens`."""

    def forward(model, ids, mask):
        if ids.numel() > max_tokens:
            raise torch.OutOfMemoryError
        return space._forward(model, ids, mask)

    limited_space = space.with_route(space.route)
    limited_space._forward = forward
    return limited_space


def test_batch_is_split_after_out_of_memory_error(get_space):
    texts = [*DOCUMENTS[:20], DOCUMENTS[0]]
    expected = [encoding.vector for encoding in get_space("bert").encode(texts)]
    np.testing.assert_allclose(limit_batch_memory(get_space("bert"), 200).embed(texts), expected, atol=1e-5)


def test_out_of_memory_error_for_one_window_is_reported(get_space):
    with pytest.raises(LexloomError, match="too little memory"):
        limit_batch_memory(get_space("bert"), 10).embed(DOCUMENTS[:20])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int8], ids=str)
@pytest.mark.parametrize("min_cosine", [0.99, 1.01])
def test_reduced_precision_is_used_only_if_probes_pass(get_space, monkeypatch, min_cosine, dtype):
    cached_space = get_space("sbert")
    monkeypatch.setattr(sliding_window_space, "get_reduced_precision_dtype", lambda device: dtype)
    monkeypatch.setattr(reduced_precision, "_MIN_PROBE_COSINE", min_cosine)
    space = cached_space.with_route(cached_space.route)  # selects the precision again
    actual, expected = space.embed(DOCUMENTS[:30], "auto"), space.embed(DOCUMENTS[:30])
    assert (normalize_rows(actual) * normalize_rows(expected)).sum(axis=1).min() > 0.999
    assert np.array_equal(actual, expected) == (min_cosine > 1)


@with_gpt2_and_sbert
def test_saved_space_has_only_data_files(get_space, tmp_path, name):
    get_space(name, long_texts="truncate").save(tmp_path)
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".json", ".safetensors"}


@with_gpt2_and_sbert
def test_reopened_space_gives_identical_vectors(get_space, tmp_path, name):
    space = get_space(name, long_texts="truncate")
    space.save(tmp_path)
    np.testing.assert_array_equal(get_method(name).open_space(tmp_path).embed([LONG_TEXT]), space.embed([LONG_TEXT]))


@pytest.fixture(scope="module")
def minilm_space():
    return load_space(sentence_transformer, MINILM)


@pytest.fixture(scope="module")
def minilm_model():
    return load_sentence_model(MINILM)


def test_hub_name_is_pinned_to_a_commit():
    assert len(sentence_transformer.Settings(model=MINILM).pin_model(Path()).revision) == 40


def test_minilm_equals_library(minilm_space, minilm_model):
    np.testing.assert_allclose(minilm_space.embed(SHORT_TEXTS), minilm_model.encode(SHORT_TEXTS), atol=1e-5)


def test_minilm_in_auto_precision_is_accurate_on_atypical_texts(minilm_space, minilm_model):
    typical_texts = [" ".join(text.split()[:40]) for text in DOCUMENTS[:100]]
    atypical_texts = ["a", "", "你好世界" * 9, "Привет мир", "! ? . , " * 20, "the " * 200, "12 345", "f(x): x+1"]
    for texts in typical_texts, atypical_texts:  # the first call selects the precision
        cosines = (normalize_rows(minilm_space.embed(texts, "auto")) * minilm_model.encode(texts)).sum(axis=1)
        assert cosines.min() >= 0.999


def test_minilm_vector_of_long_text_has_unit_norm(minilm_space):
    assert np.linalg.norm(minilm_space.embed([LONG_TEXT])) == pytest.approx(1, abs=1e-5)
