import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from lexloom.errors import MODULES_BY_EXTRA, LexloomError, describe_missing_package
from lexloom.methods import transformer

REPOSITORY_ROOT = Path(__file__).parents[2]


def normalize_name(requirement):
    return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0].lower())


@pytest.mark.parametrize(
    ("module", "extra"), [("torch", "serve"), ("ruamel.yaml", "jobs"), ("psycopg", "pgvector"), ("lancedb", "lancedb")]
)
def test_missing_module_names_its_extra(module, extra):
    assert f'pip install ".[{extra}]"' in describe_missing_package(ModuleNotFoundError(name=module))


@pytest.mark.parametrize("name", ["other", None])
def test_module_of_no_extra_keeps_its_message(name):
    message = describe_missing_package(ModuleNotFoundError("No module named 'other'", name=name))
    assert "No module named 'other'" in message and "extra" not in message


@pytest.mark.slow
def test_every_package_of_an_extra_has_a_module():
    extras = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    distributions = packages_distributions()
    # The base install has the modules of the first three, and no module imports the last.
    exempt_packages = {"cloudpickle", "lexloom", "mlflow", "httpcore2"}
    for extra in extras.keys() - {"dev"}:
        packages = {normalize_name(name) for module in MODULES_BY_EXTRA[extra] for name in distributions[module]}
        assert set(map(normalize_name, extras[extra])) - exempt_packages <= packages


@pytest.mark.slow
def test_model_with_torch_but_without_transformers_names_the_serve_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(LexloomError, match=r"^transformers is not installed\. It comes with the serve extra"):
        transformer.open_space(REPOSITORY_ROOT / "tests/fixtures/format-2/transformer")
