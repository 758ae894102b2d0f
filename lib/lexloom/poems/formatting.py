"""Formats the selected sentences as a poem: punctuation, stanzas, a title and a pen name."""

from collections.abc import Sequence
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import regex

from lexloom.arrays import Array
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from lexloom.topics.terms import TermVocabulary

PEN_NAME_SUFFIX = "(a generated pen name)"

_REMOVED_PUNCTUATION = regex.compile(
    r"""["“”„«»「」『』()\[\]\p{Cc}]|(?<!\w)['‘’]|['’](?!\w)|^(?:[^\w$£€¿¡-]|-(?!\d))+"""
)
_TRAILING_PUNCTUATION = regex.compile(r"[\s.,;:!?…–—-]*$", regex.REVERSE)
_NON_LATIN_TERMINATORS = "。！？।؟"
_COMMA_QUANTILE = 0.6  # a line ends with a comma if its cosine with the next line reaches this quantile


def format_stanzas(sentences: Sequence[str], adjacent_cosines: Array, stanza_size: int) -> list[list[str]]:
    """`adjacent_cosines` has the cosine of each line with the next. A final ? or ! is preserved."""
    comma_threshold = np.quantile(adjacent_cosines, _COMMA_QUANTILE)
    lines = []
    for index, sentence in enumerate(sentences):
        cleaned = " ".join(_REMOVED_PUNCTUATION.sub("", sentence).split())
        trailing = next(_TRAILING_PUNCTUATION.finditer(cleaned))
        ends_stanza = (index + 1) % stanza_size == 0 or index >= len(adjacent_cosines)
        if cleaned[-1] in _NON_LATIN_TERMINATORS:
            terminator = ""
        elif "?" in trailing[0]:
            terminator = "?"
        elif "!" in trailing[0]:
            terminator = "!"
        elif not ends_stanza and adjacent_cosines[index] >= comma_threshold:
            terminator = ","
        else:
            terminator = "."
        lines.append(_capitalize_initial(cleaned[: trailing.start()]) + terminator)
    return [lines[start : start + stanza_size] for start in range(0, len(lines), stanza_size)]


def generate_title(sentences: Sequence[str], terms: TermVocabulary, tokenizer: Tokenizer) -> str:
    """Return the words that span the highest-weighted pair of consecutive stems within a line."""
    words_by_line = [tokenizer.split(sentence) for sentence in sentences]
    words = list(chain(*words_by_line))
    line_indices = np.arange(len(words_by_line)).repeat(list(map(len, words_by_line)))
    stems = terms.stems.encode_texts(TokenizedTexts.from_texts(words, tokenizer))
    positions = np.flatnonzero(np.diff(stems.offsets))
    # Stem ids are frequency ranks, so the logarithm approximates idf.
    weights = np.bincount(stems.tokens)[stems.tokens] * np.log(2 + stems.tokens)
    crosses_lines = np.diff(line_indices[positions]) > 0
    pair_scores = np.where(crosses_lines, 0, np.sqrt(weights[:-1] * weights[1:]) / np.diff(positions) ** 0.5)
    if pair_scores.any():
        best_pair = pair_scores.argmax()
        first, last = positions[best_pair], positions[best_pair + 1]
    else:
        first = last = positions[weights.argmax()]
    return " ".join(
        _capitalize_initial(words[index]) if index in (first, last) else words[index]
        for index in range(first, last + 1)
    )


def generate_pen_name(words: Sequence[str], rng: np.random.Generator) -> str:
    """Return two random topic words, with a suffix which states that the name is not a real person's."""
    return " ".join([*map(_capitalize_initial, rng.permutation(list(words))[:2].tolist()), PEN_NAME_SUFFIX])


def _capitalize_initial(text: str) -> str:
    return text[:1].upper() + text[1:]
