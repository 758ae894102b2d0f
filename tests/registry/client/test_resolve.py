import pytest

from lexloom.errors import InputError
from lexloom_registry import load, pull, resolve
from lexloom_registry.catalog.mlflow_registry import Registry

pytestmark = pytest.mark.usefixtures("two_version_store")


@pytest.mark.parametrize(
    ("reference", "expected_word"),
    [("news-words", "first"), ("news-words@champion", "first"), ("news-words/2", "second")],
)
def test_reference_selects_version(reference, expected_word):
    assert load(reference).words[0] == expected_word


def test_version_of_moved_store_is_at_new_path(two_version_store):
    assert resolve("news-words/2").artifact.location.uri.startswith(two_version_store.root.uri)


def test_name_follows_alias_set_in_mlflow(two_version_store):
    Registry(two_version_store).client.set_registered_model_alias("news-words", "champion", "2")
    assert load("news-words", store=two_version_store.root.path).words[0] == "second"


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("news-word", "Did you mean 'news-words'"),
        ("news-words/3", "no version 3. Its latest is 2"),
        ("news-words@champ", "no alias 'champ'"),
        ("x' or name like '%", "neither a pulled directory nor a reference"),
        ("./missing", "neither a pulled directory nor a reference"),
    ],
)
def test_unknown_reference_is_rejected(reference, message):
    with pytest.raises(InputError, match=message):
        load(reference)


def test_name_of_both_model_and_pulled_directory_is_rejected():
    pull("news-words/2", "news-words")
    with pytest.raises(InputError, match="both a model and a pulled directory"):
        load("news-words")


def test_path_or_alias_disambiguates_model_from_pulled_directory():
    pull("news-words/2", "news-words")
    assert load("./news-words").words[0] == "second"
    assert load("news-words@champion").words[0] == "first"
