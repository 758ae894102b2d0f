import json

import numpy as np
import pytest

from lexloom.directions import without_direction
from lexloom.methods import imported
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import WordVectorsInput

WORDS = ["<UNK>", "the", "snow", "Apple", "apple"]
TEXT = "The Snow Apple APPLE hail"
EXPECTED_ROWS = [1, 2, 3, 4]
EXPECTED_EMBEDDING = [[0, 0.25, 0.25, 0.25, 0.25]]


def import_words(vocabulary=WORDS, **settings):
    return imported.train(
        imported.Settings(path="vectors.txt"),
        WordVectorsInput(vocabulary, np.eye(len(vocabulary), dtype=np.float32), Tokenizer(**settings)),
    )


@pytest.mark.parametrize("use_compiled_tokenizer", [False, True])
def test_embed_tries_exact_then_lowercase_form(monkeypatch, use_compiled_tokenizer):
    for module in "lexloom.spaces.words", "lexloom.text.tokenized_texts":
        monkeypatch.setattr(f"{module}.should_use_compiled_tokenizer", lambda texts: use_compiled_tokenizer)
    np.testing.assert_array_equal(import_words().embed([TEXT]), EXPECTED_EMBEDDING)


def test_word_lookups_fall_back_to_lowercase():
    space = import_words()
    assert [space.row(word) for word in TEXT.split() if word in space] == EXPECTED_ROWS


def test_encode_falls_back_to_lowercase():
    np.testing.assert_array_equal(next(import_words().encode([TEXT])).cloud, np.eye(5)[EXPECTED_ROWS])


def test_trace_falls_back_to_lowercase():
    assert import_words().trace(TEXT).tokens == WORDS[1:]


def test_derived_space_retains_the_fallback_after_reopening(tmp_path):
    identity = np.eye(5, dtype=np.float32)
    without_direction(import_words().apply_rotation(identity), identity[0]).save(tmp_path)
    np.testing.assert_array_equal(imported.METHOD.open_space(tmp_path).embed([TEXT]), EXPECTED_EMBEDDING)


@pytest.mark.parametrize(("vocabulary", "expected_format"), [(WORDS, 2), (["the", "snow"], 1), (["THE", "1"], 1)])
def test_format_of_first_rules_is_2_only_if_the_fallback_can_apply(tmp_path, vocabulary, expected_format):
    import_words(vocabulary, rules=1).save(tmp_path)
    assert json.loads((tmp_path / "space.json").read_text()).get("format", 1) == expected_format


def test_format_1_space_stays_case_sensitive(tmp_path):
    import_words().save(tmp_path)
    metadata = {"tokenizer": {"lowercase": False}, "singular_values": [], "singular_ends": []}
    (tmp_path / "space.json").write_text(json.dumps(metadata))
    assert imported.METHOD.open_space(tmp_path).trace(TEXT).tokens == ["Apple"]


ENTRIES = ["ice-cream", "los_angeles", "e.g.", "می\u200cروم", "ice", "😀"]


@pytest.mark.parametrize("extra_words", [[], ["Cased"]])
@pytest.mark.parametrize("texts", [ENTRIES, ["Ice-Cream", "Los Angeles", "(E.g.)", "میروم", "Ice, ice.", "so😀"]])
def test_embed_gives_each_entry_its_vector(tmp_path, texts, extra_words):
    import_words([*ENTRIES, ",", ".", *extra_words]).save(tmp_path)
    space = imported.METHOD.open_space(tmp_path)
    np.testing.assert_array_equal(space.embed(texts), space.vectors[: len(ENTRIES)])


def test_exact_spelling_of_a_phrase_precedes_its_lowercase_form():
    space = import_words(["white_house", "White_House"])
    assert space.trace("White House, WHITE HOUSE").tokens == ["White_House", "white_house"]


def test_characters_setting_segments_by_the_longest_entry():
    assert import_words(["我", "北", "北京"], characters=True).trace("我在北京北").tokens == ["我", "北京", "北"]


def test_invisible_and_equivalent_entries_are_skipped():
    space = import_words(["\u00ad", "a_b", "a b", "c"])
    assert (space.words, space.vectors.argmax(axis=1).tolist()) == (["a_b", "c"], [1, 3])
