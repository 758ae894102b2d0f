"""Stems and stop words, by language."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

Language = Literal[
    "arabic", "catalan", "czech", "danish", "dutch", "english", "finnish", "french", "german", "greek", "hindi",
    "hungarian", "indonesian", "italian", "norwegian", "persian", "polish", "portuguese", "romanian", "russian",
    "spanish", "swedish", "turkish", "ukrainian", "none",
]  # fmt: skip
_CLITICS = {
    "english": re.compile(r"^.*n't$|'(s|d|m|re|ve|ll)$", re.IGNORECASE),  # only stop words end in n't
    **dict.fromkeys(("french", "italian", "catalan"), re.compile(r"^\w{1,5}'")),
}


def load_stop_words(language: str) -> list[str]:
    if language == "english":  # the English list of `stop_words` contains content words such as "world" and "home"
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return sorted(ENGLISH_STOP_WORDS)
    from stop_words import get_stop_words

    return sorted(get_stop_words(language)) if language != "none" else []


def stem_words(
    words: Sequence[str], language: str, stop_words: Collection[str], *, keep_symbols: bool = False
) -> list[str]:
    """Return the stem of each word, or an empty string for a word that is filtered out.

    Those are the stop words and, unless `keep_symbols` is set, numbers and single ASCII characters.
    """
    import Stemmer

    clitic = _CLITICS.get(language)
    excluded = {*stop_words, ""}
    bases = [clitic.sub("", word) if clitic and "'" in word else word for word in words]
    filter_mask = [
        word.lower() in excluded or base.lower() in excluded or (not keep_symbols and _is_symbol(base))
        for word, base in zip(words, bases, strict=True)
    ]
    stems = bases if language == "none" else Stemmer.Stemmer(language, 0).stemWords(bases)
    return ["" if is_filtered else stem for stem, is_filtered in zip(stems, filter_mask, strict=True)]


def _is_symbol(word: str) -> bool:
    return word.isnumeric() or (len(word) == 1 and word.isascii())
