"""The names of commands, arguments and options, and the sections of `--help`."""

import inspect
import re
import sys
from typing import get_args

import pytest
import typer
from typer.models import OptionInfo

from lexloom_jobs.cli.main import app
from tests.support import run_cli

EXPECTED_PARAMETERS = {
    "init": (
        "CORPUS --output/-o --text-field --id-field --unit --format --encoding --header/--no-header "
        "--quoting/--no-quoting --strip-html/--no-strip-html --json"
    ),
    "run": "FILE --dry-run --no-promote --only --compact --metrics-file --store --json",
    "gc": "--keep --dry-run --store --json",
    "compare": (
        "CORPUS REF_OR_MODEL... --documents --name --qrels --queries --query-field --label-field --pairs --sample "
        "--language --text-field --id-field --unit --format --encoding "
        "--header/--no-header --quoting/--no-quoting --strip-html/--no-strip-html --store --json"
    ),
    "embed": (
        "REF CORPUS --output/-o --name --precision --long-texts --chunk-size --chunk-overlap --column --dim "
        "--compact --text-field --id-field --unit --format --encoding --header/--no-header "
        "--quoting/--no-quoting --strip-html/--no-strip-html --store --json"
    ),
    "list": "--store --json",
    "show": "REF --store --json",
    "pull": "REF DIR --compatibility --store --json",
    "export": "REF FILE --format --bits --store --json",
    "promote": "REF --baseline --alone --store --json",
    "reject": "REF --store --json",
    "rollback": "NAME --alone --store --json",
    "history": "NAME --store --json",
    "diff": "OLD NEW -k/--k --store --json",
    "search": "REF QUERY -k/--k --where --space --store --json",
    "changes": "OLD NEW DIR --store --json",
    "sync": "REF URI --table --store --json",
    "neighbors": "REF word -k/--k --store --json",
    "analogy": "REF a b c -k/--k --rule --store --json",
    "sense": "REF words -k/--k --position --store --json",
    "evaluate": (
        "REF --corpus --qrels --queries --query-field --label-field --sample --language --analogies --pairs --rule "
        "--commonest --text-field --id-field --format --encoding --header/--no-header --quoting/--no-quoting "
        "--strip-html/--no-strip-html --store --json"
    ),
    "axes": "REF --count -k/--k --store --json",
    "project": "REF positive negative words --store --json",
    "debias": "REF positive negative words --store --json",
    "senses": "REF word --count -k/--k --store --json",
    "score": "REF texts --weakest --store --json",
    "generate": "REF text --length --seed --commonest --store --json",
    "contexts": "REF text --store --json",
    "rules": "REF WORD_OR_LABEL -k/--k --store --json",
    "predict": "REF texts -k/--k --store --json",
    "topics": "REF --store --json",
    "poem": (
        "[REF] --corpus --template --word-list --documents --text-seed --topics --language --topic "
        "--threshold --lines --stanza --line-length --reading-level --weight --size --gap --measure "
        "--words --grammar --count --seed --output/-o --text-field --unit --format --encoding "
        "--header/--no-header --quoting/--no-quoting --store --json"
    ),
    "poem-text": "file --template --word-list --documents --seed --json",
    "poem-sheet": "generated own folder --seed --json",
    "poem-tally": "key answers --json",
    "count": "PIPELINE first second --store --json",
    "export-counts": "PIPELINE FILE --store --json",
    "approximate": "FILE ranks --output/-o --json",
}
EXPECTED_SECTIONS = {
    "Main job": "init run embed compare evaluate gc",
    "Search and sync": "search changes sync",
    "Versions and promotion": "list show pull export promote reject rollback history diff",
    "Word vectors": "neighbors analogy axes project debias",
    "Count matrices and SVD": "count export-counts approximate",
    "MPO embeddings": "senses score generate contexts",
    "Bayesian profiles": "sense",
    "Tsetlin machines": "rules predict",
    "Topic models": "topics",
    "Poems": "poem poem-text poem-sheet poem-tally",
}


def format_parameter(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar
    return "/".join([*parameter.opts, *parameter.secondary_opts])


@pytest.fixture(scope="module")
def help_result():
    return run_cli("--help", command=[sys.executable, "-X", "importtime", "-m", "lexloom_jobs"])


def parse_help_sections(help_text):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", help_text, re.MULTILINE)
    return {
        heading: [row.split()[0] for row in rows.splitlines()] for heading, rows in sections if heading != "Options"
    }


def test_commands_and_parameters_have_expected_names():
    commands = typer.main.get_command(app).commands
    actual = {name: " ".join(map(format_parameter, command.params)) for name, command in commands.items()}
    assert actual == EXPECTED_PARAMETERS


def test_no_name_is_derived_from_an_identifier():
    for group in app.registered_groups:
        for command in group.typer_instance.registered_commands:
            assert command.name, command.callback
            for parameter in inspect.signature(command.callback).parameters.values():
                if parameter.annotation is typer.Context:  # no argument or option
                    continue
                _, declaration = get_args(parameter.annotation)
                # Within Annotated, Typer stores an option's first name as `default`.
                name = declaration.default if isinstance(declaration, OptionInfo) else declaration.metavar
                assert isinstance(name, str), (command.name, parameter.name)


def test_help_groups_commands_under_headings(help_result):
    actual = [(heading, " ".join(names)) for heading, names in parse_help_sections(help_result.stdout).items()]
    assert actual == list(EXPECTED_SECTIONS.items())


def test_help_lists_every_command_once(help_result):
    listed_names = [name for names in parse_help_sections(help_result.stdout).values() for name in names]
    assert sorted(listed_names) == sorted(typer.main.get_command(app).commands)


def test_help_is_plain_text(help_result):
    assert help_result.stdout.isascii() and "\x1b" not in help_result.stdout


def test_help_imports_no_slow_library(help_result):
    modules = {line.rpartition("|")[2].strip() for line in help_result.stderr.splitlines()}
    assert not modules & {"rich", "numpy", "pyarrow", "mlflow"}
