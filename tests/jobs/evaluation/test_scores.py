"""Which spaces get the standard scores, and the fraction of zero vectors."""

import json
from collections import Counter
from compression import zstd
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lexloom.evaluation import analogy_accuracy, word_similarity
from lexloom.spaces.words import WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.evaluation import datasets
from lexloom_jobs.evaluation.scores import create_scores_stage
from tests.support import load_news_documents

STANDARD_SETS = {"lee-50", "google-analogies", "wordsim-353", "simlex-999"}
GERMAN_TEXT = "Der Hund lief in den Garten, und die Katze schlief noch auf dem warmen Dach, weil es dort ruhig war."


def create_space(texts, lowercase=True):
    """Return a space with the vocabulary and frequencies of `texts`, and random vectors."""
    tokenizer = Tokenizer(lowercase=lowercase)
    words, frequencies = zip(*Counter(tokenizer.split(" ".join(texts))).most_common(), strict=True)
    vectors = np.random.default_rng(0).standard_normal((len(words), 8), np.float32)
    return WordSpace(list(words), vectors, np.array(frequencies), tokenizer)


def remove_frequencies(space):
    return replace(space, frequencies=np.zeros_like(space.frequencies))


def run_scores_stage(space):
    stored_space = SimpleNamespace(artifact=SimpleNamespace(digest=""), method="svd", open=lambda: space)
    return create_scores_stage(stored_space).compute(None)


def find_defined_scores(space):
    return {name for name, score in run_scores_stage(space)["scores"].items() if score["value"] is not None}


@pytest.mark.parametrize("language", ["ar", "de", "el", "en", "hi", "ru", "th", "tr", "vi", "zh"])
def test_only_english_translation_has_standard_scores(data, language):
    with zstd.open(data / "xquad" / f"{language}.jsonl.zst") as file:
        space = create_space(json.loads(line)["text"] for line in file)
    assert find_defined_scores(space) == (STANDARD_SETS if language == "en" else set())


def test_german_corpus_with_english_quotations_covers_no_item():
    metadata = run_scores_stage(create_space([GERMAN_TEXT] * 5000 + load_news_documents()[:50]))
    scores = [*metadata["scores"].values(), *metadata["analogies"]["categories"].values()]
    assert {(score["value"], score["covered"]) for score in scores} == {(None, 0)}


@pytest.mark.parametrize("lowercase", [True, False])
def test_small_english_corpus_keeps_standard_scores(lowercase):
    assert find_defined_scores(create_space(load_news_documents()[:30], lowercase)) == STANDARD_SETS


def test_imported_english_vectors_keep_standard_scores():
    rare_words = [f"term{index}" for index in range(10_000)]
    assert (
        find_defined_scores(remove_frequencies(create_space(load_news_documents()[:30] + rare_words))) == STANDARD_SETS
    )


def test_imported_vectors_of_rated_words_keep_their_score():
    words = [word for *pair, _ in datasets.load_word_pairs()["wordsim-353"] for word in pair]
    assert "wordsim-353" in find_defined_scores(remove_frequencies(create_space(words)))


def test_imported_german_vectors_have_no_standard_scores():
    assert find_defined_scores(remove_frequencies(create_space([GERMAN_TEXT, "a", "2001"]))) == set()


@pytest.mark.parametrize(("unknown_count", "is_defined"), [(0, True), (4, True), (349, False)])
def test_four_pairs_are_scored_only_in_small_set(unknown_count, is_defined):
    pairs = [("a", word, rating) for rating, word in enumerate("bcde")] + [("a", "unknown", 1)] * unknown_count
    assert (word_similarity(create_space("abcde"), pairs)["value"] is not None) == is_defined


@pytest.mark.parametrize(("unknown_count", "is_defined"), [(0, True), (100, False)])
def test_one_analogy_is_scored_only_in_small_set(unknown_count, is_defined):
    analogies = {"letters": [list("abcd")] + [list("abcz")] * unknown_count}
    assert (analogy_accuracy(create_space("abcde"), analogies)["value"] is not None) == is_defined


@pytest.mark.parametrize("zero_row_count", [0, 1, 4])
def test_zero_vector_fraction_counts_rows_of_only_zeros(zero_row_count):
    space = create_space("abcd")
    space.vectors[:, 0] = 0
    space.vectors[:zero_row_count] = 0
    assert run_scores_stage(space)["zero_vector_fraction"] == zero_row_count / 4
