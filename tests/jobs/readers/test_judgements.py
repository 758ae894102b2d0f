import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import pytrec_eval

from lexloom.errors import InputError
from lexloom_jobs.readers import text_table
from lexloom_jobs.readers.judgements import read_judgements, read_qrels, read_queries
from tests.jobs.readers.helpers import write_split

GRADES = {"1": {"d7": 2, "d8": 0}, "2": {"d7": 1}}
TREC_QRELS = "1 0 d7 2\n1 0 d8 0\n2 0 d7 1\n"
QUERIES = {"1": "what is it, really?", "2": '"Big cats" of Asia'}
RECORDS = [
    {"query-id": int(query), "corpus-id": key, "score": grade}
    for query in GRADES
    for key, grade in GRADES[query].items()
]


def write_file(content, name="file.txt"):
    return write_split(content, name).file


@pytest.mark.parametrize(
    "content",
    [
        "query-id\tcorpus-id\tscore\n1\td7\t2\n1\td8\t0\n2\td7\t1\n",
        "1\tQ0\td7\t2\r\n1\tQ0\td8\t0\r\n2\tQ0\td7\t1\r\n",
        "1 4.5  d7 2\n1 2  d8 0\n2 1  d7 1\n",
        "1,d7,2\n1,d8,0\n2,d7,1\n1,d7,2\n",
        "\ufeffJudged in May;;\n\nRelevance;Doc ID;Query ID\n2,0;d7;1\n0,0;d8;1\n1,0;d7;2\n;;\n",
        ",qid,docno,label,note\n0,1.0,d7,2,good\n1,1.0,d8,0,\n2,2.0,d7,1,fine\n",
        "qid,query,doc_id,rel\n1,cats,d7,2\n1,cats,d8,0\n2,dogs,d7,1\n",
        "anfrage,artikel,note\n1,d7,2\n1,d8,0\n2,d7,1\n",
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS, indent=1),
        TREC_QRELS.encode("utf-16"),
    ],
)
def test_qrels_layouts_give_the_same_grades(content):
    assert read_qrels(write_file(content)) == GRADES


def test_trec_qrels_equal_pytrec_eval():
    assert read_qrels(write_file(TREC_QRELS, "test.qrels")) == pytrec_eval.parse_qrel(TREC_QRELS.splitlines())


def test_compressed_qrels_are_read():
    assert read_qrels(write_file(gzip.compress(TREC_QRELS.encode()), "qrels.txt.gz")) == GRADES


def test_parquet_qrels_are_read():
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(RECORDS), sink)
    assert read_qrels(write_file(sink.getvalue().to_pybytes(), "qrels.parquet")) == GRADES


@pytest.mark.parametrize(
    "content", ["1\t007\n2\t8\n", "1 Q0 007\n2 Q0 8\n", "qid,docid,relevant\n1,007,TRUE\n2,8,yes\n"]
)
def test_rows_without_a_numeric_grade_have_grade_one(content):
    assert read_qrels(write_file(content)) == {"1": {"007": 1}, "2": {"8": 1}}


@pytest.mark.parametrize(
    "content",
    [
        '{"_id": "1", "text": "what is it, really?", "metadata": {}}\n{"_id": 2, "text": "\\"Big cats\\" of Asia"}\n',
        '1\twhat is it, really?\n2\t"Big cats" of Asia\n',
        'id,query\n1,"what is it, really?"\n2,"""Big cats"" of Asia"\n',
        'Question;Title;QID\n"what is it,\nreally?";x;1\n"""Big cats"" of Asia";y;2\n',
    ],
)
def test_query_layouts_give_the_same_texts(content):
    assert read_queries(write_file(content)) == QUERIES


@pytest.mark.parametrize("header", ["", "query,id\n"])
def test_table_of_query_and_document_needs_no_queries_file(header):
    judgements = read_judgements(write_file(f'{header}"cats, big",17\ndogs,18\n"cats, big",19\n'), None)
    assert judgements.grades == {"cats, big": {"17": 1, "19": 1}, "dogs": {"18": 1}}


def test_judged_query_without_a_text_is_listed_as_missing():
    judgements = read_judgements(write_file(TREC_QRELS), write_file("2\tdogs\n3\tunjudged\n", "queries.tsv"))
    assert (judgements.texts, judgements.missing_query_ids) == ({"2": "dogs"}, ["1"])


@pytest.mark.parametrize(
    "qrels, queries, message",
    [
        (TREC_QRELS, None, "has query ids, such as '1', and no texts"),
        (TREC_QRELS, "q1\tcats\nq2\tdogs\n", "such as '1', is in .* whose first id is 'q1'"),
        (TREC_QRELS, "1\tcats\n1\tdogs\n", "line 2: the query '1' is repeated"),
        (TREC_QRELS, '{"id": 1, "text": "cats"}\n{"id": 2}', "line 2: .*'text' is empty or missing"),
        (TREC_QRELS, '# May\n{"id": 1, "text": "cats"}', "line 1: invalid JSON"),
        (TREC_QRELS, '{"id": 1, "text": ["cats"]}', "line 1: the field 'text' holds a list"),
        (TREC_QRELS, '{"key": 1, "body": "cats"}', "expected the columns id, text, got 'key', 'body'"),
        (TREC_QRELS, 'id,text\n1,"cats\n2,dogs\n', "line 2: invalid CSV"),
        (TREC_QRELS + "1 0 d7 1\n", None, "line 4: .* has the grade 1 here, and 2 above"),
        ("1 0 d7 0\n2 0 d7 -1\n", None, "has no relevant document"),
        ("1 Q0 d7 1 12.5 run\n1 Q0 d8 2 11.5 run\n", None, "got 6 with no header"),
        ("qid,docid,score\n1,d7,1\n2,d7,high\n3,d7,1\n", None, "line 3: expected a number as the grade, got 'high'"),
        ("qid,docid,doc_no\n1,d7,d8\n", None, "both 'docid' and 'doc_no' may be the document column"),
        ("query-id\tcorpus-id\tscore\n", None, "got only a header"),
        ("\n\n", None, "is empty"),
        ("caf\xe9,7\n".encode("cp1252"), None, "line 1: this is not utf-8 text"),
    ],
)
def test_invalid_judgements_are_rejected(qrels, queries, message):
    with pytest.raises(InputError, match=message):
        read_judgements(write_file(qrels), queries and write_file(queries, "queries.txt"))


def test_file_over_the_size_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(text_table, "MAX_TEXT_FILE_BYTES", 20)
    with pytest.raises(InputError, match="over 20 characters"):
        read_qrels(write_file(TREC_QRELS))
