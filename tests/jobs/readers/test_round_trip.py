"""Random valid tables, written by other libraries in varied forms, must be read back exactly."""

import csv
import io
from pathlib import Path
from random import Random

import numpy as np
import pandas
import pytest

from lexloom_jobs.readers.evaluation_sets import read_analogies
from lexloom_jobs.readers.matrices import read_count_matrix, read_matrix
from lexloom_jobs.readers.word_vectors import read_vectors
from tests.jobs.readers.helpers import list_edges, read_edge_text, read_pair_text, write_split

SEEDS = range(100)
WORDS = ["cat", "dog", "café", "東京", "o'clock", "e-mail", "u.s.", "x2", "end", "score", "c++"]
NULL_LIKE_WORDS = ["null", "nan", "inf"]  # valid words, but ambiguous as the labels of a matrix
QUOTED_WORDS = ["new york", "paris, texas", "a;b", "a|b", 'the "end"']


def generate_number(rng):
    """Return a positive number. It never has exactly three decimals, which the readers reject as ambiguous."""
    return rng.choice([float(rng.randint(1, 999)), rng.randint(1, 9999) / 100, rng.randint(1, 9) / 10**7, rng.random()])


def generate_pairs(rng):
    words = WORDS + NULL_LIKE_WORDS + rng.choice([[], QUOTED_WORDS])
    return [[*rng.sample(words, 2), generate_number(rng)] for _ in range(rng.choice([1, 2, 3, 10, 120]))]


def generate_matrix(rng, row_count, column_count):
    return np.array([generate_number(rng) for _ in range(row_count * column_count)]).reshape(row_count, column_count)


def format_frame(rng, frame, *, header, index, has_known_names=False):
    delimiter = rng.choice(" \t,;|")
    options = {"decimal": rng.choice(".,"), "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])}
    if delimiter == " " and not has_known_names:
        options["decimal"] = "."  # `a b 0,5` could also be two comma-delimited cells
    if delimiter == " " and index:
        options["index_label"] = "id"  # consecutive spaces are one delimiter, so a cell cannot be empty
    content = frame.to_csv(sep=delimiter, header=header, index=index, **options)
    content = rng.choice(["", "", "\ufeff", "# exported\n"]) + content
    return content.replace("\n", rng.choice(["\n", "\r\n", "\r"]))


def format_pairs(rng, rows, names):
    """With a header, the table may have an index column, and the number may be in any column."""
    frame = pandas.DataFrame(rows, columns=names)
    if rng.random() < 0.4:
        return format_frame(rng, frame, header=False, index=False)
    frame.insert(rng.randint(0, 2), names[2], frame.pop(names[2]))
    return format_frame(rng, frame, header=True, index=rng.choice([False, True]), has_known_names=True)


def test_rated_pairs_round_trip():
    for rng in map(Random, SEEDS):
        rows = generate_pairs(rng)
        content = format_pairs(rng, rows, ["Word 1", "Word 2", "score"])
        assert list(map(list, read_pair_text(content))) == rows, content


def test_weighted_edges_round_trip():
    for rng in map(Random, SEEDS):
        rows = generate_pairs(rng)
        if rng.random() < 0.3:
            rows = [[*map(str, rng.sample(range(50), 2)), weight] for _, _, weight in rows]
        content = format_pairs(rng, rows, ["source", "target", "weight"])
        assert list_edges(read_edge_text(content)) == rows, content


def test_analogies_round_trip():
    for rng in map(Random, SEEDS):
        categories = rng.sample(["plurals", "capital-world", "past tense"], rng.randint(1, 3))
        analogies = {name: [rng.sample(WORDS, 4) for _ in range(rng.randint(1, 5))] for name in categories}
        buffer = io.StringIO()
        writer = csv.writer(
            buffer, delimiter=rng.choice(" \t,;|"), quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        )
        for name, questions in analogies.items():
            writer.writerows([[f": {name}"], *questions])
        Path("analogies.txt").write_text(buffer.getvalue())
        assert read_analogies(Path("analogies.txt")) == analogies, buffer.getvalue()


def test_matrix_from_pandas_round_trips():
    for rng in map(Random, SEEDS):
        row_count, column_count = rng.randint(2, 8), rng.randint(2, 8)
        matrix = generate_matrix(rng, row_count, column_count) * rng.choice([1, -1])
        frame = pandas.DataFrame(matrix, rng.sample(WORDS, row_count), rng.sample(WORDS, column_count))
        content = format_frame(rng, frame, header=rng.choice([False, True]), index=rng.choice([False, True]))
        assert read_matrix(write_split(content)).tolist() == matrix.tolist(), content


def test_matrix_from_numpy_round_trips():
    for rng in map(Random, SEEDS):
        matrix = generate_matrix(rng, rng.randint(1, 8), rng.randint(1, 8)) * rng.choice([1, -1])
        buffer = io.StringIO()
        number_format = rng.choice(["%.18e", "%s", "%26.17g"])
        np.savetxt(buffer, matrix, number_format, rng.choice([" ", "\t", ",", ", "]), header=rng.choice(["", "a b"]))
        assert read_matrix(write_split(buffer.getvalue())).tolist() == matrix.tolist(), buffer.getvalue()


def test_count_matrix_round_trips():
    for rng in map(Random, SEEDS):
        words = rng.sample(WORDS, rng.randint(2, 8))
        expected = np.tril(generate_matrix(rng, len(words), len(words)))
        expected[expected > 500] = 0
        frame = pandas.DataFrame(expected + np.tril(expected, -1).T, words, words)
        content = format_frame(rng, frame, header=rng.choice([False, True]), index=rng.choice([False, True]))
        actual = np.zeros_like(expected)
        for band in read_count_matrix(write_split(content), words):
            actual[band.rows, band.columns] = band.values
        assert actual.tolist() == expected.tolist(), content


@pytest.mark.parametrize("has_header", [False, True], ids=["glove", "word2vec"])
def test_word_vectors_round_trip(has_header):
    for rng in map(Random, SEEDS):
        words = rng.sample(
            [*WORDS, *NULL_LIKE_WORDS, "1984", ",", '"', "#", "a\u00a0b", "\u3000", "\x85"], rng.randint(1, 8)
        )
        vectors = generate_matrix(rng, len(words), rng.randint(1, 6)).astype(np.float32) * rng.choice([1, -1])
        delimiter, line_ending = rng.choice(" \t"), rng.choice(["\n", " \n", "\r\n"])
        lines = [delimiter.join([word, *map(str, vector)]) for word, vector in zip(words, vectors, strict=True)]
        if has_header:
            lines.insert(0, f"{len(words)} {vectors.shape[1]}")
        content = line_ending.join(lines)
        actual_words, actual_vectors = read_vectors(write_split(content), "utf-8", None)
        assert (actual_words, actual_vectors.tolist()) == (words, vectors.tolist()), content
