"""Writes tables, and reads them back as plain Python values."""

import csv
import io
from itertools import product
from pathlib import Path

from lexloom_jobs.corpus.discovery import find_text_file
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.readers.edge_list import read_edges
from lexloom_jobs.readers.evaluation_sets import read_pairs

TITLES = "", "Our table from the spring survey of 2024\n\n", "# made by a script\nsep=;\n"

RATED_PAIRS = [
    ["cat", "dog", 7.5],
    ["sun", "cat", 0.25],
    ["dog", "sun", 3.0],
    ["sea", "dog", 12.5],
    ["cat", "sea", 1.0],
]


def write_split(content, name="file.txt"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Split.from_file(find_text_file(name, Path()))


def list_edges(graph):
    weighted_edges = zip(graph.edges.tolist(), graph.weights.tolist(), strict=True)
    return [[graph.nodes[source], graph.nodes[target], weight] for (source, target), weight in weighted_edges]


def read_edge_text(content):
    return read_edges(write_split(content), "utf-8", None)


def read_pair_text(content):
    Path("file.txt").write_bytes(content.encode())
    return read_pairs(Path("file.txt"))


def iter_table_variants(header, rows):
    """Yield the table in every combination of delimiter, title, header, decimal separator and padding."""
    for delimiter, title, has_header, decimal_separator, padding in product(
        " \t,;|", TITLES, (False, True), ".,", (0, 2)
    ):
        if delimiter == " " and padding:
            continue
        buffer = io.StringIO()
        buffer.write(title)
        writer = csv.writer(buffer, delimiter=delimiter)
        if has_header:
            writer.writerow(header + [""] * padding)
        for row in rows:
            writer.writerow([str(cell).replace(".", decimal_separator) for cell in row] + [""] * padding)
        yield buffer.getvalue()
