"""Formats sizes for display."""


def format_bytes(byte_count: float) -> str:
    """Format `byte_count` in decimal MB, GB or TB."""
    for unit_bytes, unit in (1e12, "TB"), (1e9, "GB"):
        if byte_count >= unit_bytes:
            return f"{byte_count / unit_bytes:,.1f} {unit}"
    return f"{byte_count / 1e6:,.1f} MB"


def format_count(count: int, singular_noun: str) -> str:
    return f"{count:,} {singular_noun}{'' if count == 1 else 's'}"
