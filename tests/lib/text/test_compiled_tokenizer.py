from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexloom.text.compiled_tokenizer import tokenize_compiled, tokenize_with_adjacency
from lexloom.text.tokenizer import Tokenizer
from tests.lib.text.helpers import EDGE_CASE_TEXTS, TOKENIZED_EXAMPLES, generate_cases
from tests.support import load_news_documents, tokenize_reference


def tokenize_to_words(texts, tokenizer=None):
    words, block = tokenize_compiled(texts, tokenizer or Tokenizer())
    assert len(set(words)) == len(words)
    tokens = [words[word_id] for word_id in block.tokens]
    return [tokens[start:stop] for start, stop in pairwise(block.offsets)]


@pytest.mark.parametrize(("text", "expected"), TOKENIZED_EXAMPLES)
def test_tokens_are_normalized_words(text, expected):
    assert tokenize_to_words([text]) == [expected]


@settings(max_examples=400)
@given(EDGE_CASE_TEXTS)
def test_first_rules_equal_reference_on_edge_case_characters(texts):
    assert tokenize_to_words(texts, Tokenizer(rules=1)) == [tokenize_reference(text) for text in texts]


@given(st.lists(st.text(), max_size=5), st.booleans())
def test_tokens_equal_split_on_arbitrary_text(texts, lowercase):
    tokenizer = Tokenizer(lowercase=lowercase)
    assert tokenize_to_words(texts, tokenizer) == [tokenizer.split(text) for text in texts]


def test_tokens_equal_reference_on_news_corpus():
    texts = load_news_documents()
    assert tokenize_to_words(texts) == [tokenize_reference(text) for text in texts]


def test_words_with_a_long_common_prefix_stay_distinct():
    words = ["x" * length + "".join(suffix) for length in range(4, 20) for suffix in product("abcdefg", repeat=3)]
    assert tokenize_to_words([" ".join(words * 2)]) == [words * 2]


def test_word_longer_than_a_folding_batch_stays_whole():
    assert tokenize_to_words([f"a {'É' * 3000} b"]) == [["a", "é" * 3000, "b"]]


def test_tokens_equal_split_with_characters_setting():
    texts = ["東京タワーはTokyoにある。", "น้ำ 한국어"]
    tokenizer = Tokenizer(characters=True)
    assert tokenize_to_words(texts, tokenizer) == [tokenizer.split(text) for text in texts]


@pytest.mark.parametrize("lowercase_fallback", [False, True])
def test_tokens_equal_split_with_any_settings(lowercase_fallback):
    for settings_without_fallback, texts in generate_cases(400):
        tokenizer = settings_without_fallback.model_copy(update={"lowercase_fallback": lowercase_fallback})
        assert tokenize_to_words(texts, tokenizer) == [tokenizer.split(text) for text in texts], tokenizer.terms


def test_tokens_are_adjacent_only_across_space():
    words, block, is_adjacent = tokenize_with_adjacency(["a b, c\nc++ d-e", "f g"], Tokenizer(terms=("c++",)))
    assert [words[word_id] for word_id in block.tokens[is_adjacent]] == ["b", "c++", "d", "g"]
