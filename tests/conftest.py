import os
import shutil
import sys
import time
import uuid
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import find_free_port, load_news_documents, run_server, tokenize_reference

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# No test may reach the user's store or account. Without these, AWS clients would ask the metadata address.
EXCLUDED_VARIABLE_PREFIXES = "AWS_", "MLFLOW_TRACKING", "MLFLOW_S3", "LEXLOOM_STORE", "PG"
for name in [name for name in os.environ if name.startswith(EXCLUDED_VARIABLE_PREFIXES)]:
    del os.environ[name]
os.environ |= {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("long") is not None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and time.time() > float(os.environ.get("LEXLOOM_TEST_DEADLINE", "inf")):
        pytest.skip("LEXLOOM_TEST_DEADLINE has passed. Run `pytest -m long` separately.")


@pytest.fixture(autouse=True)
def isolate_directories(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEXLOOM_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture
def in_process_engines():
    from tests.in_process_engines import run_tasks_in_process

    with run_tasks_in_process():
        yield


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("LEXLOOM_DATA"):
        pytest.skip("LEXLOOM_DATA does not name the directory of public data")
    return Path(os.environ["LEXLOOM_DATA"])


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    port = find_free_port()
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with run_server(command, port, tmp_path_factory.mktemp("s3") / "log") as uri:
        yield uri


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("mlflow"), find_free_port()
    options = ["--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--backend-store-uri", "sqlite:///db"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with run_server(
        [sys.executable, "-m", "mlflow", "server", *options], port, directory / "log", cwd=directory, env=environment
    ) as uri:
        yield uri


@pytest.fixture(scope="session")
def tools_directory():
    if not os.environ.get("LEXLOOM_TOOLS"):
        pytest.skip("LEXLOOM_TOOLS does not name the servers' directory. After `make tools`, `make test` sets it.")
    return Path(os.environ["LEXLOOM_TOOLS"])


@pytest.fixture(scope="session")
def postgres_server(tools_directory, tmp_path_factory):
    from infra.local_cluster import run_postgres

    with run_postgres(tmp_path_factory.mktemp("postgres"), tools_directory) as uris:
        yield uris


@pytest.fixture
def postgres(postgres_server):
    from tests.sync_targets import open_postgres_schema

    with open_postgres_schema(postgres_server) as database:
        yield database


@pytest.fixture
def lance(tmp_path):
    from tests.sync_targets import LanceDatabase

    return LanceDatabase(str(tmp_path / "lance"))


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.engine), "lance"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def bucket(s3_server, monkeypatch):
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    name = uuid.uuid4().hex
    boto3.client("s3", endpoint_url=s3_server).create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.storage.store import Store

    return Registry.open_for_writing(Store.from_uri(tmp_path_factory.mktemp("empty"))).store.root.path


@pytest.fixture
def registry(empty_store, tmp_path):
    """An empty store at the default path."""
    from lexloom_registry.catalog.mlflow_registry import Registry
    from lexloom_registry.storage.store import Store

    return Registry(Store.from_uri(shutil.copytree(empty_store, tmp_path / ".lexloom")))


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    from lexloom_registry.storage.factory import parse_location

    return parse_location(
        tmp_path / "root" if request.param == "local" else request.getfixturevalue("bucket") + "/root"
    )


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Directories of models with random weights, which see 64 tokens at once."""
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    directory = tmp_path_factory.mktemp("models")
    frequent_words = [
        word for word, _ in Counter(tokenize_reference(" ".join(load_news_documents()[:50]))).most_common(995)
    ]
    vocabulary = {word: row for row, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *frequent_words])}
    tokenizer = transformers.BertTokenizer(vocabulary, model_max_length=64)
    torch.manual_seed(0)
    shape = {"vocab_size": 1000, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    configs = {
        "bert": transformers.BertConfig(**shape, intermediate_size=64, max_position_embeddings=64),
        "gpt2": transformers.GPT2Config(**shape, max_position_embeddings=64, bos_token_id=2, eos_token_id=3),
        "t5": transformers.T5Config(vocab_size=1000, d_model=32, d_kv=16, d_ff=64, num_layers=2, num_heads=2),
    }
    for name, config in configs.items():
        transformers.AutoModel.from_config(config).save_pretrained(directory / name)
        tokenizer.save_pretrained(directory / name)
    layers = [modules.Transformer(str(directory / "bert")), modules.Pooling(32), modules.Normalize()]
    SentenceTransformer(modules=layers).save(str(directory / "sbert"), create_model_card=False)
    return directory
