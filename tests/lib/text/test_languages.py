"""The tokenizer on the paragraphs of XQuAD, in ten languages."""

import json
import unicodedata
from compression import zstd

import pytest
import regex

from lexloom.text.tokenizer import Tokenizer, has_unsegmented_script
from tests.lib.text.test_compiled_tokenizer import tokenize_to_words
from tests.lib.text.test_tokenizer_export import encode_with_export

LANGUAGES = {"ar": "arabic", "tr": "turkish", "vi": "vietnamese"}
VARIANTS = {"ar": ("أيضاً", "أيضًا"), "tr": ("İlk", "ilk"), "vi": ("hoá", "hóa")}  # both occur


@pytest.fixture(scope="module", params=["ar", "de", "el", "en", "hi", "ru", "th", "tr", "vi", "zh"])
def language_code(request):
    return request.param


@pytest.fixture
def texts(data, language_code):
    with zstd.open(data / "xquad" / f"{language_code}.jsonl.zst", "rt", encoding="utf-8") as file:
        return [json.loads(line)["text"] for line in file]


@pytest.fixture
def tokenizer(language_code):
    return Tokenizer(characters=language_code in ("th", "zh"), language=LANGUAGES.get(language_code))


def test_only_thai_and_chinese_are_unsegmented(texts, tokenizer):
    assert has_unsegmented_script(texts) == tokenizer.characters


def test_compiled_and_exported_tokens_equal_split(texts, tokenizer):
    sample = texts[::6]
    expected = list(map(tokenizer.split, sample))
    assert tokenize_to_words(sample, tokenizer) == expected
    assert encode_with_export(sample, sorted({word for words in expected for word in words}), tokenizer) == expected


def test_vocabulary_has_one_clean_row_for_each_word(texts, tokenizer, language_code):
    words = {word for words in tokenize_to_words(texts, tokenizer) for word in words}
    assert [word for word in words if regex.search(r"^\p{M}|[\p{Cf}\p{Lu}\u0640\u0307]", word)] == []
    assert [word for word in words if tokenizer.split(unicodedata.normalize("NFD", word)) != [word]] == []
    if variants := VARIANTS.get(language_code):
        assert len(words & {*variants, *map(tokenizer.normalize, variants)}) == 1
