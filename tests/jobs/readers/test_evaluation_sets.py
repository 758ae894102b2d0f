"""Rated pairs and analogies."""

from pathlib import Path

import pytest

from lexloom.errors import InputError
from lexloom_jobs.readers.evaluation_sets import read_analogies
from tests.jobs.readers.helpers import RATED_PAIRS, iter_table_variants, read_pair_text

ANALOGIES = "a b c d\n: plurals\ne\tf\tg\th\n"


@pytest.mark.parametrize("header", [["source", "target", "weight"], ["word1", "word2", "w"], ["x", "y", "z"]])
def test_pairs_are_read_in_every_dialect(header):
    for content in iter_table_variants(header, RATED_PAIRS):
        assert list(map(list, read_pair_text(content))) == RATED_PAIRS, content


@pytest.mark.parametrize(
    "content",
    [
        "# ratings\na b 1.5\n",
        "\ufeffWord 1,Word 2,Mean\r\na,b,1.5",
        '"a";"b";"1,5"\n;;\n',
        "Our ratings of 2020\nscore,first,second\n1.5,a,b",
        ",w1,w2,mean\n0,a,b,1.5",
        "POS\tw1\tw2\tmean\nN\ta\tb\t1.5",
        "0,1,2\na,b,1.5",
        "x,y,mean,note\na,b,1.5,",
        "word1\tword2\tPOS\tSimLex999\tSD(SimLex)\na\tb\tN\t1.5\t0.2",
    ],
)
def test_word_and_rating_columns_are_identified(content):
    assert read_pair_text(content) == [("a", "b", 1.5)]


def test_several_numeric_columns_without_a_rating_name_are_rejected():
    with pytest.raises(InputError, match="2 numeric columns"):
        read_pair_text("w1,w2,x,y\na,b,1.5,0.2")


def test_title_ending_in_a_year_is_skipped_above_tab_delimited_pairs():
    assert read_pair_text("Ratings of 2024\ncat\tdog\t7\nsun\tmoon\t5") == [("cat", "dog", 7), ("sun", "moon", 5)]


def test_title_ending_in_a_year_is_rejected_above_space_delimited_pairs():
    with pytest.raises(InputError, match="line 1: this may be a title"):
        read_pair_text("Ratings of 2024\ncat dog 7\nsun moon 5")


@pytest.mark.parametrize("prefix", ["word1,word2,score\ncat,dog,", "cat,dog,n/a", "cat,dog,7.5x", "cat,dog\ncow,pig"])
def test_malformed_first_pair_is_not_skipped_as_a_title(prefix):
    with pytest.raises(InputError, match=r"line [12]: expected two words"):
        read_pair_text(f"{prefix}\nsun,moon,5\na,b,3\nc,d,1")


def test_first_pair_with_another_delimiter_is_not_skipped_as_a_title():
    with pytest.raises(InputError, match="line 1: expected two words and a number"):
        read_pair_text("x y 7\na,b,1\nc,d,2\ne,f,3")


def test_row_numbers_are_not_ratings():
    with pytest.raises(InputError, match="line 1: expected two words and a number"):
        read_pair_text(",word1,word2\n0,a,b\n1,c,d")


def test_analogies_are_rejected_as_pairs():
    with pytest.raises(InputError, match="two words and a number"):
        read_pair_text(ANALOGIES)


def test_analogies_are_grouped_by_category():
    Path("analogies.txt").write_text(ANALOGIES)
    assert read_analogies(Path("analogies.txt")) == {"all": [list("abcd")], "plurals": [list("efgh")]}


@pytest.mark.parametrize(
    "template",
    [
        ",type,word1,word2,word3,target\n0,plural,{0}\n1,past,{1}\n2,,,,,\n",
        "Category,A,B,C,D\nplural,{0}\npast,{1}\n",
        "id,Word 1,Word 2,Word 3,Word 4,relation\n1,{0},plural\n2,{1},past\n",
    ],
)
def test_column_names_the_category_of_an_analogy(template):
    questions = {"plural": ["type", "types", "dog", "dogs"], "past": ["go", "went", "see", "saw"]}
    Path("analogies.csv").write_text(template.format(*map(",".join, questions.values())))
    assert read_analogies(Path("analogies.csv")) == {name: [words] for name, words in questions.items()}


def test_analogy_columns_are_found_by_name():
    Path("analogies.csv").write_text("target,word3,note,word2,word1\ndogs,dog,easy,cats,cat\n")
    assert read_analogies(Path("analogies.csv")) == {"all": [["cat", "cats", "dog", "dogs"]]}


def test_unnamed_fifth_column_of_analogies_is_rejected():
    Path("analogies.csv").write_text("plural,type,types,dog,dogs\nplural,car,cars,day,days\n")
    with pytest.raises(InputError, match=r"got 5.*`category`"):
        read_analogies(Path("analogies.csv"))


@pytest.mark.parametrize("empty_cells", [",,", "NaN,NaN,NaN"])
@pytest.mark.parametrize("header", ["", ",word1,word2,similarity\n"])
@pytest.mark.parametrize(("pair_count", "empty_index"), [(2, 2), (5, 5), (5, 2)])
def test_numbered_empty_row_is_skipped(header, empty_cells, pair_count, empty_index):
    rows = [",".join(map(str, pair)) for pair in RATED_PAIRS[:pair_count]]
    rows.insert(empty_index, empty_cells)
    content = header + "".join(f"{index},{row}\n" for index, row in enumerate(rows))
    assert list(map(list, read_pair_text(content))) == RATED_PAIRS[:pair_count]


def test_missing_file_is_an_input_error():
    with pytest.raises(InputError, match=r"Cannot read missing\.txt"):
        read_analogies(Path("missing.txt"))
