"""Rounds plot data, to reduce the size of a report."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def round_values(values: ArrayLike, digits: int = 4) -> Any:
    """Return nested lists, rounded so that the largest magnitude keeps `digits` significant digits."""
    array = np.asarray(values, np.float64)
    max_magnitude = np.abs(array).max(initial=0)
    decimals = digits - 1 - int(np.floor(np.log10(max_magnitude))) if max_magnitude else 0
    return array.round(decimals).tolist()
