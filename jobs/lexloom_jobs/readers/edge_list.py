"""Reads an edge list."""

import re
from itertools import batched, chain

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError, ParseError
from lexloom.mpo.graphs import Graph
from lexloom.mpo.settings import NODE_NAME_TOKENIZER
from lexloom.spaces.words import MAX_WORDS
from lexloom.tabular.number_parser import is_number
from lexloom.tabular.row_parser import iter_content_lines
from lexloom.tabular.table_reader import ROW_NUMBER_COLUMN_PATTERN, TableReader, find_columns_by_name
from lexloom_jobs.corpus.line_reader import annotate_read_errors, read_lines
from lexloom_jobs.corpus.shards import Split

_SOURCE_COLUMN = re.compile(r"(src|source|from|start|node[1a])(node)?(id)?")
_TARGET_COLUMN = re.compile(r"(dst|dest|destination|target|to|end|node[2b])(node)?(id)?")
_WEIGHT_COLUMN = re.compile(r"(edge)?(w|weights?|count|strength)")
_NETWORKX_ATTRIBUTES = re.compile(r"([\s,;])\{(?:'weight': ([^,}]+))?\}$")
_BATCH_ROWS = 1 << 16
_MIN_WEIGHT = 1e-100


def read_edges(split: Split, encoding: str, has_header: bool | None) -> Graph:
    """Read rows of two nodes and an optional weight. Node indices follow the sorted order of the normalized names."""
    location = split.file.location
    no_edges_message = f"{location} contains no edge between two distinct nodes."
    with annotate_read_errors(split):
        lines = iter_content_lines(read_lines(split, encoding), allow_hashtags=True)
        first_line = next(lines, None)
        if first_line is None:
            raise InputError(no_edges_message)
        if first_line[1].startswith("%%MatrixMarket"):
            raise ParseError(1, "this is a Matrix Market file. Remove its banner line and its size line")
        lines = ((line_number, _convert_networkx_attributes(line)) for line_number, line in chain([first_line], lines))
        table = TableReader.from_lines(lines, location, 2, _has_endpoint_names, has_header)
        columns = _select_columns(table)
        raw_node_indices, edges, weights = _parse_edges(table, columns)
        if has_header is None and _is_header_ambiguous(table, columns, raw_node_indices, edges):
            message = "this may be a header or an edge. Set `header` to true or false"
            raise table.make_parse_error(table.first_line_number, message)

    names = list(map(NODE_NAME_TOKENIZER.normalize, raw_node_indices))
    if all(map(is_number, names)):  # pandas writes 12 as 12.0 in a column that has had a missing value
        names = [name.removesuffix(".0") for name in names]
    node_indices = {name: index for index, name in enumerate(sorted(set(names)))}
    if len(node_indices) < 2:
        raise InputError(no_edges_message)
    index_mapping = np.array([node_indices[name] for name in names])
    return Graph(list(node_indices), index_mapping[edges], weights)


def _parse_edges(table: TableReader, columns: list[int]) -> tuple[dict[str, int], Array, Array]:
    """Return the index of each unnormalized node name, the edges as pairs of those indices, and the weights."""
    node_indices: dict[str, int] = {}
    endpoint_batches = [np.empty(0, np.int32)]
    weight_batches = [np.empty(0)]
    rows = table.iter_rows(columns, "two nodes, and a weight on every line or on none")
    for batch in batched(rows, _BATCH_ROWS, strict=False):
        endpoints = [node_indices.setdefault(name, len(node_indices)) for _, row in batch for name in row[:2]]
        endpoint_batches.append(np.array(endpoints, np.int32))
        if len(node_indices) > MAX_WORDS:
            raise ParseError(batch[-1][0], f"up to this line, the graph exceeds the limit of {MAX_WORDS:,} nodes")
        weight_cells = [(line_number, row[2]) for line_number, row in batch if len(row) > 2]
        weights = table.decimal_parser.parse_cells(weight_cells, "a positive weight", _MIN_WEIGHT)
        weight_batches.append(np.array(weights or [1.0] * len(batch)))
    return node_indices, np.concatenate(endpoint_batches).reshape(-1, 2), np.concatenate(weight_batches)


def _convert_networkx_attributes(line: str) -> str:
    """Replace a trailing `{'weight': 2}` by `2`, and `{}` by `1`."""
    return _NETWORKX_ATTRIBUTES.sub(lambda match: f"{match[1]}{match[2] or 1}", line) if line[-1] == "}" else line


def _has_endpoint_names(header: list[str]) -> bool:
    return bool(find_columns_by_name(_SOURCE_COLUMN, header) and find_columns_by_name(_TARGET_COLUMN, header))


def _select_columns(table: TableReader) -> list[int]:
    """Return the column indices of the source, the target and any weight."""
    return _select_named_columns(table) if _has_endpoint_names(table.header) else _select_positional_columns(table)


def _select_positional_columns(table: TableReader) -> list[int]:
    header, columns = table.header, table.schema.non_empty_columns
    if table.has_index_column and (not header[0] or len(header) > 2):
        message = "the first column looks like row numbers. Name the node columns `source` and `target`"
        raise ParseError(table.first_line_number, message)
    has_weight_as_node = not set(find_columns_by_name(_WEIGHT_COLUMN, header)).isdisjoint(columns[:2])
    if len(columns) not in (2, 3) or has_weight_as_node:
        message = "expected two nodes and an optional weight, or columns named `source` and `target`"
        raise ParseError(table.first_line_number, message)
    return columns


def _select_named_columns(table: TableReader) -> list[int]:
    header = table.header
    endpoint_columns = [find_columns_by_name(pattern, header)[0] for pattern in (_SOURCE_COLUMN, _TARGET_COLUMN)]
    if weight_columns := find_columns_by_name(_WEIGHT_COLUMN, header):
        return [*endpoint_columns, weight_columns[0]]
    recognized_columns = endpoint_columns + find_columns_by_name(ROW_NUMBER_COLUMN_PATTERN, header)
    for column in table.schema.numeric_columns:
        if column not in recognized_columns:
            name = repr(header[column]) if column < len(header) else column + 1
            message = f"the column {name} may be a weight. Name it `weight`, or remove it"
            raise ParseError(table.first_line_number, message)
    return endpoint_columns


def _is_header_ambiguous(table: TableReader, columns: list[int], node_indices: dict[str, int], edges: Array) -> bool:
    """In an unweighted list, detect a header whose names are also nodes, or a first edge with no adjacent edge."""
    if len(columns) > 2:
        return False
    if table.header:
        is_node = [name in node_indices for column, name in enumerate(table.header) if column in columns]
        return all(is_node) if _has_endpoint_names(table.header) else any(is_node)
    remaining_edges = edges[(edges != edges[0]).any(axis=1)]
    if table.schema.numeric_columns or len(remaining_edges) == 0:
        return False
    return not np.isin(edges[0], remaining_edges).any()
