"""Formats the commands that messages and reports propose."""

import shlex
from collections.abc import Sequence


def format_command(arguments: Sequence[str], store: str | None) -> str:
    """Return a shell-quoted `lexloom` command line, with `--store` if `store` is set."""
    store_arguments = ["--store", store] if store else []
    return shlex.join(["lexloom", *arguments, *store_arguments])
