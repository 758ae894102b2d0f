import errno
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from lexloom.errors import InputError, LexloomError
from lexloom_registry import Hit, load
from lexloom_registry.client import search_rows
from lexloom_registry.formats import embedding_rows, embeddings
from tests.registry.searchable_versions import DIM, WORDS, make_space, write_embeddings, write_space
from tests.search_reference import search_reference

QUERIES = ["w1", "unknown", "w2 w3", "w4 w4 w5"]
ROW_COUNT = 150


@dataclass
class Corpus:
    """./docs, with chunks, repeated ids, equal vectors and zero vectors, and its space in ./words."""

    ids: list
    vectors: np.ndarray
    sections: np.ndarray

    def compute_expected_hits(self, k, mask=True):
        results = (search_reference(query, self.vectors, self.ids, k, mask) for query in make_space().embed(QUERIES))
        return [list(map(self._make_hit, positions, scores, strict=True)) for positions, scores in results]

    def _make_hit(self, row, score):
        columns = {"section": self.sections[row]}
        return Hit(self.ids[row], pytest.approx(score, abs=1e-6), row, 10 * row, 10 * row + 7, columns)


@pytest.fixture
def corpus(monkeypatch):
    monkeypatch.setattr(embedding_rows, "BATCH_BYTES", 32 * 4 * DIM)
    rng = np.random.default_rng(0)
    texts = [" ".join(sorted(rng.choice([*WORDS, *["unknown"] * 4], 2))) for _ in range(ROW_COUNT)]
    ids, sections = [f"d{n}" for n in rng.integers(50, size=ROW_COUNT)], rng.choice(["a", "b", "c"], ROW_COUNT)
    corpus, rows = Corpus(ids, make_space().embed(texts), sections), np.arange(ROW_COUNT)
    attributes = {"chunk": rows, "start": 10 * rows, "end": 10 * rows + 7, "section": sections}
    write_embeddings("docs", write_space("words"), ids, corpus.vectors, attributes)
    return corpus


@pytest.fixture(params=["preloaded", "streamed", "copied", "spilled"])
def docs(request, corpus, monkeypatch):
    if request.param != "preloaded":
        monkeypatch.setattr(embeddings, "MAX_PRELOADED_BYTES", 0)
    if request.param == "spilled":
        monkeypatch.setattr(search_rows, "MAX_IN_MEMORY_BYTES", 4000)
    docs = load("./docs")
    if request.param in ("copied", "spilled"):
        docs.search(["w0"], space="./words")
    return docs


@pytest.mark.parametrize("k", [1, 10, 10**30])
def test_hits_equal_brute_force(docs, corpus, k):
    assert docs.search(QUERIES, k, space="./words") == corpus.compute_expected_hits(k)


def test_filter_applies_before_top_k(docs, corpus):
    actual = docs.search(QUERIES, 5, where={"section": "b"}, space="./words")
    assert actual == corpus.compute_expected_hits(5, corpus.sections == "b")


def test_filter_combines_columns_and_ids(docs, corpus):
    allowed_ids = corpus.ids[::9]
    actual = docs.search(QUERIES, 5, where={"section": ["a", "c"], "id": allowed_ids}, space="./words")
    assert actual == corpus.compute_expected_hits(5, (corpus.sections != "b") & np.isin(corpus.ids, allowed_ids))


def test_filter_without_matching_row_gives_no_hits(docs):
    assert docs.search(["w0"], where={"section": "z"}, space="./words") == [[]]


def test_repeated_search_gives_identical_scores(docs):
    assert docs.search(QUERIES, space="./words") == docs.search(QUERIES, space="./words")


def test_searches_after_the_second_read_no_stored_file(docs, corpus):
    for _ in range(2):
        docs.search(["w0"], space="./words")
    shutil.rmtree("docs")
    assert docs.search(QUERIES, space="./words") == corpus.compute_expected_hits(10)


def test_concurrent_searches_give_expected_hits(docs, corpus):
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda k: docs.search(QUERIES, k, space="./words"), range(1, 9)))
    assert actual == list(map(corpus.compute_expected_hits, range(1, 9)))


def test_unpickled_embeddings_can_be_searched(docs):
    expected = docs.search(QUERIES, space="./words")
    assert pickle.loads(pickle.dumps(docs)).search(QUERIES, space="./words") == expected


def test_full_temporary_directory_falls_back_to_streaming(corpus, monkeypatch, caplog):
    def raise_no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(search_rows, "MAX_IN_MEMORY_BYTES", 0)
    monkeypatch.setattr(search_rows, "_spill_batch", raise_no_space)
    docs = load("./docs")
    assert [docs.search(QUERIES, space="./words") for _ in range(3)] == 3 * [corpus.compute_expected_hits(10)]
    assert caplog.text.count("TMPDIR has no space") == 1


def test_search_rejects_corrupt_file(corpus, monkeypatch):
    monkeypatch.setattr(embeddings, "MAX_PRELOADED_BYTES", 0)
    docs = load("./docs")
    Path("docs/vectors/part-000002.parquet").write_bytes(b"truncated")
    with pytest.raises(LexloomError, match="does not match its checksum"):
        docs.search(["w0"], space="./words")


def test_preloaded_version_without_attributes_needs_no_files():
    write_embeddings("docs", write_space("words"), WORDS, make_space().vectors)
    docs = load("./docs")
    shutil.rmtree("docs")
    assert docs.search(["w3"], 1, space="./words") == [[Hit("w3", pytest.approx(1), None, None, None, {})]]


def test_truncated_version_truncates_queries():
    prefixes = make_space().vectors[:, :3]
    unit_prefixes = prefixes / np.linalg.norm(prefixes, axis=1, keepdims=True)
    write_embeddings(
        "docs", write_space("words"), WORDS, unit_prefixes, compatibility="dim3", space_compatibility="one"
    )
    np.testing.assert_allclose(load("./docs").embed_queries(WORDS, space="./words"), unit_prefixes, atol=1e-6)


def test_no_queries_give_no_lists(corpus):
    assert load("./docs").search([], space="./words") == []


@pytest.mark.parametrize("k", [0, -1, 1.5, "3", True, None])
def test_invalid_k_is_rejected(corpus, k):
    with pytest.raises(InputError, match="k must be"):
        load("./docs").search(["w0"], k)


def test_queries_argument_rejects_a_string(corpus):
    with pytest.raises(TypeError, match="got one string"):
        load("./docs").search("w0")
