"""References and helpers that tests share. The references use none of Lexloom's code."""

import json
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import threading
import time
import unicodedata
from collections import Counter
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path

import psutil
import pytest

from lexloom_jobs.evaluation.datasets import get_gensim_data_path

CLI_COMMAND = [sys.executable, "-m", "lexloom_jobs"]
DESKTOP_WIDTH, PHONE_WIDTH = 1366, 390
VIEWPORT_HEIGHTS = {DESKTOP_WIDTH: 768, PHONE_WIDTH: 844}


def load_news_documents():
    return get_gensim_data_path("lee_background.cor").read_text("latin-1").splitlines()


def tokenize_reference(text):
    words, current = [], ""
    for character, following in zip(text, text[1:] + " ", strict=False):
        category = unicodedata.category(character)[0]
        is_inner_apostrophe = character in "'’‘" and unicodedata.category(following)[0] in "LN"
        if category in "LN" or (current and (category == "M" or is_inner_apostrophe)):
            current += "'" if is_inner_apostrophe else character
        elif current:
            words.append(current)
            current = ""
    return [unicodedata.normalize("NFC", word.lower()) for word in [*words, current] if word]


def compute_reference_counts(documents, size, window):
    """Return the vocabulary, and the exact count of each ordered pair of words."""
    frequencies = Counter(word for words in documents for word in words)
    vocabulary = sorted(frequencies, key=lambda word: (-frequencies[word], word))[:size]
    vocabulary_words, pair_counts, counts = set(vocabulary), Counter(), Counter()
    for words in documents:
        for distance in range(1, window + 1):
            pair_counts.update(
                (a, b, distance) for a, b in zip(words, words[distance:], strict=False) if {a, b} <= vocabulary_words
            )
    for (a, b, distance), count in pair_counts.items():
        counts[a, b] += Fraction(count, distance)
        counts[b, a] += Fraction(count, distance)
    return vocabulary, dict(counts)


def collect_band_cells(bands, words, units_per_count):
    """Return stored bands in the form of `compute_reference_counts`."""
    cells = {}
    for band in bands:
        for row, column, value in zip(band.rows.tolist(), band.columns.tolist(), band.values.tolist(), strict=True):
            cells[words[row], words[column]] = cells[words[column], words[row]] = Fraction(value, units_per_count)
    return cells


def write_jsonl(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_pipeline(directory, **settings):
    path = directory / "pipeline.yaml"
    path.write_text(json.dumps({"name": "news", **settings}))  # JSON is YAML
    return path


def run_cli(*arguments, expected_status=0, command=CLI_COMMAND, **options):
    result = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == expected_status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def run_cli_json(*arguments, **options):
    return json.loads(run_cli(*arguments, "--json", **options).stdout)


def run_cli_expecting_error(*arguments, **options):
    """Return the one line with which a command rejects bad input."""
    result = run_cli(*arguments, expected_status=2, **options)
    errors = [line for line in result.stderr.splitlines() if not line[:4].isdigit()]  # log lines start with a date
    assert result.stdout == ""
    assert len(errors) == 1, result.stderr
    return errors[0]


def get_computed_stages(result):
    return {stage["name"] for stage in result["stages"] if stage["status"] == "computed"}


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def run_server(command, port, log, **options):
    with log.open("wb") as output:
        process = psutil.Popen(command, stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + 120
        while True:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
                break
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()
        process.wait()


class TcpProxy(socketserver.ThreadingTCPServer):
    """Forwards connections to a test server while `is_forwarding` is set, and otherwise drops them."""

    daemon_threads, is_forwarding = True, True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target_port, self.uri = int(target.rpartition(":")[2]), f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.target_port)) as target:
            peers = {client: target, target: client}
            while (
                (ready := select.select(list(peers), [], [])[0])
                and self.is_forwarding
                and (data := ready[0].recv(1 << 16))
            ):
                peers[ready[0]].sendall(data)

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


def register_word_space(registry, name, space, key, **metadata):
    """Publish a word space as a run would, and return the reasons why it is not promoted."""
    from lexloom_registry.catalog.publication import Publication
    from lexloom_registry.storage.artifact_writer import ArtifactWriter
    from lexloom_registry.storage.manifest import Manifest

    with (writer := ArtifactWriter(registry.store.stages / key)).open_staging_directory() as directory:
        space.save(directory)
    metadata = {"words": len(space.words), "dim": space.vectors.shape[1], "compatibility": "one"} | metadata
    publication = Publication(Manifest(kind="svd", key=key, facts=metadata), writer.get_stored_files())
    return publish_and_promote(registry, {name: publication})[1][name].blocked_reasons


def publish_and_promote(registry, publications, promote=True):
    """Return the references and the decisions. Without a stored verdict, a version passes the gates."""
    from lexloom_registry.catalog.promotion import Candidate, apply_verdicts
    from lexloom_registry.catalog.publication import publish_versions
    from lexloom_registry.catalog.tracking import track_run

    with track_run(registry, "news") as run:
        references = publish_versions(run, publications)
    candidates = {}
    for name, reference in references.items():
        champion = registry.get_aliased_versions(name).get("champion")
        verdict = {"champion": champion and champion.number, "reasons": [], "drifted": False, "spoilt": False}
        verdict |= publications[name].manifest.facts.get("verdict", {})
        candidates[name] = Candidate(int(reference.partition("/")[2]), verdict)
    return references, apply_verdicts(registry, candidates, run.id, promote=promote)


def run_on_full_disk(directory, free_kilobytes, script, expected_status=0):
    """Run a shell script while `directory` is a tmpfs with this much free space, in a private mount namespace."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this system gives no mount namespace")
    wrapper = f"""
        mv {directory} before && mkdir {directory}
        mount -t tmpfs -o size=$(($(du -sk before | cut -f1) + {free_kilobytes} + 1024))k tmpfs {directory}
        cp -a before/. {directory}
        available=$(df -k --output=avail {directory} | tail -1)
        head -c $((available - {free_kilobytes}))K /dev/zero > {directory}/filler
        {script}
        status=$?; rm {directory}/filler; cp -a {directory} after; exit $status"""
    result = run_cli(wrapper, command=[*unshare, "sh", "-c"], expected_status=expected_status)
    Path("after").replace(directory)
    return result


def get_version_checksums(reference, store):
    """Return the checksums of a version's data. Its MLmodel may name its store."""
    from lexloom_registry import resolve

    files = resolve(reference, store).artifact.manifest.files
    return {name: entry.checksum for name, entry in files.items() if name != "MLmodel"}


@contextmanager
def open_report_page(browser, path, width=DESKTOP_WIDTH, plots="[data-plot]"):
    """Scroll past the selected plots. Nothing may go wrong, overflow or be fetched until the block ends."""
    viewport = {"width": width, "height": VIEWPORT_HEIGHTS[width]}
    with browser.new_context(offline=True, viewport=viewport, has_touch=width == PHONE_WIDTH) as context:
        page, errors, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog.message))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(uri := Path(path).as_uri())
        for plot in page.locator(plots).all() if plots else ():
            plot.evaluate("plot => plot.scrollIntoView()")
            plot.locator(".main-svg").first.wait_for()
        yield page
        assert page.locator("img, a:not([href^='#'])").count() == 0
        assert page.evaluate("[...document.links].filter(link => !document.getElementById(link.hash.slice(1)))") == []
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert errors == []
        assert {url for url in requests if not url.startswith(("data:", "blob:"))} == {uri}
