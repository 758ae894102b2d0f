from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from lexloom.errors import InputError, LexloomError
from lexloom_registry import load, pull, resolve
from lexloom_registry.client.pull import pull_version
from tests.registry.word_spaces import make_publication, publish_models

pytestmark = pytest.mark.usefixtures("two_version_store")


def pull_corrupt_version(directory):
    resolve("news-words/2").artifact["vectors.npy"].location.write(b"truncated")
    with pytest.raises(LexloomError, match=r"vectors\.npy does not match"):
        pull("news-words/2", directory)


def test_pull_replaces_previous_pull():
    assert pull("news-words", "out/copy") == "news-words/1"
    assert pull("news-words/2", "out/copy") == "news-words/2"
    assert load("out/copy").words[0] == "second"


def test_pulled_copy_loads_without_store(two_version_store):
    pull("news-words/2", "copy")
    two_version_store.root.remove_tree()
    assert load("copy").words[0] == "second"


def test_open_space_keeps_working_after_another_pull():
    pull("news-words", "copy")
    space = load("copy")
    pull("news-words/2", "copy")
    assert space.neighbors("first") == [("other", 0)]


def test_pull_rejects_directory_with_user_file():
    pull("news-words", "copy")
    Path("copy/notes.txt").write_text("written by the user")
    with pytest.raises(InputError, match=r"notes\.txt"):
        pull("news-words/2", "copy")
    assert load("copy").words[0] == "first"


def test_failed_pull_keeps_previous_pull():
    pull("news-words", "copy")
    pull_corrupt_version("copy")
    assert load("copy").words[0] == "first"


def test_failed_pull_leaves_new_directory_empty():
    pull_corrupt_version("new")
    assert not list(Path("new").glob("*"))


def test_pull_repairs_interrupted_pull():
    pull("news-words", "copy")
    Path("copy/manifest.json").unlink()
    pull("news-words", "copy")
    assert load("copy").words[0] == "first"


@pytest.mark.slow
def test_load_during_pull_never_mixes_versions(two_version_store):
    for word, sign in ("up", 1), ("down", -1):
        publish_models(two_version_store, {"news-signs": make_publication(two_version_store, word, sign)})
    versions = [resolve(f"news-signs/{number}") for number in (1, 2)]
    pull("news-signs", "copy")

    def pull_alternately():
        for version in versions * 100:
            pull_version(version, Path("copy"))

    observed_pairs = set()
    with ThreadPoolExecutor() as pool:
        future = pool.submit(pull_alternately)
        while not future.done():
            space = load("copy")
            observed_pairs.add((space.words[0], float(space.vectors[0, 0])))
        future.result()
    assert observed_pairs == {("up", 1), ("down", -1)}
