"""Input over a documented limit is rejected within bounded memory and CPU time."""

import gzip
import resource
from itertools import repeat
from pathlib import Path

import pytest

from lexloom.spaces.words import MAX_WORDS
from lexloom_jobs.corpus.line_reader import MAX_RECORD_CHARACTERS
from lexloom_jobs.study.sampling import MAX_DOCUMENT_CHARACTERS
from tests.support import run_cli_expecting_error, write_pipeline

MAX_MEMORY_BYTES = 1_500_000_000
MAX_CPU_SECONDS = 30  # unlike wall-clock time, this does not depend on the machine's load
SPACES = {"words": {"method": "svd"}}
NESTED_ALIASES = "".join(f"  - &a{level + 1} [{', '.join([f'*a{level}'] * 9)}]\n" for level in range(15))


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))


@pytest.fixture
def run_with_limits(monkeypatch):
    """Return a function that runs a pipeline under the resource limits, and returns its error message."""
    monkeypatch.setenv("JAVA_HOME", "/nowhere")  # the input must be rejected before Spark starts
    # Arrow's default allocator reserves a gigabyte, and BLAS a buffer per thread. Both would count toward the limit.
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    for library in "OMP", "OPENBLAS":
        monkeypatch.setenv(f"{library}_NUM_THREADS", "1")
    return lambda pipeline: run_cli_expecting_error("run", pipeline, preexec_fn=set_resource_limits)


@pytest.mark.parametrize(
    ("name", "prefix", "chunk", "settings"),
    [
        ("a.txt.gz", b"", b"word ", {}),
        ("a.txt.gz", b"", b"word " * 200 + b"\n", {"unit": "file"}),
        ("a.json.gz", b"[", b'{"text": "%s"},\n' % (b"word " * 200), {}),
    ],
    ids=["line", "file", "array"],
)
def test_record_that_decompresses_beyond_memory_is_rejected(run_with_limits, name, prefix, chunk, settings):
    gzip_member = gzip.compress(chunk * (2**24 // len(chunk)))
    Path(name).write_bytes(b"".join([gzip.compress(prefix), *repeat(gzip_member, 4 * MAX_MEMORY_BYTES // 2**24)]))
    pipeline = write_pipeline(Path(), corpus={"path": name, **settings}, spaces=SPACES)
    assert f"limit of {MAX_RECORD_CHARACTERS:,} characters" in run_with_limits(pipeline)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cooccurrence": {"vocabulary": MAX_WORDS + 1}}, "cooccurrence.vocabulary: should be less"),
        ({"study": {"documents": 50_001}}, "study.documents: should be less"),
        ({"study": {"landmarks": 2001}}, "study.landmarks: should be less"),
        ({"study": {}}, f"a study takes up to {MAX_DOCUMENT_CHARACTERS:,}"),
        ({"spaces": {"external": {"method": "imported", "path": "a.vec"}}}, f"more than {MAX_WORDS:,} words"),
    ],
    ids=["vocabulary", "study", "landmarks", "cloud", "imported"],
)
def test_size_over_its_limit_is_rejected(run_with_limits, settings, message):
    Path("a.txt").write_text("a short one\n" + "word " * (MAX_DOCUMENT_CHARACTERS // 4))
    Path("a.vec").write_text("3000000 300\n")
    pipeline = write_pipeline(Path(), **{"corpus": {"path": "a.txt"}, "spaces": SPACES} | settings)
    assert message in run_with_limits(pipeline)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: " + "[" * 60_000, "nested too deeply"),
        ("name:\n  - &a0 x\n" + NESTED_ALIASES, "should be a valid string"),
    ],
    ids=["nesting", "aliases"],
)
def test_deep_nesting_and_alias_expansion_are_rejected(run_with_limits, text, message):
    Path("pipeline.yaml").write_text(text)
    assert message in run_with_limits("pipeline.yaml")
