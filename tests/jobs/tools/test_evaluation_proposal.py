from pathlib import Path

import pytest

from lexloom_jobs.config.loader import read_pipeline
from lexloom_jobs.tools.pipeline_template import write_pipeline_template
from tests.support import write_jsonl


@pytest.mark.parametrize(
    "create_fields, expected",
    [
        (lambda index: {"Title": f"Story {index}"}, {"titles": "Title"}),
        (lambda index: {"meta": {"section": index % 3}}, {"labels": "meta.section"}),
        (lambda index: {"label": index // 450, "headline": f"No. {index}"}, {"titles": "headline", "labels": "label"}),
        (lambda index: {"title": "Dr", "category": "news"}, {}),
        (lambda index: {"label": index, "topics": ["a", "b"], "author": index % 3}, {}),
    ],
)
def test_init_proposes_only_evaluations_that_can_run(create_fields, expected):
    records = [{"text": f"The text of story number {index} is this."} | create_fields(index) for index in range(500)]
    write_jsonl(Path("news.jsonl"), records)
    write_pipeline_template("news.jsonl", Path("pipeline.yaml"), {})
    evaluations = read_pipeline(Path("pipeline.yaml")).evaluations
    assert {name: entry.query_field or entry.label_field for name, entry in evaluations.items()} == expected
