"""The word tokenizer. A space stores its tokenizer's settings, so that serving tokenizes exactly as training did."""

import hashlib
import json
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, Self

import regex
from pydantic import Field, field_validator, model_validator

from lexloom.settings import StrictSettings
from lexloom.text.folding import TokenizerLanguage, fold_text
from lexloom.text.patterns import PATTERNS_BY_RULES, SPACE_PATTERN
from lexloom.text.terms import (
    AFTER_SPACE,
    ATTACHED,
    INSIDE_TERM,
    NO_TERM,
    NUMBER,
    TEXT_START,
    Pieces,
    TermTrie,
    classify_piece,
)

MAX_TERM_CHARACTERS = 200
_MAX_HINT_TOKENS = 8
_UNSEGMENTED_CHARACTER = PATTERNS_BY_RULES[1].unsegmented_character
_LONG_UNSEGMENTED_RUN = regex.compile(f"(?:{_UNSEGMENTED_CHARACTER.pattern}){{8,}}", regex.V1)
_SPACE_RUN = regex.compile(f"{SPACE_PATTERN}+")
_VISIBLE_CHARACTER = regex.compile(r"[[\p{L}\p{N}\p{P}\p{S}]--[\p{Default_Ignorable_Code_Point}\u0640]]", regex.V1)


class WordSettings(StrictSettings):
    """The settings that a tokenizer has in common with the `tokenizer` section of a pipeline file."""

    lowercase: bool = True
    characters: bool | None = None  # whether each character of a script without spaces is a word
    rules: Literal[1, 2] = 2
    language: TokenizerLanguage | None = None
    terms: tuple[str, ...] = Field((), repr=False)

    @field_validator("terms", mode="before")
    @classmethod
    def _convert_terms(cls, terms: Any) -> Any:
        if not isinstance(terms, list | tuple):
            raise ValueError("should be a list, as in [c++, new york]")
        return tuple(terms)

    @model_validator(mode="after")
    def _validate_rules(self) -> Self:
        for key, value in self if self.rules == 1 else ():
            if value and key not in ("lowercase", "characters", "rules"):
                raise ValueError(f"{key} requires rules: 2")
        return self


