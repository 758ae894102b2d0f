"""Parses batches of numeric rows with Arrow."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lexloom.arrays import Array
from lexloom.errors import ParseError
from lexloom.tabular.row_parser import NumberedLine
from lexloom.utils.batching import batch_by_weight

_BATCH_CHARACTERS = 16 << 20


def batch_lines(lines: Iterable[NumberedLine]) -> Iterator[list[NumberedLine]]:
    return batch_by_weight(lines, lambda line: len(line[1]), _BATCH_CHARACTERS)


def parse_numbers(
    lines: Sequence[NumberedLine], delimiter: str, column_count: int, dtype: type, *, allow_non_finite: bool = False
) -> Array:
    """Return an array of shape (len(lines), column_count). Raise ParseError for the first line that does not fit it."""
    cells = pc.split_pattern(pa.array([line for _, line in lines], pa.large_string()), delimiter)
    try:
        values = pc.utf8_trim_whitespace(cells.flatten()).cast(pa.from_numpy_dtype(dtype)).to_numpy()
        has_all_columns = (pc.list_value_length(cells).to_numpy() == column_count).all()
        if has_all_columns and (allow_non_finite or np.isfinite(values).all()):
            return values.reshape(-1, column_count)
    except pa.ArrowInvalid:
        pass
    if len(lines) == 1:
        line_number, text = lines[0]
        noun = "numbers" if column_count > 1 else "number"
        raise ParseError(line_number, f"expected {column_count:,} finite {noun}, got {text[:40]!r}")
    middle = len(lines) // 2  # bisect, to find the invalid line
    halves = lines[:middle], lines[middle:]
    return np.concatenate(
        [parse_numbers(half, delimiter, column_count, dtype, allow_non_finite=allow_non_finite) for half in halves]
    )
