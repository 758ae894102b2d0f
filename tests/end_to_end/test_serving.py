"""Versions as MLflow's client and model server load them."""

import json
import os
import sys
import urllib.request
from functools import cache
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException

from lexloom_jobs.job import run
from lexloom_registry import load, resolve
from lexloom_registry.catalog.mlflow_registry import Registry
from lexloom_registry.storage.store import Store
from tests.pipelines import write_inputs
from tests.support import find_free_port, run_server, write_jsonl

SPACE_NAMES = ["words", "gpt2", "sbert"]
MODEL_NAMES = [*SPACE_NAMES, "study"]


@pytest.fixture(scope="module")
def load_pyfunc(job):
    """A function that loads a champion of the shared job through MLflow, once for each model."""

    @cache
    def load_champion(name):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{job.store}/mlflow.db")
            return mlflow.pyfunc.load_model(f"models:/news-{name}@champion")

    return load_champion


def read_model_card(job, name):
    return resolve(f"news-{name}", job.store).artifact["README.md"].read().decode()


@pytest.mark.parametrize("name", SPACE_NAMES)
def test_space_pyfunc_embeds_texts(job, load_pyfunc, name):
    expected = load(f"news-{name}", job.store).embed(job.texts[:3])
    np.testing.assert_allclose(load_pyfunc(name).predict(job.texts[:3]), expected, atol=1e-6)


@pytest.mark.parametrize("name", SPACE_NAMES)
def test_space_pyfunc_signature_has_output_dimension(job, load_pyfunc, name):
    model = load_pyfunc(name)
    assert model.metadata.signature.outputs.inputs[0].shape == (-1, model.predict(job.texts[:1]).shape[1])


def test_study_pyfunc_returns_coordinates_by_id(job, load_pyfunc):
    expected = load("news-study", job.store).coordinates["edit"][3]
    np.testing.assert_allclose(load_pyfunc("study").predict(["<b>3"])[0, :2], expected, rtol=1e-6)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_pyfunc_rejects_table_with_other_first_column(load_pyfunc, name):
    with pytest.raises(MlflowException, match="first column"):
        load_pyfunc(name).predict(pd.DataFrame({"title": ["a"], "text": ["b"]}))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_card_has_title_and_no_html(job, name):
    model_card = read_model_card(job, name)
    assert model_card.startswith(f"# news-{name}\n")
    assert "<" not in model_card


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_model_card_is_the_mlflow_description(job, name):
    client = Registry(Store.from_uri(job.store)).client
    assert client.get_model_version(f"news-{name}", "1").description == read_model_card(job, name)


def test_mlflow_serves_the_champion(job, tmp_path):
    variables = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{job.store}/mlflow.db"}
    variables["PATH"] = f"{Path(sys.executable).parent}:{variables['PATH']}"
    port = find_free_port()
    options = ["-m", "models:/news-words@champion", "--env-manager", "local", "--port", str(port)]
    command = [sys.executable, "-m", "mlflow", "models", "serve", *options]
    texts = ["The police said", "007", ""]
    with run_server(command, port, tmp_path / "log", env=variables) as server_uri:
        body = json.dumps({"inputs": texts}).encode()
        request = urllib.request.Request(f"{server_uri}/invocations", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request) as response:
            predictions = json.load(response)["predictions"]
    np.testing.assert_allclose(predictions, load("news-words", job.store).embed(texts))


def test_pyfunc_rejects_duplicate_id_only_if_vectors_differ(registry):
    records = [
        {"id": "a", "text": "the"},
        {"id": "a", "text": "of"},
        {"id": "b", "text": "in"},
        {"id": "b", "text": "in"},
    ]
    pipeline = write_inputs([], corpus={"path": str(write_jsonl(Path("ids.jsonl"), records)), "id_field": "id"})
    run(pipeline, quiet=True)
    model = mlflow.pyfunc.load_model(resolve("news-docs").artifact.location.uri)
    np.testing.assert_array_equal(model.predict(["b"]), load("news-docs").vectors[2:3])
    with pytest.raises(MlflowException, match="'a' is ambiguous: 2 documents"):
        model.predict(["a"])
