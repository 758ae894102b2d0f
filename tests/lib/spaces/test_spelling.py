import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from lexloom.spaces.spelling import SpellingIndex

WORDS = ["the", "police", "polite", "government", "hospital", "krankenhaus", "wagen", "правительство"]
INDEX = SpellingIndex.from_words(WORDS)
WORD_LISTS = st.lists(st.text("abcé語", min_size=1, max_size=8), min_size=1, max_size=30, unique=True)


def list_matches(word):
    matches = INDEX.find_matches([word])
    return [WORDS[row] if coverage else None for row, coverage in zip(*matches.rows, *matches.coverages, strict=True)]


def list_deletions(word):
    return {word[:index] + word[index + 1 :] for index in range(len(word))} if len(word) >= 4 else set()


def find_longest_affix(word, vocabulary, has_affix, get_affix):
    for length in range(len(word), 2, -1):
        for row, candidate in enumerate(vocabulary):
            if has_affix(candidate, get_affix(word, length)):
                return row, length / len(word)
    return 0, 0


@pytest.mark.parametrize("typo", ["goverment", "governmentt", "govarnment", "govrenment", "overnment", "xgovernment"])
def test_word_within_one_edit_is_matched(typo):
    assert OSA.distance(typo, "government") == 1
    assert list_matches(typo)[0] == "government"


def test_edit_counts_characters_and_not_bytes():
    assert list_matches("правитльство")[0] == "правительство"


def test_most_frequent_word_within_one_edit_is_preferred():
    assert list_matches("polixe")[0] == "police"


def test_compound_matches_both_of_its_parts():
    assert list_matches("krankenwagen") == [None, "krankenhaus", "wagen"]


def test_word_of_an_unknown_script_has_no_match():
    assert list_matches("κυβέρνηση") == [None, None, None]


@given(WORD_LISTS, WORD_LISTS, st.booleans())
def test_matches_equal_a_search_through_all_words(vocabulary, words, is_compiled):
    matches = SpellingIndex.from_words(vocabulary).find_matches(words, is_compiled=is_compiled)
    for word, rows, coverages in zip(words, matches.rows, matches.coverages, strict=True):
        variants = list_deletions(word) | ({word} if len(word) >= 3 else set())
        edit_rows = [row for row, other in enumerate(vocabulary) if variants & {other, *list_deletions(other)}]
        expected = [
            (edit_rows[0], 1) if edit_rows else (0, 0),
            find_longest_affix(word, vocabulary, str.startswith, lambda word, length: word[:length]),
            find_longest_affix(word, vocabulary, str.endswith, lambda word, length: word[-length:]),
        ]
        np.testing.assert_allclose(np.stack([rows, coverages], axis=1), expected)
