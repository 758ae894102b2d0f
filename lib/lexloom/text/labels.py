"""Normalizes and validates class labels."""

import re
import unicodedata
from collections.abc import Sequence

from lexloom.errors import InputError

MAX_LABELS = 1000


def normalize_label(value: object) -> str | None:
    """Return the label as a string, or None if it is missing.

    pandas writes NaN for a missing value, and then 1.0 for the integer 1.
    """
    text = "" if value is None else str(value).strip()
    if not isinstance(value, str) and text in ("nan", "<NA>"):
        return None
    return unicodedata.normalize("NFC", re.sub(r"^(-?\d+)\.0$", r"\1", text)) or None


def check_labels(labels: Sequence[str]) -> None:
    """Raise InputError unless the number of distinct `labels` is from 2 to MAX_LABELS."""
    if not labels:
        raise InputError("No text has a label.")
    if len(labels) == 1:
        raise InputError(f"Every labelled text has the label {labels[0][:80]!r}. A classifier needs two or more.")
    if len(labels) > MAX_LABELS:
        raise InputError(f"The texts have over {MAX_LABELS:,} different labels, which is the limit.")
