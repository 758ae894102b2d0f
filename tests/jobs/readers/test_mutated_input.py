"""Given mutated bytes, a parser must raise InputError or return a result, which a reference parser must confirm."""

import json
import re
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest

from lexloom.errors import InputError
from lexloom.poems.templates import Template
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.config.loader import read_pipeline
from lexloom_jobs.corpus.discovery import find_text_file
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.readers.edge_list import read_edges
from lexloom_jobs.readers.evaluation_sets import read_analogies, read_pairs
from lexloom_jobs.readers.matrices import read_count_matrix, read_matrix, read_word_list
from lexloom_jobs.readers.word_vectors import read_vectors
from lexloom_jobs.tools.blind_evaluation import tally_answers
from tests.jobs.corpus.helpers import read_texts
from tests.jobs.readers.helpers import list_edges

SEEDS = range(150)
SINGLE_BYTES = [bytes([byte]) for byte in b"\0\n\r\t ,;\"'{}[]:|#&*-.09e\xe9\xff"]
REPLACEMENTS = [*SINGLE_BYTES, b"\xef\xbb\xbf", b"\xff\xfe", b"nan", b""]
CSV_CELL = re.compile(r' *(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])')


def mutate_bytes(rng, content, max_edit_count, max_deleted_bytes):
    for _ in range(rng.randint(1, max_edit_count)):
        start = rng.randint(0, len(content))
        content = content[:start] + rng.choice(REPLACEMENTS) + content[start + rng.randint(0, max_deleted_bytes) :]
    return content


def get_split(path):
    return Split.from_file(find_text_file(str(path), Path()))


def read_graph(path):
    return read_edges(get_split(path), "utf-8", None)


def read_answers(path):
    Path("key.json").write_text(json.dumps([{"author": "human", "file": "a"}] * 2))
    return tally_answers(Path("key.json"), [path])


PARSERS = {
    "corpus.csv": (b'id,text\n1,"a, b"\n2,c\n', read_texts),
    "lenient.csv": (b'id;text\n1;"a\nb"\n2;c\n', lambda path: read_texts(path, allow_malformed=5, id_field="id")),
    "corpus.jsonl": (b'{"text": "a"}\n{"text": 2}\n', read_texts),
    "corpus.json": (b'[{"text": "a"},\n{"text": 2}]', read_texts),
    "edges.txt": (b"source,target,weight\na,b,1\nb,c,2.5\n", read_graph),
    "words.vec": (b"2 2\na 1 0\nb 0.5 1e-1\n", lambda path: read_vectors(get_split(path), "utf-8", None)),
    "counts.csv": (b"0,1\n1,2\n", lambda path: list(read_count_matrix(get_split(path), ["a", "b"]))),
    "matrix.csv": (b"A title\n,a,b\na,0,1.5\nb,1,2\n", lambda path: read_matrix(get_split(path))),
    "spaced.txt": (b"a b\nb c\nc a\n", read_graph),
    "list.txt": (b"a\nb\n", lambda path: read_word_list(get_split(path), Tokenizer())),
    "pairs.csv": (b"word1,word2,score\na,b,1\nc,d,2.5\n", read_pairs),
    "analogies.txt": (b": kind\na b c d\n", read_analogies),
    "pipeline.yaml": (b"name: a\ncorpus: {path: b}\nspaces:\n  c: {method: svd, dim: 9}\n", read_pipeline),
    "template.txt": (
        b"document: {a} x | y\na: {noun}\n | {document}\n",
        lambda path: list(Template.read(path).documents(2)),
    ),
    "answers.csv": (b"poem,answer\n1,human\n2,c\n", read_answers),
}


@pytest.mark.parametrize("name", PARSERS)
def test_mutated_file_raises_only_input_errors(name):
    content, parse_file = PARSERS[name]
    path = Path(name)
    path.write_bytes(content)
    assert parse_file(path) is not None
    for rng in map(Random, SEEDS):
        path.write_bytes(mutate_bytes(rng, content, max_edit_count=6, max_deleted_bytes=rng.choice([0, 2, 6])))
        with suppress(InputError):
            assert parse_file(path) is not None


def parse_reference_csv(text):
    """Return the rows below the header that have a non-blank cell. This does not use the csv module."""
    rows = [[]]
    for quoted_cell, unquoted_cell, terminator in CSV_CELL.findall(text + "\n"):
        rows[-1].append(quoted_cell.replace('""', '"') or unquoted_cell)
        if terminator == "\n":
            rows.append([])
    return [row for row in rows[1:] if "".join(row).strip()]


