"""The settings that `init`, `embed` and `compare` infer for a corpus."""

import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lexloom.errors import InputError
from lexloom_jobs.config.loader import read_pipeline
from lexloom_jobs.corpus.document_reader import DocumentReader
from lexloom_jobs.corpus.settings_inference import infer_corpus_settings
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.tools.pipeline_template import write_pipeline_template
from lexloom_registry.storage.store import Store
from tests.jobs.corpus.helpers import write_records
from tests.support import load_news_documents, run_cli, run_cli_expecting_error, run_cli_json, write_jsonl

TEXTS = ["The ferry left an hour late.", "A storm closed the northern pass.", "The library opens again in May."]
HEADERLESS = "".join(f'{index},"{text}"\n' for index, text in enumerate(TEXTS, 1))


def read_inferred(path, **settings):
    corpus, files = infer_corpus_settings(str(path), settings, Store.from_uri())
    return list(DocumentReader(tuple(map(Split.from_file, files)), corpus))


def make_records(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        HEADERLESS,
        "yes\tSee you, or not\nno\tThe shop is shut\nyes\tIt is late\n",
        "review\tA long and dull film\nnews\tThe shop is shut today\n",
        "\n".join(TEXTS),
        "7,Hello\n",
    ],
)
def test_first_record_is_never_read_as_a_header(content):
    Path("a.csv").write_text(content)
    with pytest.raises(InputError, match="header: false"):
        read_inferred("a.csv")


@pytest.mark.parametrize("header", ["nr,remark", "Export\nnr,remark", ",remark", "0,1"])
def test_header_with_uncommon_names_is_recognized(header):
    Path("a.csv").write_text(f"{header}\n{HEADERLESS}")
    assert [text for _, text in read_inferred("a.csv")] == TEXTS


def test_header_true_resolves_an_ambiguous_header():
    Path("a.csv").write_text(f"2024,What happened on that day?\n{HEADERLESS}")
    assert [text for _, text in read_inferred("a.csv", header=True)] == TEXTS


@pytest.mark.parametrize(
    "content", [HEADERLESS, f"An export,\n{HEADERLESS}", f"sep=,\n{HEADERLESS}", HEADERLESS.replace("\n", ",\n")]
)
def test_headerless_file_keeps_its_ids(content):
    Path("a.csv").write_text(content)
    assert read_inferred("a.csv", header=False) == list(zip("123", TEXTS, strict=True))


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_nested_text_is_preferred_to_a_constant(name):
    write_records(name, make_records(source=["a news agency"] * 3, doc=make_records(id="abc", text=TEXTS)))
    assert read_inferred(name) == list(zip("abc", TEXTS, strict=True))


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        ({"date": ["2027-01-01", "2027-01-02", "2027-01-03"], "text": [""] * 3}, "'text' is empty"),
        ({"date": ["Fri Jan 1", "Sat Jan 2", "Sun Jan 3"], "remark": [None] * 3}, "'remark' is empty"),
        ({"id": ["a1", "a2", "a3"], "source": ["agency"] * 3}, "no field contains prose"),
        ({"question": TEXTS, "answer": TEXTS}, "candidates are 'question', 'answer'"),
        ({"title": TEXTS, "paragraphs": [TEXTS * 2 + [text] for text in TEXTS]}, "'paragraphs', which contains lists"),
    ],
)
def test_ambiguous_text_field_is_an_error(columns, reason):
    with pytest.raises(InputError, match=rf"{reason}.* corpus\.text_field"):
        read_inferred(write_records("a.jsonl", make_records(**columns)))


@pytest.mark.parametrize("ids", [["a", "b", "b"], [None, None, "c"]])
def test_id_field_with_duplicates_or_nulls_is_used(ids):
    write_records("a.jsonl", make_records(id=ids, text=TEXTS))
    assert read_inferred("a.jsonl") == list(zip(ids, TEXTS, strict=True))


@pytest.mark.parametrize("name", ["_id", "doc_id", "reviewId"])
def test_id_field_with_another_name_is_used(name):
    write_records("a.jsonl", make_records(**{name: "abc"}, shop_id="xxy", text=TEXTS))
    assert read_inferred("a.jsonl") == list(zip("abc", TEXTS, strict=True))


def test_several_id_candidates_are_an_error():
    write_records("a.jsonl", make_records(review_id="abc", user_id="xyz", text=TEXTS))
    with pytest.raises(InputError, match=r"'review_id', 'user_id'.* corpus\.id_field"):
        read_inferred("a.jsonl")


