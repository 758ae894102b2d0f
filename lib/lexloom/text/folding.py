"""Gives the spellings of a word one form, under version 2 of the word rules."""

import re
import unicodedata
from functools import cache
from itertools import chain
from typing import Literal

import regex

from lexloom.text.patterns import IGNORABLE_PATTERN, PATTERNS_BY_RULES

TokenizerLanguage = Literal["arabic", "azerbaijani", "persian", "turkish", "vietnamese"]

_JOINER, _TATWEEL = "\u200d", "\u0640"
# Here a joiner selects another letter, which has had a code point since Unicode 5.1: Malayalam chillus and khanda ta.
LETTERS_BY_JOINER_SEQUENCE = {
    **{f"{consonant}\u0d4d{_JOINER}": chillu for consonant, chillu in zip("ണനരലളക", "ൺൻർൽൾൿ", strict=True)},
    f"ত\u09cd{_JOINER}": "ৎ",
}
PUNCTUATION_FOLDS = {"’": "'", "‘": "'", "\u2010": "-", "\u2011": "-"}
REDUNDANT_DOT_PATTERN = "(?<=i)\u0307+"  # Unicode lowercases İ to i and a combining dot
_ARABIC_VOWEL_MARKS = ("[\u064b-\u0652\u0670]", "")
_SUBSTITUTIONS_BY_LANGUAGE = {
    "arabic": [_ARABIC_VOWEL_MARKS],
    "persian": [_ARABIC_VOWEL_MARKS, ("\u064a", "\u06cc"), ("\u0643", "\u06a9")],  # Arabic yeh and kaf
    # In a final oa, oe or uy, the tone mark is written on either vowel: hoá and hóa.
    "vietnamese": [
        (
            unicodedata.normalize("NFC", rf"(?<![qQ]){first}{second}{tone}(?!\p{{L}})"),
            unicodedata.normalize("NFC", first + tone + second),
        )
        for first, second in ("oa", "oe", "uy", "Oa", "Oe", "Uy", "OA", "OE", "UY")
        for tone in "\u0300\u0301\u0303\u0309\u0323"
    ],
}
# Superscripts, fractions, and circled and squared forms are absent: NFKC would make x2 of x², and 61⁄2 of 6½.
_FOLDED_TAGS = "<compat>", "<font>", "<wide>", "<narrow>", "<initial>", "<medial>", "<final>", "<isolated>"
# NFKC would take the Thai and Lao vowel am apart, and merge Hangul letters such as ㅋ with their neighbors.
_UNFOLDED_LETTER = regex.compile(r"[\u0e33\u0eb3\p{Hangul}]")
_MATHEMATICAL_LETTERS = range(0x1D400, 0x1D800)
_IGNORABLE_RANGES = range(0x10000), range(0x1BCA0, 0x1D180), range(0xE0000, 0xE1000)


def fold_text(text: str, lowercase: bool, language: TokenizerLanguage | None) -> str:
    """Return `text` in NFC, without ignorable characters and with plain letters for their presentation forms."""
    if not text.isascii():
        if _JOINER in text:
            for sequence, letter in LETTERS_BY_JOINER_SEQUENCE.items():
                text = text.replace(sequence, letter)
        candidates, table = _build_translation()
        text = candidates.sub(lambda match: table.get(match[0], match[0]), text)
    if language:
        text = unicodedata.normalize("NFC", text)
        for pattern, replacement in _compile_substitutions(language, lowercase):
            text = pattern.sub(replacement, text)
    if lowercase:
        text = text.lower()
        if "\u0307" in text:
            text = re.sub(REDUNDANT_DOT_PATTERN, "", text)
    return unicodedata.normalize("NFC", text)


def list_substitutions(language: TokenizerLanguage, lowercase: bool) -> list[tuple[str, str]]:
    """Return the patterns that `language` replaces in NFC before lowercasing, each with its replacement."""
    if language in ("azerbaijani", "turkish"):
        return [(r"I(?!\p{M})", "ı")] if lowercase else []
    return _SUBSTITUTIONS_BY_LANGUAGE[language]


@cache
def _compile_substitutions(language: TokenizerLanguage, lowercase: bool) -> list[tuple[regex.Pattern[str], str]]:
    return [(regex.compile(pattern), replacement) for pattern, replacement in list_substitutions(language, lowercase)]


@cache
def build_compatibility_folds() -> dict[str, str]:
    """Return the NFKC form of each character that is only a presentation form. A word stays one word."""
    word = PATTERNS_BY_RULES[1].word
    folds = {}
    for character in map(chr, chain(range(0x10000), _MATHEMATICAL_LETTERS)):
        decomposition = unicodedata.decomposition(character)
        if not decomposition.startswith(_FOLDED_TAGS) or _UNFOLDED_LETTER.match(character):
            continue
        folded = unicodedata.normalize("NFKC", character)
        if word.match(character):
            is_safe = bool(word.fullmatch(folded) or unicodedata.combining(folded[0])) and _TATWEEL not in folded
        else:
            is_safe = decomposition.startswith("<wide>") and folded.isascii()
        if is_safe:
            folds[character] = folded
    return folds


@cache
def _build_translation() -> tuple[re.Pattern[str], dict[str, str]]:
    """Return a pattern for a superset of the table's keys, and the table. `str.translate` is ten times slower."""
    ignorables = regex.findall(IGNORABLE_PATTERN, "".join(map(chr, chain(*_IGNORABLE_RANGES))), regex.V1)
    table = build_compatibility_folds() | PUNCTUATION_FOLDS | dict.fromkeys(ignorables, "")
    # `re` has a bitmap for the Basic Multilingual Plane only.
    basic_characters = "".join(character for character in table if character <= "\uffff")
    return re.compile(f"[{basic_characters}\U0001bca0-\U0001d7ff\U000e0000-\U000e0fff]"), table
