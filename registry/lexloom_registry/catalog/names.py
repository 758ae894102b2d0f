"""The aliases, the syntax of a model name, and the type of a path argument."""

import os

CHAMPION = "champion"
BASELINE = "baseline"
ACCEPTED_BASELINE = "accepted-baseline"  # where the baseline was before runs began to move it
GATE_ALIASES = CHAMPION, BASELINE, ACCEPTED_BASELINE
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
PathOrUri = str | os.PathLike[str]


def parse_version_number(reference: str) -> int:
    """Return the number in NAME/version."""
    return int(reference.partition("/")[2])
