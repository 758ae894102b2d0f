"""Parses numbers whose decimal separator is a point or a comma."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from lexloom.errors import ParseError
from lexloom.tabular.row_parser import NumberedLine

is_number = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE).fullmatch

# In these numbers the separator could also group thousands.
_AMBIGUOUS_NUMBER_PATTERNS = {
    separator: re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}[{separator}]\d{{3}}(?![\deE])") for separator in ",."
}
_MAX_VALUE = 1e100


@dataclass
class DecimalParser:
    """Parses the numbers of one file, and tracks which separators have occurred unambiguously as decimal ones."""

    delimiter: str
    _decimal_separators: set[str] = field(default_factory=set)

    def normalize_decimal_separators(self, lines: Sequence[NumberedLine]) -> Sequence[NumberedLine]:
        """Replace decimal commas by points, in lines that contain only numbers.

        Raise ParseError for 1,200 unless the file's only decimal separator is the comma. Likewise for 1.200 and the
        point, if the file contains commas or is delimited by semicolons.
        """
        is_comma_possible = self.delimiter == ";" or "," in self._decimal_separators
        if not is_comma_possible and not any("," in text for _, text in lines):
            return lines
        for separator, pattern in _AMBIGUOUS_NUMBER_PATTERNS.items():
            if any(separator in text and separator in pattern.sub("", text) for _, text in lines):
                self._decimal_separators.add(separator)
        for separator in _AMBIGUOUS_NUMBER_PATTERNS:
            if self._decimal_separators != {separator}:
                _reject_ambiguous_numbers(lines, separator)
        return [(line_number, text.replace(",", ".")) for line_number, text in lines]

    def parse_cells(
        self, cells: Sequence[NumberedLine], description: str, lower_bound: float = -math.inf
    ) -> list[float]:
        """Return the values, which must exceed `lower_bound`. `description` says in an error what was expected."""
        values = []
        normalized_cells = self.normalize_decimal_separators(cells)
        for (line_number, raw_text), (_, text) in zip(cells, normalized_cells, strict=True):
            try:
                value = float(text)
            except ValueError:
                value = math.nan
            if not lower_bound < value < _MAX_VALUE:
                raise ParseError(line_number, f"expected {description}, got {raw_text[:40]!r}")
            values.append(value)
        return values


def _reject_ambiguous_numbers(lines: Sequence[NumberedLine], separator: str) -> None:
    pattern = _AMBIGUOUS_NUMBER_PATTERNS[separator]
    for line_number, text in lines:
        if separator in text and (match := pattern.search(text)):
            hint = f"Write {match[0].replace(separator, '')} or {match[0]}0"
            raise ParseError(line_number, f"the separator in {match[0]} may be a thousands or a decimal one. {hint}")
