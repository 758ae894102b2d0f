from hypothesis import given
from hypothesis import strategies as st

from lexloom.text.sentences import iter_sentence_spans


def split_sentences(text):
    return [text[start:stop] for start, stop in iter_sentence_spans(text)]


def test_sentence_boundaries_handle_abbreviations_quotes_and_cjk():
    text = "  Dr. Lee paid 3.50 for\nit. “Why?”  J. Doe left No. 5! So do I.\nA title\n\n雨が降る。はい\n"
    assert split_sentences(text) == [
        "Dr. Lee paid 3.50 for\nit.",
        "“Why?”",
        "J. Doe left No. 5!",
        "So do I.",
        "A title",
        "雨が降る。",
        "はい",
    ]


@given(st.text("aB .!?\n”"))
def test_sentences_cover_all_non_whitespace_characters(text):
    assert "".join("".join(split_sentences(text)).split()) == "".join(text.split())
