import numpy as np
import pytest

from lexloom.evaluation import analogy_accuracy, evaluate_text_similarity, word_similarity
from lexloom_jobs.evaluation import datasets
from tests.lib.spaces.helpers import convert_to_gensim, create_analogy_space, create_word_space


@pytest.fixture(scope="module")
def space():
    return create_analogy_space()


@pytest.fixture(scope="module")
def russian_space():
    return create_word_space(["один", "два"], np.eye(2))


@pytest.fixture(scope="module")
def family_questions(space):
    questions = [list(map(str.lower, question)) for question in datasets.load_google_analogies()["family"][::5]]
    return [question for question in questions if len(set(question)) == 4 and set(question) <= set(space.words)]


def answer_individually(space, questions, rule):
    """Return the rank of each expected answer, and each predicted answer, from `WordSpace.analogy`."""
    ranks, predicted_words = [], []
    for a, b, c, expected_word in questions:
        ranking = [word for word, _ in space.analogy(a, b, c, k=10_000, rule=rule)]
        ranks.append(ranking.index(expected_word) + 1)
        predicted_words.append(ranking[0])
    return np.array(ranks), predicted_words


@pytest.mark.slow
def test_analogy_accuracy_equals_gensim(space):
    score = analogy_accuracy(space, datasets.load_google_analogies(), commonest=700)
    path = datasets.get_gensim_data_path("questions-words.txt")
    expected, sections = convert_to_gensim(space).evaluate_word_analogies(path, restrict_vocab=700)
    assert 0.1 < expected < 0.99
    assert score["value"] == pytest.approx(expected, abs=2e-4)
    for section in sections[:-1]:  # the last is the total
        category = score["categories"][section["section"]]
        assert category["covered"] == len(section["correct"]) + len(section["incorrect"])
        assert round((category["value"] or 0) * category["covered"]) == len(section["correct"])


def test_word_similarity_equals_gensim(space):
    score = word_similarity(space, datasets.load_word_pairs()["wordsim-353"])
    path = datasets.get_gensim_data_path("wordsim353.tsv")
    _, spearman, out_of_vocabulary_percent = convert_to_gensim(space).evaluate_word_pairs(path)
    assert score["value"] == pytest.approx(spearman.statistic, abs=1e-4)
    assert score["covered"] / score["total"] == pytest.approx(1 - out_of_vocabulary_percent / 100)


@pytest.mark.parametrize("rule", ["add", "mul"])
def test_top1_and_top5_accuracy_equal_individual_queries(space, family_questions, rule):
    ranks, _ = answer_individually(space, family_questions, rule)
    score = analogy_accuracy(space, {"family": family_questions}, rule=rule)
    assert (score["value"], score["top5"]) == ((ranks == 1).mean(), (ranks <= 5).mean())


@pytest.mark.parametrize("rule", ["add", "mul"])
def test_hardest_miss_is_the_question_with_the_worst_rank(space, family_questions, rule):
    ranks, predicted_words = answer_individually(space, family_questions, rule)
    index = ranks.argmax()
    expected = {"question": family_questions[index], "given": predicted_words[index], "rank": ranks[index]}
    assert analogy_accuracy(space, {"family": family_questions}, rule=rule)["hardest"][0] == expected


def test_analogy_accuracy_is_undefined_for_another_language(russian_space):
    assert analogy_accuracy(russian_space, datasets.load_google_analogies())["value"] is None


def test_word_similarity_is_undefined_for_another_language(russian_space):
    assert word_similarity(russian_space, datasets.load_word_pairs()["simlex-999"])["value"] is None


def test_text_similarity_is_undefined_for_another_language(russian_space):
    score = evaluate_text_similarity(russian_space, *datasets.load_lee_texts())
    assert score == {"value": None, "covered": 0, "total": 1225}
