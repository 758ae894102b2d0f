"""Validation of the `corpus` section."""

import pytest

from lexloom.errors import InputError
from lexloom.settings import validate_settings
from lexloom_jobs.config.corpus import CorpusSettings


def test_text_field_list_of_one_equals_the_string():
    corpus = CorpusSettings(path="a", text_field=["body"])
    assert corpus.model_dump(include={"text_field", "unit"}) == {"text_field": "body", "unit": "line"}


@pytest.mark.parametrize("value", [[], 3, ["a", 3]])
def test_invalid_text_field_is_rejected(value):
    with pytest.raises(InputError, match=r"^text_field: should be a string or a non-empty list of strings"):
        validate_settings(CorpusSettings, {"path": "a", "text_field": value})
