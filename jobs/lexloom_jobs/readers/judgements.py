"""Reads queries and relevance judgements: in BEIR's layout, in TREC's, or as one table of query and document id."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from lexloom.errors import InputError, ParseError
from lexloom.tabular.row_parser import NumberedRow
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.readers.text_table import TextTable, open_text_table

_QUERY_ID_NAME = "(q|query|question|topic)(id|no|num|number)"
_QUERY_TEXT_NAME = "(search)?(query|question)(text|string)?"
_QUERY_COLUMNS = {"id": [_QUERY_ID_NAME, "id", "num|number"], "text": [_QUERY_TEXT_NAME, "text", "title"]}
_DOCUMENT_NAMES = ["(relevant|positive)?(corpus|doc|document|passage|article|p|d)(id|no)", "doc|document", "id"]
_GRADE_COLUMN = {
    "grade": ["rel|relevance|relevancy|(is)?relevant|grade|judge?ment|relevance(score|grade)", "score|label|rating"]
}
_BOOLEAN_GRADES = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_TREC_ITERATION = re.compile(r"[Qq]?0")
_ID = re.compile(r"\S*\d\S*")
_QRELS_HINT = "Name them `query-id` or `query`, `corpus-id`, and optionally `score`"


@dataclass(frozen=True)
class Judgements:
    """The queries that have a text and a relevant document. Without a file of queries, a query's id is its text."""

    texts: dict[str, str]  # by query id
    grades: dict[str, dict[str, float]]  # by query id and document id; a grade of 0 or less is not relevant
    missing_query_ids: list[str]  # judged, but not in the file of queries


def read_judgements(qrels_file: CorpusFile, queries_file: CorpusFile | None) -> Judgements:
    """Without `queries_file`, the first column of `qrels_file` holds the text of each query.

    Raises:
        InputError: A file is malformed, a pair has two grades, or no query has a text and a relevant document.
    """
    grades = read_qrels(qrels_file, has_query_ids=queries_file is not None)
    grades = {query: documents for query, documents in grades.items() if max(documents.values()) > 0}
    if not grades:
        raise InputError(f"{qrels_file.location} has no relevant document: every grade is 0 or less.")
    if not queries_file:
        if all(map(_ID.fullmatch, grades)):
            raise InputError(
                f"{qrels_file.location} has query ids, such as {next(iter(grades))[:80]!r}, and no texts. "
                "Give the file of queries too."
            )
        return Judgements({query: query for query in grades}, grades, [])
    texts = read_queries(queries_file)
    if texts.keys().isdisjoint(grades):
        raise InputError(
            f"No query id of {qrels_file.location}, such as {next(iter(grades))[:80]!r}, is in "
            f"{queries_file.location}, whose first id is {next(iter(texts))[:80]!r}."
        )
    return Judgements(
        {query: texts[query] for query in grades if query in texts},
        {query: documents for query, documents in grades.items() if query in texts},
        [query for query in grades if query not in texts],
    )


def read_queries(file: CorpusFile) -> dict[str, str]:
    """Return the text of each query, by its id."""
    texts: dict[str, str] = {}
    with open_text_table(file, _QUERY_COLUMNS, 2) as table:
        rows = table.read_rows(table.select_columns(_QUERY_COLUMNS, "Name them `id` and `text`"), "an id and a text")
        for (line_number, cells), query_id in zip(rows, _extract_ids(rows, 0), strict=True):
            text = unicodedata.normalize("NFC", cells[1])
            if texts.setdefault(query_id, text) != text:
                raise ParseError(line_number, f"the query {query_id[:80]!r} is repeated with a different text")
    return texts


def read_qrels(file: CorpusFile, *, has_query_ids: bool = True) -> dict[str, dict[str, float]]:
    """Return the grades by query and document id. In a table without grades, each row has the grade 1."""
    query_names = [_QUERY_ID_NAME, _QUERY_TEXT_NAME] if has_query_ids else [_QUERY_TEXT_NAME, "text", _QUERY_ID_NAME]
    names = {"query": [*query_names, "topic"], "document": _DOCUMENT_NAMES}
    grades_by_query: dict[str, dict[str, float]] = {}
    with open_text_table(file, names | _GRADE_COLUMN, 2) as table:
        rows = _read_judgement_rows(table, names)
        grades = [1.0] * len(rows)
        if len(rows[0][1]) == 3:
            cells = [(line_number, [_BOOLEAN_GRADES.get(row[2].lower(), row[2])]) for line_number, row in rows]
            grades = table.parse_numbers(cells, 0, "a number as the grade")
        for (line_number, _), query, document, grade in zip(
            rows, _extract_ids(rows, 0), _extract_ids(rows, 1), grades, strict=True
        ):
            query = query if has_query_ids else unicodedata.normalize("NFC", query)
            previous_grade = grades_by_query.setdefault(query, {}).setdefault(document, grade)
            if previous_grade != grade:
                subject = f"the document {document[:80]!r} for the query {query[:80]!r}"
                raise ParseError(line_number, f"{subject} has the grade {grade:g} here, and {previous_grade:g} above")
    return grades_by_query


def _read_judgement_rows(table: TextTable, names: dict[str, list[str]]) -> list[NumberedRow]:
    """Return rows of query, document and, if the table has one, grade."""
    description = "a query, a document id and any grade"
    named_roles = table.find_named_columns(names | _GRADE_COLUMN).keys()
    if not named_roles and len(table.columns) in (3, 4):
        rows = table.read_rows(table.columns, description)
        # TREC's second column is an unused iteration number.
        has_iteration = all(_TREC_ITERATION.fullmatch(cells[1]) for _, cells in rows)
        if has_iteration or len(table.columns) == 4:
            return [(line_number, [cells[0], *cells[2:]]) for line_number, cells in rows]
        return rows
    has_grades = "grade" in named_roles or (len(table.columns) == 3 and not named_roles >= names.keys())
    return table.read_rows(
        table.select_columns(names | _GRADE_COLUMN if has_grades else names, _QRELS_HINT), description
    )


def _extract_ids(rows: Sequence[NumberedRow], index: int) -> list[str]:
    """pandas writes a column of integers as 12.0 once it has had a missing value."""
    ids = [cells[index] for _, cells in rows]
    return [text[:-2] for text in ids] if all(re.fullmatch(r"\d+\.0", text) for text in ids) else ids
