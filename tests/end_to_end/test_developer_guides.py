"""Follows the guides for maintainers to the letter, in a copy of the source."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.end_to_end.doc_pages import REPOSITORY_ROOT, extract_code_blocks
from tests.support import load_news_documents, run_cli

pytestmark = pytest.mark.long


def run_guide(page, source_directory):
    """Run the page's commands on its pipeline file, and return their standard outputs."""
    [pipeline], [script] = (extract_code_blocks(page, language) for language in ("yaml", "sh"))
    Path("pipeline.yaml").write_text(pipeline)
    Path("news").mkdir()
    Path("news/a.txt").write_text("\n".join(load_news_documents()[:60]))
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    return [run_cli(*shlex.split(line)[1:], env=environment) for line in script.splitlines()]


@pytest.fixture
def source_directory(tmp_path):
    for package in "lib/lexloom", "registry/lexloom_registry", "jobs/lexloom_jobs":
        shutil.copytree(REPOSITORY_ROOT / package, tmp_path / "source" / Path(package).name)
    return tmp_path / "source"


def test_method_from_the_guide_trains_and_answers_queries(source_directory):
    [module] = extract_code_blocks("docs/adding-a-method.md", "python")
    assert len(module.splitlines()) <= 60
    (source_directory / "lexloom/methods/random_indexing.py").write_text(module)
    run_result, query_result = run_guide("docs/adding-a-method.md", source_directory)
    assert "news-study/1" in run_result.stdout and len(query_result.stdout.splitlines()) == 10


def test_stage_from_the_guide_is_planned_computed_and_cached(source_directory):
    module, import_line, plan_lines = extract_code_blocks("docs/adding-a-stage.md", "python")
    (source_directory / "lexloom_jobs/evaluation/norms.py").write_text(module)
    workflow_path = source_directory / "lexloom_jobs/orchestration/workflow.py"
    workflow = workflow_path.read_text().replace("from lexloom_jobs.", f"{import_line}from lexloom_jobs.", 1)
    workflow_path.write_text(re.sub(r"    steps = sort_steps.*\n", plan_lines, workflow))
    dry_run, first_run, second_run = run_guide("docs/adding-a-stage.md", source_directory)
    assert re.search(r"norms\.words +planned", dry_run.stdout)
    assert "norms.words: computed" in first_run.stderr and "norms.words: cached" in second_run.stderr
    assert "mean norm of 1.00" in second_run.stderr
