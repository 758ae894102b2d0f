"""Inputs for the tests of both tokenizers."""

import random

from hypothesis import strategies as st

from lexloom.text.tokenizer import Tokenizer

EDGE_CASE_CHARACTERS = "aZ9 '’‘_-\n\t.@[`{/:éİΣßЖ中٣²\u0301\u0338\ufe0f\u00a0\u2028😀𝐀=़क"
EDGE_CASE_TEXTS = st.lists(st.text(EDGE_CASE_CHARACTERS, max_size=60), max_size=5)

TOKENIZED_EXAMPLES = [
    ("Don’t say 'don't', O'Neil's dogs' 3.14", ["don't", "say", "don't", "o'neil's", "dogs", "3", "14"]),
    ("Cafe\u0301 CAFÉ snake_case", ["café", "café", "snake", "case"]),
    ("हिन्दी ΟΔΟΣ. ❤\ufe0f", ["हिन्दी", "οδος"]),
    ("", []),
]

# Each is a complete grapheme, so that no combining mark follows a symbol.
GRAPHEMES = [*"aaabIic9   '’__-+.#\n\0İΣ中文²½™\u00ad\u200c\u200d\u200b\ufe0f😀𝐀ﬁＡ＋＇ـ\u2011ำก\u3164\xa0"]
GRAPHEMES += ["e\u0301", "يَ", "ｶﾞ", "ന്", "ന്\u200d", "oá"]
STRAY_MARKS = [*"\u0301\u0307\u064e\uff9e"]


def generate_cases(case_count, alphabet=(*GRAPHEMES, *STRAY_MARKS)):
    """Yield seeded tokenizers and texts. The terms are excerpts of the texts, so many of them match."""
    rng = random.Random(0)
    for _ in range(case_count):
        texts = [rng.choices(alphabet, k=rng.randrange(30)) for _ in range(4)]
        settings = {
            "rules": rng.choice([1, 2, 2, 2]),
            "lowercase": rng.random() < 0.7,
            "characters": rng.random() < 0.3,
        }
        if settings["rules"] == 2:
            starts = [(text, rng.randrange(len(text) + 1)) for text in texts * rng.randrange(4)]
            settings["terms"] = ["".join(text[start : start + rng.randrange(2, 8)]) for text, start in starts]
            settings["language"] = rng.choice([None, None, "turkish", "persian", "vietnamese"])
        yield Tokenizer(**settings), list(map("".join, texts))