class Tokenizer(WordSettings):
    """A word is a run of letters, digits and combining marks, with apostrophes allowed inside it.

    Each of `terms` is one token too. docs/tokenizer.md describes the rules.

    Example:
        >>> Tokenizer(terms=("c++", "new york")).split("C++ in New York's ﬁrst New  York oﬃce")
        ['c++', 'in', 'new', "york's", 'first', 'new york', 'office']
    """

    __slots__ = ("_trie",)  # unlike a cached property, a slot is not copied by `model_copy` or pickled

    lowercase_fallback: bool = False  # whether a term also matches text whose lowercase form it is

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Return the tokenizer whose `to_stored` gave `values`, in this release or an earlier one."""
        return cls(**{"rules": 1, **values})

    def to_stored(self) -> dict[str, Any]:
        """Return JSON values. With `rules` 1 they are those of format 1."""
        values = self.model_dump(include={"lowercase", "characters"})
        if self.rules > 1:
            values |= {"rules": self.rules} | self.model_dump(mode="json", exclude_defaults=True)
        return values

    @property
    def cache_key_fields(self) -> dict[str, Any]:
        """`to_stored` with a digest for the terms, since every manifest repeats the settings of its stage."""
        values = self.to_stored()
        if self.terms:
            digest = hashlib.sha256(json.dumps(self.terms).encode()).hexdigest()[:32]
            values["terms"] = f"{len(self.terms)} with digest {digest}"
        return values

    @property
    def format_version(self) -> int:
        """The lowest stored format whose readers apply these settings correctly."""
        return 1 if self.rules == 1 else 2

    def is_compatible(self, other: Tokenizer) -> bool:
        """Return whether spaces with these two tokenizers can be aligned.

        Other terms or rules only add and remove words, as another corpus does.
        """
        left, right = ((item.lowercase, bool(item.characters), item.language) for item in (self, other))
        return left == right

    def format_split_hint(self, word: str, *, suggests_terms: bool = True) -> str:
        """Return a sentence to append to a failed lookup of `word` if it is not one token, and otherwise nothing."""
        if self.rules == 1:  # it has no terms, and its words may be the names of a graph's nodes
            return " Give one word." if len(word.split()) > 1 else ""
        tokens = self.split(word)
        if not word.strip() or tokens == [self.normalize(word.strip())]:
            return ""
        listing = ", ".join(map(repr, tokens[:_MAX_HINT_TOKENS])) + ", ..." * (len(tokens) > _MAX_HINT_TOKENS)
        advice = "; add it to tokenizer.terms" if suggests_terms else ""
        return f" {word!r} {f'is split into {listing}' if tokens else 'has no word'}{advice}."

    def separate_characters(self, text: str) -> str:
        if not self.characters or text.isascii():
            return text
        return PATTERNS_BY_RULES[self.rules].unsegmented_character.sub(r" \g<0> ", text)

    def fold(self, text: str) -> str:
        """Return `text` with each word and symbol in its normalized form. It adds and removes no space."""
        if self.rules > 1:
            return fold_text(text, self.lowercase, self.language)
        if self.lowercase:
            text = text.lower()
        return unicodedata.normalize("NFC", text.replace("’", "'").replace("‘", "'"))

    def normalize(self, text: str) -> str:
        """Return the form that the word or term `text` has in a vocabulary."""
        if self.terms and not (text.isascii() and text.isalnum()):
            marks = self._mark_terms(self.split_pieces(text))
            if marks and marks[0] >= 0 and marks.count(INSIDE_TERM) == len(marks) - 1:
                return self.trie.tokens[marks[0]]
        return self.fold(text)

    def split(self, text: str) -> list[str]:
        """Return the normalized tokens of `text`."""
        if not self.terms:
            # The rules agree on ASCII, and the first version's pattern is faster.
            words = PATTERNS_BY_RULES[1 if text.isascii() else self.rules].word.findall(self.separate_characters(text))
            return self.fold(" ".join(words)).split()
        pieces, term_tokens = self.split_pieces(text), self.trie.tokens
        return [
            term_tokens[mark] if mark >= 0 else piece
            for piece, mark in zip(pieces.texts, self._mark_terms(pieces), strict=True)
            if mark >= 0 or (mark == NO_TERM and classify_piece(piece) >= NUMBER)
        ]

    def split_pieces(self, text: str) -> Pieces:
        """Return the words and symbols of `text`, which terms are matched against."""
        matches = [match for match in PATTERNS_BY_RULES[2].piece.findall(self.separate_characters(text)) if match[1]]
        if not matches:
            return Pieces([], [])
        spaces, surface_forms = zip(*matches, strict=True)
        gaps = [TEXT_START, *(AFTER_SPACE if space else ATTACHED for space in spaces[1:])]
        return Pieces(self.fold(" ".join(surface_forms)).split(" "), gaps)

    def list_case_variants(self, pieces: list[str]) -> list[list[str]]:
        """Return the forms of the normalized `pieces` that a term may match, in order of precedence."""
        if self.lowercase_fallback and pieces:
            return [pieces, fold_text(" ".join(pieces), True, self.language).split(" ")]
        return [pieces]

    @property
    def trie(self) -> TermTrie:
        if not hasattr(self, "_trie"):
            object.__setattr__(self, "_trie", _build_trie(self))
        return self._trie  # type: ignore[attr-defined]

    def _mark_terms(self, pieces: Pieces) -> list[int]:
        return self.trie.match(self.list_case_variants(pieces.texts), pieces.gaps)


@lru_cache(maxsize=2)  # each task of a worker unpickles an equal tokenizer
def _build_trie(tokenizer: Tokenizer) -> TermTrie:
    trie = TermTrie()
    for term in tokenizer.terms:
        trie.add_term(_SPACE_RUN.sub(" ", tokenizer.fold(term)).strip(), tokenizer.split_pieces(term))
    return trie


def check_term(term: str) -> str:
    """Return `term`. Raise ValueError if it cannot be a token."""
    if not _VISIBLE_CHARACTER.search(term):
        raise ValueError("a term needs a letter, a digit or a symbol")
    if len(term) > MAX_TERM_CHARACTERS:
        raise ValueError(f"a term may have up to {MAX_TERM_CHARACTERS} characters")
    return term


def has_unsegmented_script(texts: Sequence[str]) -> bool:
    """Return whether over a quarter of the text is in runs of a script without spaces, too long to be words."""
    prefixes = [text[:10_000] for text in texts]
    unsegmented_length = sum(len(run) for prefix in prefixes for run in _LONG_UNSEGMENTED_RUN.findall(prefix))
    return unsegmented_length > 0.25 * sum(map(len, prefixes))


def has_unsegmented_letter(text: str) -> bool:
    """Return whether `text` has a letter of a script without spaces."""
    return _UNSEGMENTED_CHARACTER.search(text) is not None
