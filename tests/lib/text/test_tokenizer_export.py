import tokenizers

from lexloom.text.tokenizer import Tokenizer
from lexloom.text.tokenizer_export import build_word_level_tokenizer
from tests.lib.text.helpers import GRAPHEMES, generate_cases


def encode_with_export(texts, words, tokenizer):
    exported = tokenizers.Tokenizer.from_str(build_word_level_tokenizer(words, tokenizer).to_str())
    return [[[*words, None][token_id] for token_id in encoding.ids] for encoding in exported.encode_batch(texts)]


def test_export_gives_the_same_tokens_with_any_settings():
    for tokenizer, texts in generate_cases(40, GRAPHEMES):
        expected = list(map(tokenizer.split, texts))
        words = sorted({word for tokens in expected for word in tokens})
        assert encode_with_export(texts, words, tokenizer) == expected, tokenizer.terms


def test_unknown_words_do_not_fold_to_known_words():
    assert encode_with_export(["x² X2 x2™ ｘ２"], ["x2"], Tokenizer()) == [[None, "x2", "x2", "x2"]]


def test_term_outside_the_vocabulary_is_one_unknown_token():
    assert encode_with_export(["New York new"], ["new", "york"], Tokenizer(terms=("new york",))) == [[None, "new"]]
