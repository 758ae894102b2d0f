"""The cached tokenizer gives the library's ids for every input, or is not used."""

from functools import cache

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from lexloom.pretrained import piece_boundaries
from lexloom.pretrained.cached_tokenizer import CachedTokenizer
from lexloom.text.packed_texts import PackedTexts
from tests.lib.pretrained.helpers import generate_texts

pytestmark = pytest.mark.slow  # the first test compiles the kernels

QWEN_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PIPELINES = {  # name: normalizer, pre-tokenizer
    "bert": (normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()),
    "bert-nfc": (normalizers.NFC(), pre_tokenizers.BertPreTokenizer()),
    "whitespace": (normalizers.NFKD(), pre_tokenizers.Whitespace()),
    "gpt2": (None, pre_tokenizers.ByteLevel(add_prefix_space=False)),
    "gpt2-prefix-space": (None, pre_tokenizers.ByteLevel(add_prefix_space=True)),
    "gpt2-lowercase": (
        normalizers.Sequence([normalizers.Lowercase(), normalizers.NFC()]),
        pre_tokenizers.ByteLevel(add_prefix_space=False),
    ),
    "qwen": (normalizers.NFC(), pre_tokenizers.Split(Regex(QWEN_PATTERN), "isolated")),
    "t5": (normalizers.NFKC(), pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()])),
    "metaspace": (normalizers.NFKC(), pre_tokenizers.Metaspace()),
}
ADDED_TOKENS = {
    "special": [AddedToken("[SEP]", special=True), AddedToken("</s>", special=True)],
    "stripping": [
        AddedToken("<mask>", lstrip=True, normalized=False),
        AddedToken("</s>", rstrip=True, normalized=False),
    ],
    "phrase": [AddedToken("a the", normalized=False), AddedToken("  ", normalized=False)],
    "normalized": [AddedToken("a-7", normalized=True)],
    "single-word": [AddedToken("[SEP]", single_word=True, normalized=False)],
}
TEXTS = generate_texts(600)


@cache
def train_model(pipeline):
    """BPE on the test's own texts merges across every position that the pre-tokenizer does not split."""
    backend = Tokenizer(models.BPE(unk_token="[UNK]"))
    backend.normalizer, backend.pre_tokenizer = PIPELINES[pipeline]
    backend.train_from_iterator(
        TEXTS, trainers.BpeTrainer(vocab_size=1500, special_tokens=["[UNK]"], show_progress=False)
    )
    return backend.model


def build_backend(pipeline, added_tokens="special"):
    backend = Tokenizer(train_model(pipeline))
    backend.normalizer, backend.pre_tokenizer = PIPELINES[pipeline]
    backend.add_tokens(ADDED_TOKENS[added_tokens])
    return backend


def tokenize(tokenizer, texts, prompt=""):
    block = tokenizer.tokenize(PackedTexts.from_texts(texts), prompt)
    return [block.tokens[start:stop].tolist() for start, stop in zip(block.offsets, block.offsets[1:], strict=False)]


def tokenize_with_library(backend, texts):
    return [encoding.ids for encoding in backend.encode_batch(texts, add_special_tokens=False)]


@pytest.mark.parametrize("added_tokens", ADDED_TOKENS)
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_ids_of_random_texts_equal_the_library(pipeline, added_tokens):
    backend = build_backend(pipeline, added_tokens)
    assert tokenize(CachedTokenizer.from_backend(backend), TEXTS) == tokenize_with_library(backend, TEXTS)


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "openai-community/gpt2",
        "google-t5/t5-small",
    ],
)
def test_ids_of_published_tokenizer_equal_the_library(name):
    from transformers import AutoTokenizer

    backend = AutoTokenizer.from_pretrained(name).backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    assert tokenize(CachedTokenizer.from_backend(backend), TEXTS) == tokenize_with_library(backend, TEXTS)


def test_prompt_is_tokenized_together_with_the_text():
    backend = build_backend("gpt2")
    expected = tokenize_with_library(backend, ["the: " + text for text in TEXTS])
    assert tokenize(CachedTokenizer.from_backend(backend), TEXTS, "the: ") == expected


def test_special_tokens_are_split_on_request():
    backend = build_backend("bert")
    backend.encode_special_tokens = True
    tokenizer = CachedTokenizer.from_backend(backend, split_special_tokens=True)
    assert tokenize(tokenizer, TEXTS) == tokenize_with_library(backend, TEXTS)


@pytest.mark.parametrize("max_pieces", [4, 1000])
def test_ids_are_exact_when_the_cache_overflows(max_pieces):
    backend = build_backend("gpt2")
    tokenizer = CachedTokenizer.from_backend(backend, max_pieces=max_pieces)
    for texts in TEXTS[:100], ["a " + "the" * 10_000 + " a"], TEXTS[50:200]:  # one piece exceeds the key buffer
        assert tokenize(tokenizer, texts) == tokenize_with_library(backend, texts)


def test_text_that_contains_the_separator_has_exact_ids():
    backend, texts = build_backend("gpt2"), ["a \x01 the\x01", "\x01", *TEXTS[:50]]
    assert tokenize(CachedTokenizer.from_backend(backend), texts) == tokenize_with_library(backend, texts)


def test_slice_of_packed_texts_is_read_from_its_offset():
    backend, packed = build_backend("bert"), PackedTexts.from_texts(TEXTS)
    texts = PackedTexts(packed.data, packed.offsets[100:201])
    assert tokenize(CachedTokenizer.from_backend(backend), texts) == tokenize_with_library(backend, TEXTS[100:200])


def test_cache_is_usable_after_a_library_error():
    backend = Tokenizer(models.WordLevel({"a": 0, "the": 1}, unk_token="missing"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = CachedTokenizer.from_backend(backend)
    with pytest.raises(Exception, match="Missing"):
        tokenize(tokenizer, ["the a unknown"])
    assert tokenize(tokenizer, ["the a"]) == [[1, 0]]


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ("pre_tokenizer", None),
        ("pre_tokenizer", pre_tokenizers.Metaspace(split=False)),
        ("pre_tokenizer", pre_tokenizers.Metaspace(prepend_scheme="first")),
        ("pre_tokenizer", pre_tokenizers.ByteLevel(use_regex=False)),
        ("pre_tokenizer", pre_tokenizers.Split(Regex(r"\w+ \w+"), "isolated")),
        ("pre_tokenizer", pre_tokenizers.PreTokenizer.custom(object())),
        ("normalizer", normalizers.Replace("a the", "7")),
        ("normalizer", normalizers.Strip()),
        ("normalizer", normalizers.BertNormalizer()),  # it deletes characters between the spaces that BPE merges
        ("model", models.BPE(dropout=0.1)),
    ],
)
def test_pipeline_without_exact_boundaries_is_not_cached(attribute, value):
    backend = build_backend("gpt2")
    setattr(backend, attribute, value)
    assert CachedTokenizer.from_backend(backend) is None


def test_normalized_added_token_with_a_space_disables_the_cache():
    backend = build_backend("bert")
    backend.add_tokens([AddedToken("New York", normalized=True)])
    assert CachedTokenizer.from_backend(backend) is None


def test_sentencepiece_rules_are_found_by_their_first_byte():
    from transformers import AutoTokenizer

    [precompiled], _ = piece_boundaries._read_steps(
        AutoTokenizer.from_pretrained("google-t5/t5-small").backend_tokenizer
    )
    assert [piece_boundaries._has_rule_for_byte(precompiled, byte) for byte in b"\t\n "] == [True, True, False]
