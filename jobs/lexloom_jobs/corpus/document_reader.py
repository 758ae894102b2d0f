"""Streams the documents of a shard, and reports the file and line of each malformed record."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, TypedDict

from lexloom.errors import InputError, ParseError, Setting
from lexloom.tabular.header_detection import MAX_HEADER_SEARCH_LINES
from lexloom.text.html import strip_html
from lexloom.text.tokenizer import Tokenizer, has_unsegmented_script
from lexloom.utils.batching import batch_by_weight
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.fields import MISSING, FieldError, Record, format_field_names, get_field
from lexloom_jobs.corpus.format_detection import reject_structured_text
from lexloom_jobs.corpus.line_reader import (
    annotate_read_errors,
    check_unchanged,
    is_text,
    make_encoding_error,
    read_raw_lines,
)
from lexloom_jobs.corpus.record_mapping import RecordMapper
from lexloom_jobs.corpus.record_parsers import join_lines, read_records
from lexloom_jobs.corpus.shards import Shard, Split

_MAX_LOGGED_RECORD_CHARACTERS = 10_000
_SAMPLE_DOCUMENTS = 100
_SAMPLE_CHARACTERS = 1 << 20

Document = tuple[str | None, str, str | None]  # its id, text and label


class ReadCounters(TypedDict):
    documents: int
    blank: int  # records without text
    malformed: list[list[Any]]  # the fields of a MalformedRecord for each skipped record


class DocumentReader:
    """Iterates over the id, if the corpus has ids, and the text of each document that is not blank.

    With `keeps_indentation`, a plain text keeps its leading whitespace, so that its offsets are those of its source.
    With `corpus.strip_html`, the text is the result of `strip_html` in any case.
    """

    def __init__(
        self,
        shard: Shard,
        corpus: CorpusSettings,
        carried_fields: Sequence[str] = (),
        *,
        keeps_indentation: bool = False,
    ) -> None:
        self._shard, self._corpus = shard, corpus
        self._carried_fields, self._keeps_indentation = carried_fields, keeps_indentation and not corpus.strip_html
        self.counters = ReadCounters(documents=0, blank=0, malformed=[])
        self._last_record: Record = {}

    def __iter__(self) -> Iterator[tuple[str | None, str]]:
        return (document[:2] for document in self._iter_documents(None))

    def iter_labeled(self) -> Iterator[Document]:
        return self._iter_documents(self._corpus.label_field)

    @property
    def last_field_names(self) -> str:
        """The formatted field names of the last record that was read."""
        return format_field_names([self._last_record]) if self._last_record else ""

    def _iter_documents(self, label_field: str | None) -> Iterator[Document]:
        return chain.from_iterable(self.iter_split(split, label_field) for split in self._shard)

    def iter_split(self, split: Split, label_field: str | None = None) -> Iterator[Document]:
        with annotate_read_errors(split):
            for document in self._read_split(split, label_field):
                if self._corpus.strip_html:
                    document = document[0], strip_html(document[1]), document[2]
                is_blank = not document[1] or document[1].isspace()
                self.counters["blank" if is_blank else "documents"] += 1
                if not is_blank:
                    yield document
        check_unchanged(split)

    def iter_split_with_values(self, split: Split) -> Iterator[tuple[Any, ...]]:
        """Yield the id and the text of each document, and then the value of each carried field, or MISSING."""
        self._last_record = {}
        for document_id, text, _ in self.iter_split(split):
            try:
                # A null parent is no evidence that a nested field exists.
                yield document_id, text, *[get_field(self._last_record, name, MISSING) for name in self._carried_fields]
            except FieldError as error:
                raise InputError(t"{split.file.location}: {error}.", path=split.file.location) from error

    def _read_split(self, split: Split, label_field: str | None) -> Iterator[Document]:
        if split.file.format != "text":
            return self._read_record_documents(split, label_field)
        if label_field:
            raise make_plain_text_error("label_field", split.file)
        return self._read_text_documents(split)

    def _read_record_documents(self, split: Split, label_field: str | None) -> Iterator[Document]:
        mapper = RecordMapper(split.file, self._corpus, label_field)
        on_malformed = partial(self._handle_malformed, split)
        records = read_records(split, self._corpus, mapper.fields, on_malformed, carried_fields=self._carried_fields)
        for line_number, record in records:
            self._last_record = record
            try:
                document = mapper.map_record(record)
            except FieldError as error:
                serialized_record = json.dumps(record, ensure_ascii=False, default=str)
                on_malformed(ParseError(line_number, t"{error}"), serialized_record)
            else:
                yield document

    def _read_text_documents(self, split: Split) -> Iterator[Document]:
        corpus = self._corpus
        lines = read_raw_lines(split, corpus.encoding)
        top_lines = list(islice(lines, MAX_HEADER_SEARCH_LINES))
        if split.start == 0 and corpus.format is None:
            reject_structured_text(top_lines, split.file, corpus)
        texts: Iterable[str] = chain(top_lines, lines)
        if corpus.unit == "file":
            texts = [join_lines(texts, "the file", t"Split it, or set {Setting('corpus.unit')} to line")]
        for line_number, text in enumerate(texts, 1):
            if not is_text(text):
                self._handle_malformed(split, make_encoding_error(line_number, text, corpus.encoding), text)
            elif self._keeps_indentation and text[:1].isspace():
                yield identify_document(None, text.strip())[0], text.rstrip(), None
            else:
                yield None, text.strip(), None

    def _handle_malformed(self, split: Split, error: ParseError, record_text: str) -> None:
        """Log the record in `counters`, or raise `error` if that would exceed `corpus.allow_malformed`."""
        malformed_records, max_count = self.counters["malformed"], self._corpus.allow_malformed
        if not max_count:
            raise error
        if len(malformed_records) >= max_count:
            raise ParseError(error.line, t"{error}. {format_malformed_limit_message(max_count)}")
        excerpt = record_text[:_MAX_LOGGED_RECORD_CHARACTERS].encode(errors="backslashreplace").decode()
        malformed_records.append([str(split.file.location), split.start, error.line, str(error), excerpt])


def make_plain_text_error(setting_key: str, file: CorpusFile) -> InputError:
    setting = Setting(f"corpus.{setting_key}")
    message = t"{setting} is set, but {file.location} is plain text, with no fields. Unset it, or exclude the file."
    return InputError(message, setting=["corpus", setting_key], path=file.location)


def format_malformed_limit_message(max_count: int) -> str:
    return f"More records are malformed than corpus.allow_malformed, which is {max_count:,}"


def identify_document(document_id: str | None, text: str) -> tuple[str, str, str]:
    """Return the id, the content hash and the NFC-normalized text. A missing id is derived from the hash."""
    text = unicodedata.normalize("NFC", text)
    content_hash = hashlib.sha256(text.encode()).hexdigest()[:32]
    return document_id or content_hash[:16], content_hash, text


def check_readable(shard: Shard, corpus: CorpusSettings) -> None:
    """Read one document, to detect a wrong field, format or encoding before an engine starts."""
    next(iter(DocumentReader(shard, corpus)), None)


def check_tokenizable(shard: Shard, corpus: CorpusSettings, tokenizer: Tokenizer) -> None:
    """Like `check_readable`, and also reject an unsegmented script unless `tokenizer.characters` is set."""
    texts = islice((text for _, text in DocumentReader(shard, corpus)), _SAMPLE_DOCUMENTS)
    sample = next(batch_by_weight(texts, len, _SAMPLE_CHARACTERS), [])
    if has_unsegmented_script(sample) and tokenizer.characters is None:
        raise InputError(
            f"{shard[0].file.location} has no spaces between its words, so each clause would be one token. "
            "Set tokenizer.characters to true to tokenize by character, or to false to skip this check."
        )
