import numpy as np
from scipy.stats import rankdata

from lexloom_jobs.task_evaluation.dataset import Dataset
from lexloom_jobs.task_evaluation.differences import find_differences
from lexloom_jobs.task_evaluation.item_scores import read_main_scores
from tests.jobs.plan_helpers import run_step
from tests.jobs.task_evaluation.helpers import PAIRS, SEARCH, SECTIONS, plan_evaluation

SPACES = {name: {"method": "imported", "path": f"{name}.vec"} for name in ("good", "poor")}


def compute_differences(evaluation):
    """Return the group of each space, the dataset, and each space's scores."""
    step, context = plan_evaluation(evaluation, spaces=SPACES)
    artifacts = run_step(step.scores, context)
    dataset, systems = context.get_result(step.scores.dataset), {name: artifacts[name] for name in SPACES}
    groups = find_differences(evaluation["task"], dataset, systems)["groups"]
    return groups, Dataset.read(dataset), list(map(read_main_scores, systems.values()))


def test_queries_with_the_largest_difference_come_first():
    groups, dataset, (good, poor) = compute_differences(SEARCH)
    expected = [dataset.queries[index] for index in np.argsort(poor.values - good.values, kind="stable")[:4]]
    assert [example["text"] for example in groups[0]["examples"]] == expected


def test_first_hit_is_relevant_when_its_rank_says_so():
    groups, dataset, _ = compute_differences(SEARCH)
    example = next(example for example in groups[0]["examples"] if example["results"][0]["relevant_rank"] == 1)
    relevant_ids = [dataset.ids[index] for index, _ in dataset.judgements[dataset.queries.index(example["text"])]]
    assert example["results"][0]["top_document"]["id"] in relevant_ids


def test_documents_are_those_that_only_one_space_labels_correctly():
    groups, _, _ = compute_differences(SECTIONS)
    for group, expected in zip(groups, [(True, False), (False, True)], strict=True):
        examples = group["examples"]
        assert {tuple(result["label"] == item["label"] for result in item["results"]) for item in examples} == {
            expected
        }


def test_pairs_are_compared_by_their_errors_in_rank():
    groups, _, scores = compute_differences(PAIRS)
    good, poor = (abs(rankdata(system.values) - rankdata(system.ratings)) for system in scores)
    assert [group["count"] for group in groups] == [(good < poor).sum(), (poor < good).sum()]
