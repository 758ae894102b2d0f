"""Word vectors in the text formats of GloVe, word2vec and fastText, and in word2vec's binary format."""

import gzip
import lzma

import numpy as np
import pytest

from lexloom.errors import InputError
from lexloom_jobs.evaluation.datasets import get_gensim_data_path
from lexloom_jobs.readers.word_vectors import read_vectors
from tests.jobs.readers.helpers import write_split


def format_binary(words, vectors, terminator=b""):
    rows = (
        word + b" " + np.float32(vector).tobytes() + terminator for word, vector in zip(words, vectors, strict=True)
    )
    return f"{len(words)} {len(vectors[0])}\n".encode() + b"".join(rows)


def format_text(words, vectors, has_header=True):
    rows = (
        b" ".join([word, *(b"%r" % value for value in vector)]) for word, vector in zip(words, vectors, strict=True)
    )
    return b"\n".join([b"%d %d" % (len(words), len(vectors[0]))] * has_header + list(rows))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "no_header"), [("lee_fasttext.vec", False), ("test_glove.txt", True)])
def test_vectors_match_gensim(name, no_header):
    from gensim.models import KeyedVectors

    path = get_gensim_data_path(name)
    expected = KeyedVectors.load_word2vec_format(path, no_header=no_header)
    words, vectors = read_vectors(write_split(gzip.compress(path.read_bytes()), "vectors.gz"), "utf-8", None)
    assert words == expected.index_to_key
    np.testing.assert_array_equal(vectors, expected.vectors)


@pytest.mark.parametrize("header", ["", "3 2\n"])
def test_max_words_selects_the_first_words(header):
    words, vectors = read_vectors(write_split(header + "a 1 2\nb 3 4\nc 5 6\n"), "utf-8", 2)
    assert (words, vectors.tolist()) == (["a", "b"], [[1, 2], [3, 4]])


@pytest.mark.parametrize("terminator", [b"", b"\n"], ids=["gensim", "word2vec"])
@pytest.mark.parametrize(("name", "compress"), [("a.bin", bytes), ("a.bin.gz", gzip.compress), ("a.xz", lzma.compress)])
@pytest.mark.parametrize("max_words", [None, 2])
def test_binary_vectors_are_read(name, compress, terminator, max_words):
    words = ["</s>", "雨", *map(str, range(6000))]
    vectors = np.random.default_rng(0).normal(size=(len(words), 7)).astype(np.float32)
    split = write_split(compress(format_binary([*map(str.encode, words)], vectors, terminator)), name)
    actual_words, actual_vectors = read_vectors(split, "utf-8", max_words)
    assert actual_words == words[:max_words]
    np.testing.assert_array_equal(actual_vectors, vectors[:max_words])


def test_binary_vector_that_starts_like_a_text_row_is_read():
    vector = np.frombuffer(b"5\n\0?" + bytes(4), np.float32)
    np.testing.assert_array_equal(
        read_vectors(write_split(format_binary([b"a"], [vector])), "utf-8", None)[1], [vector]
    )


def test_first_of_duplicate_binary_words_is_retained():
    words, vectors = read_vectors(write_split(format_binary([b"a", b"a", b"b"], [[1], [2], [3]])), "utf-8", None)
    assert (words, vectors.tolist()) == (["a", "b"], [[1], [3]])


def test_glove_header_does_not_count_the_unknown_word():
    assert read_vectors(write_split("2 2\na 1 2\nb 3 4\n<unk> 2 3\n"), "utf-8", None)[0] == ["a", "b", "<unk>"]


@pytest.mark.parametrize("format_file", [format_text, format_binary])
@pytest.mark.parametrize(
    ("word", "value", "reason"),
    [
        (b"", 0.5, "a blank word"),
        (b"\t", 0.5, "a blank word"),
        (("长" * 33).encode()[:98], 0.5, "an undecodable word"),
        (b"b", float("nan"), "a value that is not finite"),
        (b"b", float("-inf"), "a value that is not finite"),
    ],
)
def test_unusable_row_is_skipped_and_counted(format_file, word, value, reason, caplog):
    split = write_split(format_file([b"a", word, b"c"], [[1, 2], [value, 0.5], [3, 4]]))
    words, vectors = read_vectors(split, "utf-8", None)
    assert (words, vectors.tolist()) == (["a", "c"], [[1, 2], [3, 4]])
    assert f"Skipped 1 of the 3 rows of {split.file.location} for {reason}, first on line 3." in caplog.messages


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize("word", [b" ", b"\n", b"\xe9\x95"])
def test_unusable_first_row_is_skipped(word, has_header):
    content = format_text([word, "雨".encode()], [[0.5, 0.5], [1, 2]], has_header)
    assert read_vectors(write_split(content), "utf-8", None)[0] == ["雨"]


def test_word_may_contain_spaces():
    assert read_vectors(write_split("\ufeffa 1 2\r\n\r\n. . . 3 4 \r\nb\t5\t6"), "utf-8", None)[0] == [
        "a",
        ". . .",
        "b",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 3\n", "line 2: expected 2 finite numbers"),
        ("a 1 2\nb 0.5 0.4 0.3\n", "line 2: expected a word and 2 numbers"),
        ("a 1 2\nb 1 2\nc one 2\n", "line 3: expected 2 finite numbers"),
        ("a nan 2\n", "at least one row with a word and finite numbers"),
        ("1 2\na 1 2\nb 1 2\n", "declares 1 words, but the file contains 2"),
        ("2 2\ncafé 1\nb 1 2\n", "line 2: expected 2 finite numbers"),
        ("a 1 2\ncafé 1 2\n".encode("cp1252"), "line 2: this is not utf-8 text.*`encoding`"),
        ("a 1 2\n".encode("utf-16-le"), "line 1: a NUL byte"),
        (format_binary([b"a", b"b"], [[1, 2], [3, 4]])[:-1], "declares 2 binary vectors of 2 float32"),
        (b"3000000 1\na \0\0\0\0", "more than 2,000,000 words"),
        (get_gensim_data_path("lee_fasttext_new.bin").read_bytes()[:99], r"is a fastText model.*\.vec"),
        ("a 1 0\nb 1 0 1\n", "line 2: expected a word and 2 numbers"),
        ("1.0 0.5\n0.2 0.3\n", "expected a word before each vector"),
        ("3 2\na 1 2\n", "declares 3 words, but the file contains 1"),
        ("words\n", "line 1: expected a word and from 1"),
    ],
)
def test_malformed_vectors_are_rejected(content, message):
    with pytest.raises(InputError, match=message):
        read_vectors(write_split(content), "utf-8", None)
