"""Dense matrices, count matrices and their word lists."""

import pandas
import pytest

from lexloom.errors import InputError
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.readers.matrices import read_count_matrix, read_matrix, read_word_list
from tests.jobs.readers.helpers import iter_table_variants, write_split

MATRIX = [[0.5, 2.0, 7.25], [2.0, 0.0, 1.5], [7.25, 1.5, 30.0]]
WORDS = ["x", "y", "z"]
LABELED_ROWS = [[word, *row] for word, row in zip(WORDS, MATRIX, strict=True)]
WITH_AND_WITHOUT_LABELS = pytest.mark.parametrize(
    ("header", "rows"), [(WORDS, MATRIX), (["word", *WORDS], LABELED_ROWS)], ids=["unlabeled", "labeled"]
)
FRAME = pandas.DataFrame([[5, 1, 2], [1, 0, 3], [2, 3, 9]])


@WITH_AND_WITHOUT_LABELS
def test_matrix_is_read_in_every_dialect(header, rows):
    for content in iter_table_variants(header, rows):
        assert read_matrix(write_split(content)).tolist() == MATRIX, content


@WITH_AND_WITHOUT_LABELS
def test_count_matrix_is_read_in_every_dialect(header, rows):
    for content in iter_table_variants(header, rows):
        [band] = read_count_matrix(write_split(content), WORDS)
        assert band.values.tolist() == [0.5, 2, 7.25, 1.5, 30], content


@pytest.mark.parametrize(
    "content", ["0,1.5\n1.5,2\n", "0;1,5\r\n1,5;2", "0, 1.5e0\n\n1.5, 2", '"0","1.5",\n,,\n"1.5","2",']
)
def test_count_matrix_yields_the_nonzero_lower_triangle(content):
    [band] = read_count_matrix(write_split(content), ["a", "b"])
    assert (band.rows.tolist(), band.columns.tolist(), band.values.tolist()) == ([1, 1], [0, 1], [1.5, 2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0,1\n2,0\n", "not symmetric: row 1"),
        ("b,a\n0,1\n1,0\n", "the label 'b' where the word list has 'a'"),
        ("b,0,1\na,1,0\n", "the label 'b' where the word list has 'a'"),
        ("0,x\n1,0\n", "line 1: expected 2 finite numbers"),
        ("0;1.200\n1.200;0\n", "line 1: the separator in 1.200"),
        ("0\t1,200\n1,200\t0\n", "line 1: the separator in 1,200"),
        ("0,5;1.200\n1.200;0\n", "line 1: the separator in 1.200"),
        ('0,"1,200"\n"1,200",0\n', "line 1: the separator in 1,200"),
        ("0,1\n", "has 1 rows"),
        ("0,1\n1,0\n0,0\n", "line 3: there are more rows"),
        ("0,1\n1,-1\n", "line 2: a count is negative"),
    ],
)
def test_malformed_count_matrix_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        list(read_count_matrix(write_split(content), ["a", "b"]))


@pytest.mark.parametrize("labels", [range(3), WORDS], ids=["default", "words"])
def test_pandas_labels_are_dropped(labels):
    content = FRAME.set_axis(labels).set_axis(labels, axis=1).to_csv()
    assert read_matrix(write_split(content)).tolist() == FRAME.to_numpy().tolist()


def test_pandas_default_header_without_an_index_is_rejected():
    with pytest.raises(InputError, match="line 1: this row looks like pandas' header"):
        read_matrix(write_split(FRAME.to_csv(index=False)))


@pytest.mark.parametrize("header", [",10,20,31", "country,2019,2020,2021"])
def test_numeric_column_labels_are_a_header(header):
    assert read_matrix(write_split(f"{header}\nann,4,0,3\nbob,1,2,5")).tolist() == [[4, 0, 3], [1, 2, 5]]


def test_word_list_drops_quotes_empty_cells_and_counts():
    assert read_word_list(write_split('the,\n"cat"\nsat 100\n1984\n,\n'), Tokenizer()) == [
        "the",
        "cat",
        "sat",
        "1984",
        ",",
    ]
