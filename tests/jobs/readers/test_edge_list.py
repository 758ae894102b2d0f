"""Edge lists."""

import pytest

from lexloom.errors import InputError
from tests.jobs.readers.helpers import RATED_PAIRS, iter_table_variants, list_edges, read_edge_text


@pytest.mark.parametrize("header", [["source", "target", "weight"], ["word1", "word2", "w"], ["x", "y", "z"]])
def test_edges_are_read_in_every_dialect(header):
    for content in iter_table_variants(header, RATED_PAIRS):
        assert list_edges(read_edge_text(content)) == RATED_PAIRS, content


@pytest.mark.parametrize(
    "content",
    [
        "Edge list\nsource target\nu1 v1\nsource target\nv1 #ai\n#ai u1",
        "u1 v1\nv1  #ai\n#ai\tu1",
        "\ufeffSource;Target\r\n u1 ; v1;\r\n;\r\nv1;#ai\r\n#ai;u1\r\n",
        '# a comment\nwho,whom,weight\n"u1",v1,1\nv1,#ai,1.0\n#ai,u1,1e0\n',
    ],
)
def test_titles_comments_and_whitespace_are_ignored(content):
    graph = read_edge_text(content)
    assert (graph.nodes, graph.edges.tolist()) == (["#ai", "u1", "v1"], [[1, 2], [2, 0], [0, 1]])
    assert graph.weights.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "content",
    [
        '"from" "to"\n"1" "a" "b"\n"4" "b" "c"\n"5" "c" "a"',
        "a\tb\t{}\nb\tc\t{'weight': 1}\nc\ta\t{}",
        "source,target,genres\na,b,x|y\nb,c,x|z\nc,a,y|z",
        "| source | target |\n|---|---|\n| a | b |\n| b | c |\n| c | a |",
    ],
    ids=["R", "networkx", "delimiters in cells", "Markdown"],
)
def test_formats_of_common_tools_are_read(content):
    graph = read_edge_text(content)
    assert (graph.nodes, graph.edges.tolist()) == (list("abc"), [[0, 1], [1, 2], [2, 0]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("who,whom\na,b\nb,c", "line 1: this may be a header"),
        ("a b\nb c 2", "line 1: expected two nodes"),
        ("a b 1\nb c 0", "line 2: expected a positive weight"),
        ("a;b;1\nb;c;1,000", "line 2: the separator in 1,000"),
        ("a;b;1,5\nb;c;1.200", "line 2: the separator in 1.200"),
        ("%%MatrixMarket matrix\n3 3 2\n1 2 1", "Matrix Market"),
        ("a a", "contains no edge"),
        ("source,target\na,b\nb,NULL\nc,a", "line 3: .* a cell is empty, null or missing"),
        ("a,\nb,c\nc,a\na,b", "line 1: expected two nodes"),
        ('"V1" "V2"\n"3" 5 6\n"7" 6 7', "line 1: the first column looks like row numbers"),
        ("target,weight\na,1\nb,2", "line 1: expected two nodes"),
        ("from to\nto be\nbe from", "line 1: this may be a header"),
        ('a b\n"b c\nc d"\nd a', "line 2: a quoted cell continues"),
    ],
)
def test_ambiguous_or_malformed_edge_list_is_rejected(content, message):
    with pytest.raises(InputError, match=message):
        read_edge_text(content)


def test_edge_with_column_names_below_other_edges_is_not_a_header():
    assert len(read_edge_text("a,b\nb,c\nstart,end\nc,a").edges) == 4


def test_space_delimited_header_takes_precedence_over_commas_in_cells():
    graph = read_edge_text('weight source target\n6 lyon "new york"\n2.5 lyon "paris, texas"\n')
    assert list_edges(graph) == [["lyon", "new york", 6], ["lyon", "paris, texas", 2.5]]


def test_title_with_column_names_does_not_determine_the_delimiter():
    graph = read_edge_text("Routes from to\nnew york,las vegas,2\nlas vegas,san jose,3\nsan jose,rome,4\n")
    assert graph.nodes == ["las vegas", "new york", "rome", "san jose"]


def test_unquoted_null_node_is_rejected_when_another_cell_quotes_it():
    with pytest.raises(InputError, match=r"line 3: .* null"):
        read_edge_text('source,target\na,b\n"NULL",NULL\nb,c\n')


def test_named_columns_may_be_in_any_order():
    graph = read_edge_text("Id,Weight,Target,Type,Source\n1,2.5,a,Directed,b\n2,1,c,,a\n")
    assert list_edges(graph) == [["b", "a", 2.5], ["a", "c", 1]]


def test_index_column_is_dropped_when_the_node_columns_are_named():
    assert read_edge_text(",source,target\n0,7,8\n1,8,9\n").nodes == ["7", "8", "9"]


def test_index_column_is_rejected_when_the_node_columns_have_unknown_names():
    with pytest.raises(InputError, match="like row numbers"):
        read_edge_text(",citing,cited\n0,7,8\n1,8,9\n")


def test_networkx_weight_defaults_to_one():
    assert read_edge_text("1 2 {}\n2 3 {'weight': 2.5}\n").weights.tolist() == [1, 2.5]


def test_unknown_numeric_column_is_rejected():
    with pytest.raises(InputError, match="'year' may be a weight"):
        read_edge_text("from,to,year\na,b,1999\n")
