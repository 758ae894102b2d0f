import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from lexloom_jobs.corpus.document_reader import identify_document
from lexloom_jobs.embedding.documents import (
    Fingerprint,
    fill_missing_ids,
    hash_texts,
    normalize_texts,
)
from lexloom_registry.formats.hashes import format_hashes, parse_hashes

TEXTS = st.text("ae\u0301\u0323é\u212b\u1100\u1161—\U0001f600 ", min_size=1, max_size=4)
DOCUMENTS = st.lists(st.tuples(st.none() | st.sampled_from("ab"), TEXTS), min_size=2)


def create_table(documents):
    return pa.table(list(zip(*documents, strict=True)), pa.schema({"id": pa.string(), "text": pa.large_string()}))


def compute_fingerprint(table):
    return Fingerprint.from_rows(table["id"], table["text"])


@given(DOCUMENTS)
def test_table_gets_the_ids_hashes_and_texts_of_single_documents(documents):
    table = create_table(documents)[1:]
    texts = normalize_texts(table["text"])
    hashes = hash_texts(texts)
    columns = fill_missing_ids(table["id"], hashes), format_hashes(hashes), texts
    actual = list(zip(*(column.to_pylist() for column in columns), strict=True))
    assert actual == [identify_document(*document) for document in documents[1:]]


def test_parsing_inverts_formatting_of_hashes():
    hashes = hash_texts(pa.array(["a", "b", "c"]))[1:]
    assert parse_hashes(pa.chunked_array([format_hashes(hashes)])) == hashes


@given(DOCUMENTS, st.data())
def test_fingerprint_does_not_depend_on_batches(documents, data):
    table, boundary = create_table(documents), data.draw(st.integers(1, len(documents) - 1))
    fingerprints = map(compute_fingerprint, (table[:boundary], table[boundary:]))
    assert Fingerprint.concatenate(fingerprints) == compute_fingerprint(table)


def test_fingerprint_depends_on_ids_texts_and_order():
    corpora = (
        [("a", "bc"), ("d", "e")],
        [("ab", "c"), ("d", "e")],
        [("d", "e"), ("a", "bc")],
        [(None, "bc"), ("d", "e")],
    )
    assert len({compute_fingerprint(create_table(documents)) for documents in corpora}) == len(corpora)
