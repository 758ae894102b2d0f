"""The regular expressions of each version of the word rules. Their syntax is common to `regex` and Oniguruma."""

from dataclasses import dataclass
from functools import cached_property

import regex

# The zero-width space separates words. The Arabic tatweel only stretches one.
IGNORABLE_PATTERN = "[[\\p{Default_Ignorable_Code_Point}&&[^\u200b]]\u0640]"
SPACE_PATTERN = "[\\s\\x00-\\x1f\u200b]"
_HALFWIDTH_VOICING_MARKS = "\uff9e\uff9f"  # letters by their category
_UNSEGMENTED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


@dataclass(frozen=True)
class WordPatterns:
    """Each field is a character class."""

    word_start: str
    # A combining mark cannot start a word: elsewhere it belongs to a symbol, like the variation selector of an emoji.
    mark: str
    apostrophe: str
    unsegmented_letter: str  # of a script without spaces
    ignorable: str | None = None  # a subset of `mark`

    @cached_property
    def word(self) -> regex.Pattern[str]:
        run = f"{self.word_start}[{self.word_start}{self.mark}]*"
        joint = f"{self.apostrophe}{self.ignorable}*" if self.ignorable else self.apostrophe
        return regex.compile(f"{run}(?:{joint}{run})*", regex.V1)

    @cached_property
    def unsegmented_character(self) -> regex.Pattern[str]:
        return regex.compile(f"{self.unsegmented_letter}{self.mark}*", regex.V1)

    @cached_property
    def piece(self) -> regex.Pattern[str]:
        """Captures a space if there is one, and then a word, one symbol or the end. In `a_b`, `_` is a space."""
        underscore = f"(?=_{self.word_start})(?<={self.word_start}{self.mark}*)_"
        gap = f"(?:({SPACE_PATTERN}|{underscore})|{self.ignorable})*+"
        return regex.compile(f"{gap}({self.word.pattern}|.|$)", regex.V1 | regex.DOTALL)


PATTERNS_BY_RULES = {
    1: WordPatterns(r"[\p{L}\p{N}]", r"\p{M}", "['’‘]", rf"[[{_UNSEGMENTED_SCRIPTS}]&&\p{{L}}]"),
    2: WordPatterns(
        rf"[[\p{{L}}\p{{N}}]&&[^{IGNORABLE_PATTERN}{_HALFWIDTH_VOICING_MARKS}]]",
        rf"[\p{{M}}{IGNORABLE_PATTERN}{_HALFWIDTH_VOICING_MARKS}]",
        "['’‘\uff07]",
        rf"[[{_UNSEGMENTED_SCRIPTS}\uff70]&&\p{{L}}]",
        IGNORABLE_PATTERN,
    ),
}
