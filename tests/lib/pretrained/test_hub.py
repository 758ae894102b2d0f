"""Hub failures, against a mock hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import huggingface_hub
import numpy as np
import pytest

from lexloom.errors import InputError, LexloomError
from lexloom.methods import sentence_transformer
from tests.lib.pretrained.helpers import load_sentence_model

pytestmark = pytest.mark.slow

COMMIT = "a" * 40
DISCONNECT = 0  # a status for which the mock closes the connection
SETTINGS = sentence_transformer.Settings(model="mock/model")


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        name = path.split("/", 5)[-1] if "/resolve/" in path else "listing"
        status = self.server.statuses.get(name, self.server.statuses.get("*"))
        if status == DISCONNECT:
            return
        if status:
            self.send_body(status)
        elif path.endswith(f"/tree/{COMMIT}"):
            entries = [
                {"type": "file", "path": name, "size": len(body), "oid": "0"}
                for name, body in self.server.files.items()
            ]
            self.send_body(200, json.dumps(entries).encode())
        elif name in self.server.files:
            self.send_body(200, self.server.files[name])
        elif path.startswith("/api/") and "/tree/" not in path:
            self.send_body(200, json.dumps({"id": SETTINGS.model, "sha": COMMIT}).encode())
        else:
            self.send_body(404, headers={"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def send_body(self, status, body=b"", headers=None):
        self.send_response(status)
        metadata = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest(), "Content-Length": len(body)}
        for name, value in (metadata | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@pytest.fixture
def hub(tiny_models, tmp_path, monkeypatch):
    """Serve one model. `hub.statuses` maps a file name, "listing" or "*" to the HTTP status of its responses."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        root, endpoint = tiny_models / "sbert", f"http://127.0.0.1:{server.server_port}"
        server.files = {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*.*")}
        server.statuses = {}
        constants = huggingface_hub.constants
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        # The libraries' shared clients read the endpoint when they are created.
        monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", endpoint)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # the client's retry backoff
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def assert_raises_hub_error(function, *arguments):
    with pytest.raises(LexloomError, match="Hugging Face hub") as raised:
        function(*arguments)
    assert not isinstance(raised.value, InputError)


@pytest.mark.parametrize("status", [503, 429, 403, DISCONNECT])
def test_failed_request_for_modules_json_is_an_error(hub, status):
    hub.statuses["modules.json"] = status
    assert_raises_hub_error(SETTINGS.pin_model(Path()).has_modules)


def test_404_for_modules_json_means_absent(hub):
    hub.statuses["modules.json"] = 404
    assert not SETTINGS.pin_model(Path()).has_modules()


@pytest.mark.parametrize("status", [503, 429, DISCONNECT])
def test_outage_is_not_an_unknown_model(hub, status):
    hub.statuses["*"] = status
    assert_raises_hub_error(SETTINGS.pin_model, Path())


@pytest.mark.parametrize("status", [401, 404])
def test_unknown_model_is_an_input_error(hub, status):
    hub.statuses["*"] = status
    with pytest.raises(InputError, match="Unknown model"):
        SETTINGS.pin_model(Path())


def test_failed_request_for_the_weight_size_is_an_error(hub):
    hub.statuses["model.safetensors"] = 503
    assert_raises_hub_error(SETTINGS.pin_model(Path()).get_weight_bytes)


@pytest.mark.parametrize(
    "name", ["listing", "modules.json", "sentence_bert_config.json", "tokenizer_config.json", "model.safetensors"]
)
def test_failed_download_while_loading_is_an_error(hub, name):
    hub.statuses[name] = 503
    assert_raises_hub_error(sentence_transformer.train, SETTINGS.pin_model(Path()))


def test_cached_model_loads_during_an_outage(hub, tiny_models):
    sentence_transformer.train(SETTINGS)
    hub.statuses["*"] = 503
    expected = load_sentence_model(tiny_models / "sbert").encode(["police said"])
    np.testing.assert_allclose(sentence_transformer.train(SETTINGS).embed(["police said"]), expected, atol=1e-5)
