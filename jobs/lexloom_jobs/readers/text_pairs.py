"""Reads pairs of texts with ratings of their similarity."""

import unicodedata

from lexloom.errors import InputError
from lexloom.evaluation import RatedPairs
from lexloom.tabular.table_reader import TableReader
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.readers.evaluation_sets import select_pair_columns
from lexloom_jobs.readers.text_table import open_text_table

_TEXT_NAME = "(s|sent|sentence|text|question|q|doc|document|phrase|w|word|term)"
_COLUMNS = {
    "first text": [f"{_TEXT_NAME}[1a]|first|left"],
    "second text": [f"{_TEXT_NAME}[2b]|second|right"],
    "rating": ["(similarity|relatedness|gold)?(score|rating)|sim|similarity|relatedness", "label|isduplicate|mean"],
}
_DESCRIPTION = "two texts and a rating"
_HINT = "Name them `text1`, `text2` and `score`"


def read_text_pairs(file: CorpusFile) -> RatedPairs:
    """Read two texts and a rating per row. Raise InputError if the file is malformed, or all ratings are equal."""
    with open_text_table(file, _COLUMNS, 3) as table:
        if isinstance(table.source, TableReader) and len(table.find_named_columns(_COLUMNS)) < 2:
            columns = select_pair_columns(table.source, _DESCRIPTION, f". {_HINT}")
        else:
            columns = table.select_columns(_COLUMNS, _HINT)
        rows = table.read_rows(columns, _DESCRIPTION)
        ratings = table.parse_numbers(rows, 2, _DESCRIPTION)
    if len(set(ratings)) < 2:
        message = f"Every pair in {file.location} has the rating {ratings[0]:g}. A correlation needs different ratings."
        raise InputError(message, path=file.location)
    return [
        (unicodedata.normalize("NFC", cells[0]), unicodedata.normalize("NFC", cells[1]), rating)
        for (_, cells), rating in zip(rows, ratings, strict=True)
    ]
