"""Translates the word tokenizer for the `tokenizers` library.

That library normalizes a text before it splits it, and its token is a substring of the result. So the normalizer gives
each term one spelling, which is its key in the vocabulary.
"""

import string
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import groupby
from os.path import commonprefix
from typing import Any

from lexloom.text import folding
from lexloom.text.patterns import IGNORABLE_PATTERN, PATTERNS_BY_RULES, SPACE_PATTERN
from lexloom.text.terms import AFTER_SPACE
from lexloom.text.tokenizer import Tokenizer

_PATTERNS = PATTERNS_BY_RULES[1]  # in normalized text, all versions of the rules find the same words
_WORD_CHARACTER = f"[{_PATTERNS.word_start}{_PATTERNS.mark}]"
_PLACEHOLDERS = range(0xF0000, 0xFFFFE)  # for private use
_UNKNOWN_LETTER, _UNKNOWN_SYMBOL = "\U00013000", "\ufffd"

_Substitution = tuple[str, str]  # a pattern and its replacement


def build_word_level_tokenizer(words: Sequence[str], settings: Tokenizer) -> Any:
    """Return a `tokenizers.Tokenizer` that splits text as Lexloom does. Its last id is the unknown token."""
    import tokenizers

    keys_by_term = {term: _format_term_key(term, settings) for term in settings.terms}
    keys_by_token = {settings.normalize(term): key for term, key in keys_by_term.items()}
    token_ids: dict[str, int] = {}
    for word in words:
        _add_unique_key(token_ids, keys_by_token.get(word, word))
    unknown_token = _add_unique_key(token_ids, "[UNK]")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(token_ids, unknown_token))
    tokenizer.normalizer = _build_normalizer(settings, set("".join([*words, *keys_by_term.values()])))
    pattern = _PATTERNS.word.pattern
    if term_keys := sorted(filter(None, set(keys_by_term.values()))):
        pattern = f"{_build_term_pattern(term_keys)}|{pattern}"
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(tokenizers.Regex(pattern), "removed", invert=True)
    return tokenizer


def _add_unique_key(token_ids: dict[str, int], key: str) -> str:
    while key in token_ids:
        key += "_"
    token_ids[key] = len(token_ids)
    return key


def _format_term_key(term: str, settings: Tokenizer) -> str:
    return "".join(" " * (gap == AFTER_SPACE) + piece for piece, gap in zip(*settings.split_pieces(term), strict=True))


def _build_normalizer(settings: Tokenizer, known_characters: Collection[str]) -> Any:
    from tokenizers import Regex, normalizers

    def replace_all(substitutions: Collection[_Substitution]) -> list[Any]:
        return [normalizers.Replace(Regex(pattern), replacement) for pattern, replacement in substitutions]

    if settings.rules == 1:
        steps = replace_all([("[’‘]", "'")])
    else:
        hiding, restoring = _hide_from_nfkc(settings, known_characters)
        steps = replace_all([*folding.LETTERS_BY_JOINER_SEQUENCE.items(), (IGNORABLE_PATTERN, "")])
        steps += [*replace_all([*folding.PUNCTUATION_FOLDS.items(), *hiding]), normalizers.NFKC()]
        steps += replace_all(restoring)
        if settings.language:
            steps += replace_all(folding.list_substitutions(settings.language, settings.lowercase))
    if settings.characters:
        letter = _PATTERNS.unsegmented_letter
        steps += replace_all([(rf"(?<=\S)(?={letter})", " "), (rf"{letter}\p{{M}}*+\K(?=\S)", " ")])
    if settings.lowercase:
        # Python lowercases a word-final Σ to ς, and `tokenizers` does not.
        steps += [*replace_all([(r"\p{Cased}[\p{M}']*\KΣ(?![\p{M}']*\p{Cased})", "ς")]), normalizers.Lowercase()]
        if settings.rules > 1:
            steps += replace_all([(folding.REDUNDANT_DOT_PATTERN, "")])
    if settings.terms:
        underscore = f"(?<={_WORD_CHARACTER})_(?={_PATTERNS.word_start})"
        steps += replace_all([(f"{SPACE_PATTERN}+|{underscore}", " ")])
    return normalizers.Sequence([*steps, normalizers.NFC()])


def _hide_from_nfkc(
    settings: Tokenizer, known_characters: Collection[str]
) -> tuple[list[_Substitution], list[_Substitution]]:
    """Return the substitutions before and after NFKC that restrict it to the characters which Lexloom folds.

    Each substitution is a pass over the text, so only the characters of the vocabulary are restored.
    """
    retained, letters, symbols = [], "", ""
    for character in _list_unfolded_characters():
        if all(part in known_characters for part in settings.fold(character)):
            retained.append(character)
        elif _PATTERNS.word.match(character):
            letters += character
        else:
            symbols += character
    placeholders = list(zip(retained, map(chr, _PLACEHOLDERS), strict=False))
    hiding = [(f"[{symbols}{chr(_PLACEHOLDERS[0])}-{chr(_PLACEHOLDERS[-1])}]", _UNKNOWN_SYMBOL), *placeholders]
    if letters:
        hiding.append((f"[{letters}]", _UNKNOWN_LETTER))
    return hiding, [(placeholder, character) for character, placeholder in placeholders]


@cache
def _list_unfolded_characters() -> list[str]:
    """Return the characters that NFKC changes and Lexloom does not, except spaces."""
    folds = folding.build_compatibility_folds() | folding.PUNCTUATION_FOLDS
    return [
        character
        for character in map(chr, range(0x20000))
        if unicodedata.normalize("NFKC", character) != unicodedata.normalize("NFC", character)
        and not (character in folds or character.isspace())
        and folding.fold_text(character, False, None)
    ]


def _build_term_pattern(sorted_keys: Sequence[str]) -> str:
    """Return a pattern for the longest term, with the boundaries of `lexloom.text.terms.mark_terms`."""
    punctuation = f"[{_escape(string.punctuation)}]"
    start = f"(?!(?<={_WORD_CHARACTER}){punctuation})"
    word_continues = f"(?<={_WORD_CHARACTER})(?:{_WORD_CHARACTER}|'{_PATTERNS.word_start})"
    inner_apostrophe = f"(?<={_WORD_CHARACTER}'){_PATTERNS.word_start}"
    stop = rf"(?!{word_continues}|{inner_apostrophe}|(?<={punctuation})\p{{L}})"
    return start + _build_alternation(sorted_keys) + stop


def _build_alternation(sorted_keys: Sequence[str]) -> str:
    """Factor out common prefixes, so that the time of a match does not grow with the number of keys."""

    def iter_branches() -> Iterator[str]:
        for _, group in groupby(filter(None, sorted_keys), lambda key: key[0]):
            keys = list(group)
            prefix = commonprefix(keys)  # noqa: RUF071 (these are not paths)
            yield _escape(prefix) + (_build_alternation([key[len(prefix) :] for key in keys]) if len(keys) > 1 else "")

    return f"(?:{'|'.join(iter_branches())}{'' if sorted_keys[0] else '|'})"


def _escape(text: str) -> str:
    return "".join(f"\\{character}" if character in string.punctuation else character for character in text)
