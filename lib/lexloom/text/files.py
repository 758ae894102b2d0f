"""Reads small user-provided text files: lists, templates and tables."""

import io
import json
import unicodedata
from pathlib import Path

from lexloom.errors import InputError, translate_file_errors
from lexloom.tabular.row_parser import NumberedLine, iter_content_lines

MAX_TEXT_FILE_BYTES = 64 << 20


def detect_encoding(first_bytes: bytes, default_encoding: str = "utf-8") -> str:
    """Return the encoding of the byte-order mark in a file's first four bytes, or else `default_encoding`."""
    detected_encoding = json.detect_encoding(first_bytes)
    return detected_encoding if detected_encoding in ("utf-8-sig", "utf-16", "utf-32") else default_encoding


def read_text(path: Path, max_bytes: int = MAX_TEXT_FILE_BYTES) -> str:
    """Read a text file with universal newlines. Raise InputError if it is unreadable, too large or not text."""
    with translate_file_errors(path), open(path, "rb") as file:
        data = file.read(max_bytes + 1)
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes:,} bytes for this kind of file.")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), detect_encoding(data[:4])).read()
    except UnicodeDecodeError as error:
        line_number = len((error.object[: error.start] + b".").splitlines())
        raise InputError(f"{path}, line {line_number}: this is not UTF-8 text. Convert it to UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path} contains a NUL byte, as in UTF-16 or a binary file. Save it as UTF-8 text.")
    return text


def read_content_lines(path: Path) -> list[NumberedLine]:
    """Return the numbered, NFC-normalized lines that are neither blank nor comments."""
    text = unicodedata.normalize("NFC", read_text(path))
    lines = list(iter_content_lines(text.split("\n")))
    if not lines:
        raise InputError(f"{path} is empty.")
    return lines