def test_ids_in_only_some_files_are_an_error():
    write_records("corpus/a.jsonl", make_records(text=TEXTS))
    write_records("corpus/b.jsonl", make_records(id="abc", text=TEXTS))
    with pytest.raises(InputError, match=r"a\.jsonl has no field 'id'"):
        read_inferred("corpus")


def test_empty_id_field_selects_hashes():
    write_records("a.jsonl", make_records(id="abc", text=TEXTS))
    assert infer_corpus_settings("a.jsonl", {"id_field": ""}, Store.from_uri())[0].id_field is None


@pytest.mark.parametrize("name", ["a.txt", "notes.txt"])
def test_records_keep_their_ids_in_a_corpus_with_plain_text(name):
    write_records("corpus/b.jsonl", make_records(id="abc", body=TEXTS))
    Path("corpus", name).write_text("A note")
    assert dict(read_inferred("corpus")) == dict(zip("abc", TEXTS, strict=True)) | {None: "A note"}


@pytest.mark.parametrize("extension", ["parquet", "csv.gz"])
def test_partitions_without_rows_are_skipped(tmp_path, extension):
    for index in range(12):
        path, texts = tmp_path / f"part-{index:05}.{extension}", TEXTS if index == 11 else []
        if extension == "parquet":
            pq.write_table(pa.table({"remark": pa.array(texts, pa.string())}), path)
        else:
            path.write_bytes(gzip.compress("\n".join(["remark", *texts]).encode()))
    assert [text for _, text in read_inferred(tmp_path)] == TEXTS


def test_timestamp_out_of_range_does_not_stop_inference():
    pq.write_table(pa.table({"text": TEXTS, "created": pa.array([2**62] * 3, pa.timestamp("us"))}), "a.parquet")
    assert [text for _, text in read_inferred("a.parquet")] == TEXTS


@pytest.mark.slow
def test_init_prints_the_fields():
    write_jsonl(Path("a.jsonl"), make_records(id="abc", doc=make_records(text=TEXTS)))
    assert "Fields: text from 'doc.text'; ids from 'id'" in run_cli("init", "a.jsonl").stdout


@pytest.mark.slow
def test_init_header_error_names_the_options():
    Path("a.csv").write_text(HEADERLESS)
    assert "pass --no-header (header: false in a pipeline file). Otherwise pass --header" in run_cli_expecting_error(
        "init", "a.csv"
    )


@pytest.mark.slow
def test_init_writes_and_reports_the_options():
    Path("a.csv").write_text(HEADERLESS)
    result = run_cli_json("init", "a.csv", "--no-header", "--text-field", "1", "--text-field", "2", "--id-field", "")
    expected = {"text_field": ["1", "2"], "id_field": None, "header": False}
    assert result["fields"] == expected | {"unit": None}
    assert read_pipeline(Path("pipeline.yaml")).corpus.model_dump(include=set(expected)) == expected


@pytest.fixture
def news_pipeline():
    """The result of `init` for a corpus whose path and field names need quoting in YAML."""
    records = [{"ID": index, "title": text[:20], "story: ü": text} for index, text in enumerate(load_news_documents())]
    write_jsonl(Path('Café "News" #1/a.jsonl'), records)
    write_pipeline_template('Café "News" #1', Path("conf/pipeline.yaml"), {})
    return read_pipeline(Path("conf/pipeline.yaml"))


def test_init_derives_the_name_and_a_relative_corpus_path(news_pipeline):
    assert (news_pipeline.name, news_pipeline.corpus.path) == ("cafe-news-1", '../Café "News" #1')


def test_init_writes_the_inferred_fields(news_pipeline):
    assert (news_pipeline.corpus.text_field, news_pipeline.corpus.id_field) == ("story: ü", "ID")


def test_init_does_not_overwrite_a_pipeline_file():
    Path("a.txt").write_text("one two")
    Path("pipeline.yaml").write_text("name: news")
    with pytest.raises(InputError, match=r"exists already|already exists"):
        write_pipeline_template("a.txt", Path("pipeline.yaml"), {})


@pytest.fixture
def small_files_pipeline():
    for index in range(12):
        Path(f"{index}.txt").write_text("one two\nthree four")
    write_pipeline_template(".", Path("pipeline.yaml"), {})
    return read_pipeline(Path("pipeline.yaml"))


def test_init_reads_many_small_files_as_one_document_each(small_files_pipeline):
    assert small_files_pipeline.corpus.unit == "file"


def test_init_limits_dim_to_the_vocabulary_size(small_files_pipeline):
    assert small_files_pipeline.spaces["words"].dim <= 4
