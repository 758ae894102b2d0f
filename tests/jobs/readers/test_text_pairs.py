import csv
import json
import unicodedata

import pytest

from lexloom.errors import InputError
from lexloom_jobs.readers.text_pairs import read_text_pairs
from tests.jobs.readers.helpers import write_split

PAIRS = [("A cat, asleep.", "A dog.", 1.5), ('"Go home', "#1 says go", 4.25)]


@pytest.mark.parametrize(
    "content",
    [
        '"A cat, asleep.",A dog.,1.5\n"""Go home",#1 says go,4.25\n',
        '1.5\tA cat, asleep.\tA dog.\n4.25\t"Go home\t#1 says go\n',
        'Satz A;Satz B;Note\nA cat, asleep.;A dog.;1,5\n"""Go home";#1 says go;4,25\n',
        'id,year,sentence1,sentence2,score\n7,2012,"A cat,\nasleep.",A dog.,1.5\n9,2013,"""Go home",#1 says go,4.25\n',
        "\n".join(json.dumps({"label": rating, "text_a": left, "text_b": right}) for left, right, rating in PAIRS),
    ],
)
def test_layouts_give_the_same_pairs(content):
    assert read_text_pairs(write_split(content).file) == PAIRS


def test_sts_benchmark_equals_the_csv_module(data):
    content = unicodedata.normalize("NFC", (data / "similarity/sts-dev.csv").read_text())
    expected = [
        (left.strip(), right.strip(), float(rating)) for left, right, rating in csv.reader(content.splitlines())
    ]
    assert read_text_pairs(write_split(content).file) == expected


@pytest.mark.parametrize(
    "content, message",
    [
        ("a b,c d,1\ne f,g h,1\n", "Every pair in .* has the rating 1"),
        ("a b,c d,1\ne f,,2\ng h,i j,3\nk l,m n,3\n", "line 2: expected two texts and a rating"),
        ('{"text1": "a b", "text2": "c d"}', "expected the columns first text, second text, rating"),
        ("x,a b,c d,1\ny,e f,g h,2\n", "Name them `text1`, `text2` and `score`"),
    ],
)
def test_invalid_pairs_are_rejected(content, message):
    with pytest.raises(InputError, match=message):
        read_text_pairs(write_split(content).file)
