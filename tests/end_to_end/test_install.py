"""A wheel, installed outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pytest

from lexloom_registry import load
from tests.fixtures.answers import SAMPLE_TEXTS
from tests.support import find_free_port, load_news_documents, run_cli, run_cli_json, run_server

REPOSITORY_ROOT = Path(__file__).parents[2]
FIXTURES = REPOSITORY_ROOT / "tests/fixtures"
CONSTRAINT_OPTIONS = ["--constraint", REPOSITORY_ROOT / "constraints.txt"]
# Prints the outputs of each version, and the shape of its pyfunc's prediction for one input.
LOAD_VERSIONS_SCRIPT = """
import json, sys
import mlflow.pyfunc
from lexloom_registry import load, resolve
from tests.fixtures.answers import SAMPLE_TEXTS, compute_fixture_outputs

results = {}
for directory in sys.argv[1:]:
    loaded = load(directory)
    outputs = compute_fixture_outputs(loaded, resolve(directory).artifact.manifest.format)
    inputs = SAMPLE_TEXTS if hasattr(loaded, "embed") else loaded.ids
    results[directory] = outputs, mlflow.pyfunc.load_model(directory).predict(list(inputs[:1])).shape
print(json.dumps(results))
"""


def run_uv(*arguments, **options):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True, **options)


def create_environment(directory, python, requirement):
    run_uv("venv", "--python", python, directory)
    options = ["--python", directory / "bin/python", "--only-binary", ":all:", *CONSTRAINT_OPTIONS]
    run_uv("pip", "install", *options, requirement, cwd=directory)
    return directory


def link_bytecode(environment):
    """Reuse this environment's bytecode where it is valid, since compiling torch and transformers takes a minute."""
    [site_packages], source_root = environment.glob("lib/*/site-packages"), Path(sysconfig.get_path("purelib"))
    for directory, _, _ in list(site_packages.walk()):
        if (source := source_root / directory.relative_to(site_packages) / "__pycache__").is_dir():
            shutil.copytree(source, directory / "__pycache__", copy_function=os.symlink)


def get_variables(environment):
    """Return the variables of an activated environment, with `tests` importable but not the checkout's source."""
    return os.environ | {"PATH": f"{environment / 'bin'}:{os.defpath}", "PYTHONPATH": str(REPOSITORY_ROOT)}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_uv("build", "--wheel", "--out-dir", directory, REPOSITORY_ROOT)
    [path] = directory.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    """A virtual environment with the wheel and no extras."""
    return create_environment(tmp_path_factory.mktemp("base"), sys.executable, wheel)


@pytest.fixture(scope="module")
def serve_environment(wheel, tmp_path_factory):
    """The wheel with its serve extra. Another Python is opt-in, because it downloads another build of torch."""
    python = os.environ.get("LEXLOOM_SERVE_PYTHON", sys.executable)
    directory = create_environment(tmp_path_factory.mktemp("serve"), python, f"{wheel}[serve]")
    link_bytecode(directory)
    yield directory
    shutil.rmtree(directory)  # several GB, unless uv could link the files


@pytest.fixture(scope="module")
def serve_results(serve_environment):
    directories = sorted(path.parent for path in FIXTURES.glob("format-*/*/manifest.json"))
    command = [serve_environment / "bin/python", "-c", LOAD_VERSIONS_SCRIPT]
    result = run_cli(*directories, command=command, env=get_variables(serve_environment), cwd=serve_environment)
    results = json.loads(result.stdout)
    return {directory: results[str(directory)] for directory in directories}


@pytest.fixture
def site_packages(environment):
    [directory] = environment.glob("lib/*/site-packages")
    return directory


@pytest.fixture
def command(environment):
    return [environment / "bin" / "lexloom"]


@pytest.fixture
def jobs_dependencies(site_packages):
    """Add this environment's libraries to the path, which saves minutes. Lexloom itself still comes from the wheel."""
    path_file = site_packages / "jobs_dependencies.pth"
    path_file.write_text(sysconfig.get_path("purelib"))
    yield
    path_file.unlink()


