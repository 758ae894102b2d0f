"""The fields of InputError, and the settings that its message mentions."""

import pickle
from pathlib import Path

import pytest

from lexloom.errors import InputError, Setting
from lexloom_jobs.cli.corpus_options import translate_setting_errors
from lexloom_jobs.utils.errors import prefix_errors
from tests.support import run_cli_expecting_error, write_jsonl


def raise_error():
    field = "corpus.unit"
    message = t"no field {field!r} in {1000:,} records. Set {Setting('corpus.text_field')}."
    raise InputError(message, setting=["corpus", "text_field"], path=Path("a.csv"), line=3)


def assert_error_is_intact(error):
    assert (error.setting, error.path, error.line) == (("corpus", "text_field"), "a.csv", 3)
    assert str(error) == "no field 'corpus.unit' in 1,000 records. Set corpus.text_field."
    with pytest.raises(InputError) as raised, translate_setting_errors():
        raise error
    assert str(raised.value) == "no field 'corpus.unit' in 1,000 records. Set --text-field."


def test_fields_survive_spark_serialization():
    from lexloom_jobs.engines.spark_engine import _decode_error, _run_task

    with pytest.raises(RuntimeError) as raised:
        _run_task(raise_error)
    assert_error_is_intact(_decode_error(f"Traceback: {raised.value}\n\tat org.apache.spark"))


@pytest.mark.slow
def test_fields_survive_ray_serialization():
    from ray.exceptions import RayTaskError

    with pytest.raises(InputError) as raised:
        raise_error()
    received = pickle.loads(pickle.dumps(RayTaskError("task", "traceback", raised.value)))
    assert_error_is_intact(received.as_instanceof_cause().cause)


def test_prefix_errors_replaces_only_the_setting():
    with pytest.raises(InputError) as raised, translate_setting_errors(), prefix_errors("spaces", "words"):
        raise_error()
    assert (raised.value.setting, raised.value.path, raised.value.line) == (("spaces", "words"), "a.csv", 3)
    assert str(raised.value) == "spaces.words: no field 'corpus.unit' in 1,000 records. Set --text-field."


@pytest.mark.slow
def test_user_text_that_resembles_a_setting_is_unchanged():
    write_jsonl(Path("corpus.unit.jsonl"), [{"corpus.format": "a b c"}])
    message = run_cli_expecting_error("init", "corpus.unit.jsonl", "--text-field", "corpus.encoding")
    assert "corpus.unit.jsonl, line 1: no field 'corpus.encoding' (--text-field)" in message
    assert "The fields are: 'corpus.format'" in message
