"""Streams the lines of a split as text, and adds the file and line number to read errors."""

import errno
import io
import lzma
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, BinaryIO

import pyarrow as pa

from lexloom.errors import InputError, LexloomError, Message, ParseError, Setting
from lexloom.tabular.row_parser import MAX_CELL_CHARACTERS
from lexloom.text.files import detect_encoding
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.shards import Split

MAX_RECORD_CHARACTERS = MAX_CELL_CHARACTERS
_BUFFER_BYTES = 1 << 17
_ENCODING_SETTING = Setting("corpus.encoding")
_STORAGE_ERRNOS = {errno.EIO, errno.ESTALE, errno.ETIMEDOUT, errno.ENOTCONN, errno.EHOSTDOWN}  # a retry may succeed


MalformedRecordHandler = Callable[[ParseError, str], None]
"""Called with the error and the text of a malformed record. If it returns, the record is skipped."""


def raise_malformed(error: ParseError, record_text: str) -> None:
    raise error


def ignore_malformed(error: ParseError, record_text: str) -> None:
    """Skip the record. This is for sampling, since the full read reports it."""


def make_too_long_error(line_number: int, subject: str = "the record", hint: Message = "Split it") -> ParseError:
    message = t"{subject} is longer than the limit of {MAX_RECORD_CHARACTERS:,} characters. {hint}"
    return ParseError(line_number, message)


def read_lines(split: Split, encoding: str | None) -> Iterator[str]:
    """Like `read_raw_lines`, but reject undecodable lines. `encoding` is None if no setting can override UTF-8."""
    setting = "the space's `encoding`" if encoding else None
    encoding = encoding or "utf-8"
    for line_number, line in enumerate(read_raw_lines(split, encoding), 1):
        if not is_text(line):
            raise make_encoding_error(line_number, line, encoding, setting)
        yield line


def read_raw_lines(split: Split, encoding: str) -> Iterator[str]:
    """Yield lines with line breaks normalized to \\n, and with no byte-order mark.

    Undecodable bytes become lone surrogates, so that an error can name their line.
    """
    with split.file.location.open() as file:
        byte_stream = io.BufferedReader(open_byte_stream(file, split), _BUFFER_BYTES)
        encoding = detect_encoding(byte_stream.peek(4)[:4], encoding)
        text_stream = io.TextIOWrapper(byte_stream, encoding, errors="surrogateescape")
        for line_number, line in enumerate(iter(lambda: text_stream.readline(MAX_RECORD_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_RECORD_CHARACTERS:
                raise make_too_long_error(line_number)
            yield line.removeprefix("\ufeff")


def is_text(text: str) -> bool:
    try:
        return "\0" not in text and (text.isascii() or bool(text.encode()))
    except UnicodeEncodeError:
        return False


def make_encoding_error(
    first_line_number: int, text: str, encoding: str, setting: Setting | str | None = _ENCODING_SETTING
) -> ParseError:
    """Return an error for the first undecodable line of `text`, which starts at `first_line_number`."""
    valid_line_count = sum(1 for _ in takewhile(is_text, text.split("\n")))
    cause = "a NUL byte, as in UTF-16 or a binary file" if "\0" in text else f"this is not {encoding} text"
    hint = t"set {setting}, such as cp1252 or utf-16-le" if setting else "save it as UTF-8"
    return ParseError(first_line_number + valid_line_count, t"{cause}. If it is text, {hint}")


@contextmanager
def annotate_read_errors(split: Split) -> Iterator[None]:
    """Convert parse and I/O errors to errors that name the file and, if known, the absolute line number."""
    location = split.file.location
    try:
        yield
    except ParseError as error:
        check_unchanged(split)
        if split.file.format == "parquet":
            raise InputError(t"{location}, row {error.line}: {error}.", path=location, line=error.line) from error
        line = count_lines_between(split.file, 0, split.start) + error.line
        raise InputError(t"{location}, line {line}: {error}.", path=location, line=line) from error
    except (OSError, UnicodeError, EOFError, OverflowError, lzma.LZMAError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno in _STORAGE_ERRNOS:
            raise LexloomError(f"{location}: {error.strerror}.") from error
        check_unchanged(split)  # this also distinguishes an unreachable server from a corrupt file
        file_type = " ".join(filter(None, (split.file.compression, split.file.format)))
        reason = " ".join(str(error).split())
        raise InputError(f"{location}: cannot read it as {file_type}: {reason}", path=location) from error


def check_unchanged(split: Split) -> None:
    split.file.location.check_unchanged(split.file.stat)


def count_lines_between(file: CorpusFile, start: int, stop: int) -> int:
    """Return the number of lines of a splittable file that start in the byte range [start, stop)."""
    return sum(1 for _ in read_raw_lines(Split(file, start, stop), "utf-8")) if start < stop else 0


def open_byte_stream(file: BinaryIO, split: Split) -> Any:
    if split.file.compression == "xz":  # Arrow has no such codec
        return lzma.LZMAFile(file)
    if split.file.compression:
        return pa.CompressedInputStream(pa.PythonFile(file, "r"), split.file.compression)
    if (split.start, split.stop) == (0, split.file.stat.size):
        return file
    # Both searches are bounded. Otherwise every split inside one very long line would read to its end.
    start = stop = _find_line_start(file, split.start, split.stop)
    if start < split.stop:
        max_record_bytes = 4 * MAX_RECORD_CHARACTERS + 4
        stop = _find_line_start(file, split.stop, split.stop + max_record_bytes)
    return pa.PythonFile(file, "r").get_stream(start, max(0, stop - start))


def _find_line_start(file: BinaryIO, offset: int, max_offset: int) -> int:
    """Return the offset of the first line that starts at or after `offset`. The search ends past `max_offset`."""
    if offset == 0:
        return 0
    file.seek(offset - 1)
    while True:
        chunk = file.readline(_BUFFER_BYTES)
        if not chunk or chunk.endswith(b"\n") or file.tell() >= max_offset:
            return file.tell()