def test_base_install_omits_large_libraries(site_packages):
    assert not {"pyspark", "ray", "torch", "pandas"} & {path.name for path in site_packages.iterdir()}


def test_base_install_queries_a_space(job, command):
    result = run_cli_json("neighbors", "news-words", "police", "--store", job.store, command=command)
    assert result["neighbors"][0]["word"] == load("news-words", job.store).neighbors("police")[0][0]


def test_base_install_searches_embeddings(command):
    docs, space = (REPOSITORY_ROOT / "tests/fixtures/format-1" / kind for kind in ("embeddings", "svd"))
    query = load(space).words[0]
    result = run_cli_json("search", docs, query, "--space", space, command=command)
    assert [hit["id"] for hit in result["hits"]] == [hit.id for hit in load(docs).search([query], space=space)[0]]


@pytest.mark.parametrize("name", ["static", "static-student", "static-published"])
def test_base_install_embeds_with_a_static_space(environment, name):
    directory = FIXTURES / "format-2" / name
    script = f"from lexloom_registry import load; print(load({str(directory)!r}).embed({SAMPLE_TEXTS}).tolist())"
    output = subprocess.check_output([environment / "bin/python", "-I", "-c", script])
    np.testing.assert_array_equal(json.loads(output), load(directory).embed(SAMPLE_TEXTS))


def test_base_install_names_the_missing_extra(command):
    assert "jobs extra" in run_cli("run", "pipeline.yaml", expected_status=1, command=command).stderr


def test_wheel_runs_a_pipeline(command, jobs_dependencies, tmp_path):
    (tmp_path / "news.txt").write_text("\n".join(load_news_documents()[:30]))
    run_cli("init", "news.txt", command=command)
    result = run_cli_json("run", "pipeline.yaml", "--only", "words", command=command)
    assert Path(result["report"]).stat().st_size > 1_000_000


def test_base_install_names_the_serve_extra_for_a_transformer(environment):
    script = f"from lexloom_registry import load; load({str(FIXTURES / 'format-2/transformer')!r})"
    result = subprocess.run([environment / "bin/python", "-I", "-c", script], capture_output=True, text=True)
    assert "LexloomError: torch is not installed. It comes with the serve extra." in result.stderr


def test_serve_extra_omits_engines_and_gensim(serve_environment):
    assert not {"pyspark", "ray", "gensim"} & {path.name for path in serve_environment.glob("lib/*/site-packages/*")}


def test_serve_extra_has_wheels_for_python_3_15(wheel, tmp_path):
    (tmp_path / "requirements.in").write_text(f"{wheel}[serve]")
    options = ["--python-version", "3.15", "--only-binary", ":all:", *CONSTRAINT_OPTIONS]
    run_uv("pip", "compile", *options, "--output-file", "requirements.txt", "requirements.in")
    assert "sentence-transformers==" in (tmp_path / "requirements.txt").read_text()


def test_serve_extra_loads_every_kind(serve_results):
    for directory, (outputs, _) in serve_results.items():
        expected = json.loads((directory.parent / "answers.json").read_text())[directory.name]
        assert outputs == pytest.approx(expected, abs=1e-4), directory


def test_serve_extra_predicts_with_every_pyfunc(serve_results):
    assert all(row_count == 1 and dim > 0 for _, (row_count, dim) in serve_results.values())


@pytest.mark.engine
def test_serve_extra_serves_a_pyfunc_over_http(serve_environment, tmp_path):
    directory, port = FIXTURES / "format-1/svd", find_free_port()
    options = ["--model-uri", directory, "--env-manager", "local", "--host", "127.0.0.1", "--port", str(port)]
    command = [serve_environment / "bin/mlflow", "models", "serve", *options]
    with run_server(command, port, tmp_path / "log", env=get_variables(serve_environment)) as uri:
        body = json.dumps({"inputs": SAMPLE_TEXTS}).encode()
        with urlopen(Request(f"{uri}/invocations", body, {"Content-Type": "application/json"}), timeout=60) as response:
            predictions = json.load(response)["predictions"]
    np.testing.assert_allclose(predictions, load(directory).embed(SAMPLE_TEXTS), atol=1e-6)