def parse_reference_table(text, comment_pattern=r"\s*#.*"):
    """Return the rows below the header, without comments, surrounding whitespace and trailing empty cells."""
    lines = [line for line in text.split("\n") if not re.fullmatch(rf'[\s,;|"]*|{comment_pattern}', line)]
    rows = parse_reference_csv("\n".join(line.rstrip("\t ,") for line in lines))
    return [[cell.strip() for cell in row] for row in rows]


def parse_reference_pairs(text):
    return [[left, right, float(number)] for left, right, number in parse_reference_table(text)]


def parse_reference_matrix(text):
    """In a matrix, a tab is always a delimiter, a quote ends with its line, and `#tag` is a row label."""
    rows = parse_reference_table(text.replace("\t", ",").replace('"', ""), comment_pattern=r"\s*#(\s.*)?")
    return [[float(cell.removesuffix(";")) for cell in row[1:]] for row in rows]


def parse_reference_vectors(text):
    rows = [line.replace("\t", " ").rstrip(" ").rsplit(" ", 2) for line in text.split("\n")[1:] if line.strip()]
    rows = [[word, *np.array(numbers, np.float32).tolist()] for word, *numbers in rows]
    return [row for row in rows if row[0].strip(" ") and "\0" not in row[0] and np.isfinite(row[1:]).all()]


def parse_reference_json_lines(text):
    return [json.loads(line)["text"] for line in text.split("\n") if line.strip()]


def read_vector_rows(path):
    words, vectors = read_vectors(get_split(path), "utf-8", None)
    return [[word, *vector] for word, vector in zip(words, vectors.tolist(), strict=True)]


PAIR_ROWS = b"horse,donkey,125\nriver,stream,20.5\nriver,horse,0.75\nstone,pebble,12\n"
# The header is not mutated, since the references do not infer a dialect.
REFERENCE_CASES = {
    "corpus.csv": (
        b"id,text\n",
        b'1,"one, ""two"""\n2,three four\n3,"five\nsix"\n',
        read_texts,
        lambda text: [cell for _, cell in parse_reference_csv(text) if cell.strip()],
    ),
    "corpus.jsonl": (
        b"",
        b'{"text": "one, \\"two\\" and three"}\n{"text": "caf\\u00e9 four five", "rank": 125}\n',
        read_texts,
        parse_reference_json_lines,
    ),
    "corpus.json": (
        b"[",
        b'{"text": "one, \\"two\\" and three"},\n{"text": "caf\\u00e9 four five", "rank": 125}]',
        read_texts,
        lambda text: [record["text"] for record in json.loads(text)],
    ),
    "pairs.csv": (
        b"word1,word2,score\n",
        PAIR_ROWS,
        lambda path: list(map(list, read_pairs(path))),
        parse_reference_pairs,
    ),
    "edges.csv": (
        b"source,target,weight\n",
        PAIR_ROWS,
        lambda path: list_edges(read_graph(path)),
        parse_reference_pairs,
    ),
    "matrix.csv": (
        b"word,left,right\n",
        b"horse,125,0.75\nriver,20.5,-12\nstone,1e-2,300\nwheat,42,6.25\n",
        lambda path: read_matrix(get_split(path)).tolist(),
        parse_reference_matrix,
    ),
    "words.vec": (
        b"3 2\n",
        b"horse 125 0.75\nriver 20.5 -12\nstone 1e-2 300\n",
        read_vector_rows,
        parse_reference_vectors,
    ),
}


@pytest.mark.parametrize("name", REFERENCE_CASES)
def test_accepted_mutation_matches_the_reference_parser(name):
    header, body, parse_file, parse_reference = REFERENCE_CASES[name]
    path = Path(name)
    accepted_count = 0
    for rng in map(Random, SEEDS):
        path.write_bytes(header + mutate_bytes(rng, body, max_edit_count=2, max_deleted_bytes=2))
        try:
            actual = parse_file(path)
        except InputError:
            continue
        accepted_count += 1
        text = re.sub(r"(?m)^\ufeff", "", path.read_text())  # concatenated files have a byte-order mark each
        assert actual == parse_reference(text), text
    assert accepted_count >= len(SEEDS) // 10
