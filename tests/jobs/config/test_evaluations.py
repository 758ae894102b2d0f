import pytest

from lexloom.errors import InputError
from lexloom.settings import validate_settings
from lexloom_jobs.config.evaluations import STANDARD_SCORE_NAMES
from lexloom_jobs.config.pipeline import Pipeline
from lexloom_jobs.evaluation.datasets import SCORE_DESCRIPTIONS

PAIRS = {"task": "similarity", "path": "pairs.csv"}
PIPELINE = {"name": "news", "corpus": {"path": "news"}, "spaces": {"words": {"method": "svd"}}}


@pytest.mark.parametrize(
    "evaluation, message",
    [
        ({"task": "clustering"}, "evaluations.test.task: should be 'retrieval'"),
        ({"task": "retrieval"}, "needs either qrels"),
        ({"task": "retrieval", "queries": "q.jsonl"}, "needs either qrels"),
        ({"task": "retrieval", "qrels": "q.tsv", "query_field": "title"}, "needs either qrels"),
        ({"task": "retrieval", "queries": "q.jsonl", "query_field": "title"}, "queries needs qrels"),
        ({"task": "retrieval", "qrels": "q.tsv"}, "qrels needs corpus.id_field"),
        ({"task": "retrieval", "query_field": "Text"}, "'Text' is the only corpus.text_field"),
        ({"task": "classification"}, "needs label_field"),
        ({"task": "classification", "label_field": "text"}, "each text reveals its label"),
        ({"task": "classification", "qrels": "q.tsv"}, "the task classification does not take the key 'qrels'"),
        ({"task": "similarity"}, "needs path"),
        (PAIRS | {"langauge": "german"}, "Did you mean 'language'"),
    ],
)
def test_invalid_evaluation_is_rejected(evaluation, message):
    with pytest.raises(InputError, match=message):
        validate_settings(Pipeline, PIPELINE | {"evaluations": {"test": evaluation}})


def test_name_of_a_standard_score_is_rejected():
    with pytest.raises(InputError, match=r"evaluations\.accuracy: this name is reserved"):
        validate_settings(Pipeline, PIPELINE | {"evaluations": {"accuracy": PAIRS}})


def test_every_standard_score_is_reserved():
    assert set(STANDARD_SCORE_NAMES) == SCORE_DESCRIPTIONS.keys()


def test_evaluation_without_a_space_is_rejected():
    with pytest.raises(InputError, match="no space to evaluate"):
        validate_settings(Pipeline, {"name": "news", "evaluations": {"pairs": PAIRS}})


def test_min_scores_must_name_an_evaluation_or_a_standard_score():
    settings = {"evaluations": {"pairs": PAIRS}, "gates": {"min_scores": {"lee-50": 0.1, "pairs": 0.5, "pair": 0.5}}}
    with pytest.raises(InputError, match=r"gates\.min_scores\.pair: .*Did you mean 'pairs'"):
        validate_settings(Pipeline, PIPELINE | settings)


@pytest.mark.parametrize("name", ["accuracy", "coherence"])
def test_min_scores_cannot_name_a_score_of_another_method(name):
    with pytest.raises(InputError, match=rf"gates\.min_scores\.{name}: "):
        validate_settings(Pipeline, PIPELINE | {"gates": {"min_scores": {name: 0.5}}})
