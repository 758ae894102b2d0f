"""Reads `tokenizer.terms_file`."""

from lexloom.errors import ParseError
from lexloom.spaces.words import MAX_WORDS
from lexloom.text.tokenizer import check_term
from lexloom_jobs.corpus.line_reader import annotate_read_errors, read_lines
from lexloom_jobs.corpus.shards import Split


def read_terms(split: Split) -> list[str]:
    """Return the lines that are not blank. There are no comments, since a term may start with `#`."""
    terms = []
    with annotate_read_errors(split):
        for line_number, line in enumerate(map(str.strip, read_lines(split, None)), 1):
            try:
                terms += [check_term(line)] if line else []
            except ValueError as error:
                raise ParseError(line_number, str(error)) from error
            if len(terms) > MAX_WORDS:
                raise ParseError(line_number, f"the list exceeds the limit of {MAX_WORDS:,} terms")
    return terms
