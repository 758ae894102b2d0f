import pickle
import sys

import pytest
from hypothesis import given, settings

from lexloom.text.tokenizer import Tokenizer, has_unsegmented_script
from tests.lib.text.helpers import EDGE_CASE_TEXTS, TOKENIZED_EXAMPLES
from tests.support import tokenize_reference


@pytest.mark.parametrize(("text", "expected"), TOKENIZED_EXAMPLES)
def test_split_returns_normalized_words(text, expected):
    assert Tokenizer().split(text) == expected


@settings(max_examples=400)
@given(EDGE_CASE_TEXTS)
def test_first_rules_equal_reference_on_edge_case_characters(texts):
    assert [Tokenizer(rules=1).split(text) for text in texts] == [tokenize_reference(text) for text in texts]


def test_characters_setting_splits_only_unsegmented_scripts():
    assert Tokenizer(characters=True).split("東京タワーはTokyoにある。") == [*"東京タワーは", "tokyo", *"にある"]


@pytest.mark.parametrize(
    ("text", "expected"), [("我们今天下午去公园散步。", True), ("我们 今天 下午 去 公园 散步", False)]
)
def test_unsegmented_script_is_detected_only_without_spaces(text, expected):
    assert has_unsegmented_script([text]) == expected


@pytest.mark.parametrize(
    ("language", "surface_forms"),
    [
        (None, ["میخواهم", "می\u200cخواهم"]),
        (None, ["ප්රශ්නය", "ප්\u200dරශ්නය"]),
        (None, ["അവൻ", "അവന്\u200d"]),
        (None, ["istanbul", "İstanbul", "I\u0307STANBUL", "i\u0307stanbul"]),
        (None, ["wörterbuch", "Wör\u00adter\u00adbuch", "\ufeffWörter\u2060buch\u200f"]),
        (None, ["l'eau", "l’\u200eeau", "ｌ＇ｅａｕ"]),
        (None, ["fluffig", "ﬂuﬃg", "ＦＬＵＦＦＩＧ", "𝐟𝐥𝐮𝐟𝐟𝐢𝐠"]),
        (None, ["ガス", "ｶﾞｽ"]),
        (None, ["سلام", "ســلام", "ﺳﻼﻡ"]),
        ("turkish", ["ılık", "Ilık", "ILIK"]),
        ("turkish", ["için", "İÇİN", "I\u0307çin"]),
        ("arabic", ["أيضا", "أيضاً", "أيضًا"]),
        ("persian", ["یک", "يك"]),
        ("vietnamese", ["ủy", "Uỷ", "UY\u0309"]),
    ],
)
def test_surface_forms_of_a_word_give_one_token(language, surface_forms):
    tokenizer = Tokenizer(language=language)
    assert tokenizer.split(" ".join(surface_forms)) == [surface_forms[0]] * len(surface_forms)
    assert set(map(tokenizer.normalize, surface_forms)) == {surface_forms[0]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x² 6½ Acme™ №5", ["x²", "6½", "acme", "5"]),
        ("น้ำ\u200bดื่ม ㅋㅋ", ["น้ำ", "ดื่ม", "ㅋㅋ"]),
        ("അവന്\u200d അവന്", ["അവൻ", "അവന്"]),
        ("ــــ \u3164 👨\u200d👩", []),
    ],
)
def test_folding_creates_no_wrong_words(text, expected):
    assert Tokenizer().split(text) == expected


def test_every_letter_folds_to_one_stable_token():
    letters = [letter for letter in map(chr, range(sys.maxunicode // 8)) if letter.isalnum()]
    tokens = Tokenizer().split(" a".join(["", *letters]))
    assert len(tokens) == len(letters)
    assert Tokenizer().split(" ".join(tokens)) == tokens


TERMS = "c++", "C#", "covid-19", "u.s.", ".net", "New York", "new york times", "北京"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("C++, c# and C; c++11", ["c++", "c#", "and", "c", "c++", "11"]),
        ("COVID\u201119 covid-195 covid - 19", ["covid-19", "covid", "195", "covid", "19"]),
        ("U.S.-based u.s.a", ["u.s.", "based", "u", "s", "a"]),
        ("(.NET) asp.net", [".net", "asp", "net"]),
        ("New\n York Times, new york time new_york", ["new york times", "new york", "time", "new york"]),
        ("renew york new, york new yorker", ["renew", "york", "new", "york", "new", "yorker"]),
        ("在北京用c++写", ["在", "北京", "用", "c++", "写"]),
    ],
)
def test_longest_term_matches_at_word_boundaries(text, expected):
    assert Tokenizer(terms=TERMS, characters=True).split(text) == expected


def test_terms_are_case_sensitive_without_lowercasing():
    assert Tokenizer(terms=TERMS, lowercase=False).split("New York new york") == ["New York", "new", "york"]


def test_term_is_found_by_any_spelling():
    assert set(map(Tokenizer(terms=TERMS).normalize, ["NEW  YORK", "new_york", " new york"])) == {"new york"}


def test_copy_does_not_inherit_the_term_index():
    tokenizer = Tokenizer(terms=("a b",))
    assert tokenizer.split("a b c") == ["a b", "c"]
    assert tokenizer.model_copy(update={"terms": ("b c",)}).split("a b c") == ["a", "b c"]
    assert pickle.loads(pickle.dumps(tokenizer)) == tokenizer


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("f#", " 'f#' is split into 'f'; add it to tokenizer.terms."),
        ("Los Angeles", " 'Los Angeles' is split into 'los', 'angeles'; add it to tokenizer.terms."),
        ("C++", ""),
        ("Paris", ""),
    ],
)
def test_hint_names_the_split(word, expected):
    assert Tokenizer(terms=TERMS).format_split_hint(word) == expected


def test_format_1_settings_retain_the_first_rules():
    stored = {"lowercase": True, "characters": None}
    tokenizer = Tokenizer.from_stored(stored)
    assert tokenizer.split("ﬁr\u00adst") == ["ﬁr", "st"]
    assert (tokenizer.to_stored(), tokenizer.format_version) == (stored, 1)


@pytest.mark.parametrize("tokenizer", [Tokenizer(), Tokenizer(terms=TERMS, language="turkish")])
def test_current_rules_are_stored_in_format_2(tokenizer):
    assert (Tokenizer.from_stored(tokenizer.to_stored()), tokenizer.format_version) == (tokenizer, 2)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"terms": TERMS}, True), ({"rules": 1}, True), ({"lowercase": False}, False), ({"language": "turkish"}, False)],
)
def test_only_terms_and_rules_may_differ_between_compatible_tokenizers(settings, expected):
    assert Tokenizer().is_compatible(Tokenizer(**settings)) == expected
