"""The documentation's settings, links, command lines and tutorial."""

import re
import shlex

import pytest
import typer

from lexloom.methods import get_method, list_method_names
from lexloom.text.phrases import PhraseSettings
from lexloom_jobs.cli.main import app
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.config.embeddings import EmbeddingSettings
from lexloom_jobs.config.evaluations import EvaluationSettings
from lexloom_jobs.config.loader import read_pipeline
from lexloom_jobs.config.pipeline import (
    AlignmentSettings,
    CooccurrenceSettings,
    Pipeline,
    ResourceSettings,
)
from lexloom_jobs.config.study import DistanceSettings, StudySettings
from lexloom_jobs.config.tokenizer import TokenizerSettings
from lexloom_registry.catalog.gates import Gates
from tests.end_to_end.doc_pages import (
    ALL_PAGES,
    PAGES,
    REPOSITORY_ROOT,
    execute_snippet,
    extract_code_blocks,
    extract_commands,
    read_page,
)
from tests.in_process_engines import IN_PROCESS_COMMAND
from tests.lib.spaces.helpers import assert_text_vectors
from tests.support import CLI_COMMAND, load_news_documents, run_cli

SETTINGS_TYPES_BY_SECTION = {
    "corpus": CorpusSettings,
    "tokenizer": TokenizerSettings,
    "phrases": PhraseSettings,
    "cooccurrence": CooccurrenceSettings,
    "study": StudySettings,
    "Each distance": DistanceSettings,
    "embeddings": EmbeddingSettings,
    "evaluations": EvaluationSettings,
    "alignment": AlignmentSettings,
    "gates": Gates,
    "resources": ResourceSettings,
    "A static student": get_method("static", ["teacher"]).settings_type,
    **{name: get_method(name).settings_type for name in list_method_names()},
}
# These fields default to None and are resolved later, so the page shows the resolved value.
RESOLVED_DEFAULTS = {("tsetlin-classifier", "literals"): "`absent`"}


@pytest.fixture(scope="module")
def documented_defaults():
    """Map each section of pipeline.md that has a table to its keys and the text of their defaults."""
    sections = {}
    for heading, body in re.findall(r"^##+ ([^\n]*)\n(.*?)(?=^##+ |\Z)", read_page("docs/pipeline.md"), re.M | re.S):
        rows = re.findall(r"^\| `(\w+)` \| (.*?) \|", body, re.MULTILINE)
        assert len(rows) == len(dict(rows)), f"{heading} repeats a key"
        if rows:
            for name in re.findall(r"`([\w-]+)`", heading) or [heading]:
                sections[name] = dict(rows)
    # The section says: "It takes the keys of `mpo` but `words` and `pooling`, and these."
    inherited_defaults = {key: default for key, default in sections["mpo"].items() if key not in ("words", "pooling")}
    sections["mpo-graph"] = inherited_defaults | sections["mpo-graph"]
    return sections


def get_fields(section):
    return {key: field for key, field in SETTINGS_TYPES_BY_SECTION[section].model_fields.items() if key != "method"}


def test_every_settings_class_has_a_section(documented_defaults):
    assert documented_defaults.keys() == SETTINGS_TYPES_BY_SECTION.keys()
    assert Pipeline.model_fields.keys() - documented_defaults.keys() == {"name", "spaces", "versions"}


@pytest.mark.parametrize("section", SETTINGS_TYPES_BY_SECTION)
def test_section_lists_the_keys_of_its_class(documented_defaults, section):
    assert documented_defaults[section].keys() == get_fields(section).keys()


@pytest.mark.parametrize("section", SETTINGS_TYPES_BY_SECTION)
def test_section_lists_the_defaults_of_its_class(documented_defaults, section):
    for key, field in get_fields(section).items():
        actual = documented_defaults[section][key]
        if field.is_required():
            assert actual == "required", key
        elif isinstance(field.default, bool):
            assert actual == f"`{str(field.default).lower()}`", key
        elif isinstance(field.default, str | int | float):
            assert actual == f"`{field.default}`", key
        elif (section, key) in RESOLVED_DEFAULTS:
            assert actual == RESOLVED_DEFAULTS[section, key]
        else:  # None or an empty collection, which the page describes in words
            assert actual != "required" and not re.fullmatch(r"`[^`]*`", actual), key


@pytest.mark.parametrize(
    "page",
    [
        "pipeline",
        "exploring",
        "embeddings",
        "evaluations",
        "mpo",
        "bayes",
        "tsetlin",
        "topics",
        "tokenizer",
        "text-vectors",
    ],
)
def test_pipeline_file_is_valid(page, tmp_path):
    [content] = extract_code_blocks(f"docs/{page}.md", "yaml")
    (tmp_path / "pipeline.yaml").write_text(content)
    assert read_pipeline(tmp_path / "pipeline.yaml").name


def test_every_command_is_documented():
    page_text = read_page("docs/commands.md")
    command_names = typer.main.get_command(app).commands
    assert [name for name in command_names if not re.search(rf"`(lexloom )?{name}[ `]", page_text)] == []


def test_example_commands_parse():
    commands = typer.main.get_command(app).commands
    for page in PAGES:
        for name, *arguments in extract_commands(page):
            commands[name].make_context(name, arguments)


@pytest.mark.parametrize("page", ALL_PAGES)
def test_links_resolve_to_pages_and_headings(page):
    page_path = REPOSITORY_ROOT / page
    for relative_path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", read_page(page)):
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target_path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.replace(" ", "-")) for heading in headings]


def write_news_corpus(directory):
    (directory / "news").mkdir()
    (directory / "news" / "a.txt").write_text("\n".join(load_news_documents()[:60]))
    (directory / "today.txt").write_text(load_news_documents()[60])


def check_tutorial_snippet(code):
    variables, [vectors] = execute_snippet(code)
    assert_text_vectors(vectors, variables["space"], ["Police closed the road."])


def test_tutorial_runs_through_rollback(tmp_path):
    write_news_corpus(tmp_path)
    results = []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", read_page("docs/tutorial.md"), re.DOTALL):
        if language == "python":
            check_tutorial_snippet(code)
        elif language == "sh":
            for program, *arguments in map(shlex.split, code.splitlines()):
                # The first run uses the real engines.
                command = CLI_COMMAND if len(results) < 3 else IN_PROCESS_COMMAND
                results.append(run_cli(*arguments, command=command if program == "lexloom" else [program]))
    assert "news-words/1" in results[-1].stdout
