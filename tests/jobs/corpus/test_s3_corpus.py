"""Corpora on S3: access policies, prefixes and server errors."""

import http.client
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from lexloom.errors import InputError, LexloomError
from lexloom_registry.storage import s3
from lexloom_registry.storage.factory import parse_location
from tests.jobs.corpus.helpers import read_texts, serialize_texts


@pytest.fixture
def proxy(s3_server, bucket, monkeypatch):
    """Forward requests to the S3 server. `get_error(request)` may return a status and a code to respond with."""
    state = SimpleNamespace(get_error=lambda request: None, truncates=False)

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            if error := state.get_error(self):
                status, body = error[0], f"<Error><Code>{error[1]}</Code><Message>No</Message></Error>".encode()
                headers = {"Content-Length": len(body)}
            else:
                upstream = http.client.HTTPConnection(urlsplit(s3_server).netloc)
                content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                upstream.request(self.command, self.path, content, dict(self.headers))
                response = upstream.getresponse()
                status, headers, body = response.status, response.headers, response.read()
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body[:500] if state.truncates and "Range" in self.headers else body)

        do_GET = do_HEAD = do_PUT = do_POST = forward_request

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        yield state
        server.shutdown()
    s3._get_client.cache_clear()  # a later server may get the same port


def deny_outside_news_prefix(request):
    """A policy that allows reading and listing only `data/news/*`."""
    url = urlsplit(request.path)
    key = parse_qs(url.query).get("prefix", [url.path[1:].partition("/")[2]])[0]
    return None if key.startswith("data/news/") else (403, "AccessDenied")


@pytest.mark.engine
@pytest.mark.parametrize("path", ["data/news", "data/news/", "data/news/*.txt"])
def test_prefix_is_read_under_a_policy_limited_to_it(bucket, proxy, path):
    parse_location(f"{bucket}/data/news/a.txt").write(b"one")
    proxy.get_error = deny_outside_news_prefix
    assert read_texts(f"{bucket}/{path}") == ["one"]


@pytest.mark.engine
def test_denied_object_is_reported_as_denied(bucket, proxy):
    parse_location(f"{bucket}/a.txt").write(b"one")
    proxy.get_error = lambda request: request.command == "HEAD" and (403, "AccessDenied")
    with pytest.raises(InputError, match="403"):
        read_texts(f"{bucket}/a.txt")


@pytest.mark.engine
@pytest.mark.parametrize(("content", "path"), [(b"", "news"), (b"", "news/"), (b"other", "news/")])
def test_prefix_is_read_when_an_object_has_the_same_name(bucket, content, path):
    parse_location(f"{bucket}/news").write(content)
    parse_location(f"{bucket}/news/a.txt").write(b"one")
    assert read_texts(f"{bucket}/{path}") == ["one"]


@pytest.mark.engine
@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_server_error_in_mid_file_is_not_an_input_error(bucket, proxy, name):
    parse_location(f"{bucket}/{name}").write(serialize_texts(name[2:]))
    proxy.truncates = True
    proxy.get_error = lambda request: request.headers.get("Range", "bytes=0-") != "bytes=0-" and (503, "SlowDown")
    with pytest.raises(LexloomError, match="SlowDown") as raised:
        read_texts(f"{bucket}/{name}")
    assert not isinstance(raised.value, InputError)


@pytest.mark.engine
def test_large_write_uses_a_multipart_upload(bucket):
    data = os.urandom(1 << 20) * 65
    (location := parse_location(f"{bucket}/large.bin")).write(memoryview(data))
    assert location.get_stat().change_tag.endswith('-5"')  # the ETag of a multipart upload ends with its part count
    assert location.read() == data
