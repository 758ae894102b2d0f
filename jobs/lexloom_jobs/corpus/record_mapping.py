"""Maps the records of one file to documents."""

from functools import cached_property
from typing import Any

from lexloom.errors import Setting
from lexloom.text.labels import normalize_label
from lexloom_jobs.config.corpus import CorpusSettings
from lexloom_jobs.corpus.csv_records import NO_HEADER_HINT
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.fields import MISSING, FieldError, Record, convert_to_string, format_field_names, get_field
from lexloom_jobs.corpus.line_reader import ignore_malformed
from lexloom_jobs.corpus.record_parsers import sample_records


class RecordMapper:
    """Decisions that need several records use the start of the file, so they do not depend on how it is split."""

    def __init__(self, file: CorpusFile, corpus: CorpusSettings, label_field: str | None) -> None:
        self._file, self._corpus = file, corpus
        self._text_fields = corpus.text_fields
        self._id_field = corpus.id_field
        self._label_field = label_field
        self._single_text_field: Any = corpus.text_field if isinstance(corpus.text_field, str) else None
        self.fields = list(filter(None, (*self._text_fields, self._id_field, label_field)))

    def map_record(self, record: Record) -> tuple[str | None, str, str | None]:
        """Return the id, text and label. A missing id or label is None."""
        # Fast path: most records have strings under the exact field names.
        text = record.get(self._single_text_field)
        if type(text) is not str:
            text = self._get_text(record)
        document_id = None
        if self._id_field:
            document_id = record.get(self._id_field)
            if type(document_id) is not str:
                document_id = self._get_id(record, self._id_field)
        label = _get_label(record, self._label_field) if self._label_field else None
        return document_id or None, text, label

    def _get_text(self, record: Record) -> str:
        if self._single_text_field and (value := get_field(record, self._single_text_field)) is not MISSING:
            return convert_to_string(value, self._single_text_field)
        values = {name: get_field(record, name) for name in self._text_fields}
        if all(value is MISSING for value in values.values()):
            raise self._make_missing_error(record, self._text_fields[0], "text_field")
        texts = []
        for name, value in values.items():
            if value is MISSING:
                self._check_optional(record, name, "text_field")
            elif (text := convert_to_string(value, name)).strip():
                texts.append(text)
        return "\n".join(texts)

    def _get_id(self, record: Record, name: str) -> str:
        value = get_field(record, name)
        if value is MISSING:
            self._check_optional(record, name, "id_field")
            return ""
        if isinstance(value, bytes) and (self._has_binary_ids or _is_binary(value)):
            return value.hex()
        return convert_to_string(value, name)

    def _check_optional(self, record: Record, name: str, setting: str) -> None:
        """Spark omits null fields from JSON. A field that no sampled record has is a wrong name instead."""
        if not self._sampled_values[name]:
            raise self._make_missing_error(record, name, setting)

    def _make_missing_error(self, record: Record, name: str, setting: str) -> FieldError:
        hint = t". {NO_HEADER_HINT}" if self._file.format == "csv" and self._corpus.header is None else ""
        mention = Setting(f"corpus.{setting}")
        return FieldError(t"no field {name!r} ({mention}). The fields are: {format_field_names([record])}{hint}")

    @cached_property
    def _sampled_values(self) -> dict[str, list[Any]]:
        records = sample_records(self._file, self._corpus, self.fields, ignore_malformed)
        sampled_values = {}
        for name in self.fields:
            values = (get_field(record, name) for record in records)
            sampled_values[name] = [value for value in values if value is not MISSING]
        return sampled_values

    @cached_property
    def _has_binary_ids(self) -> bool:
        """Some binary ids happen to be valid text, and must be encoded like the rest of their column."""
        ids = self._sampled_values[self._id_field or ""]
        return any(isinstance(value, bytes) and _is_binary(value) for value in ids)


def _is_binary(value: bytes) -> bool:
    # Undecodable bytes become surrogates, which are not printable.
    return not value.decode(errors="surrogateescape").isprintable()


def _get_label(record: Record, name: str) -> str | None:
    """Return None for a missing or empty field. A list may contain one label."""
    value = get_field(record, name)
    if isinstance(value, list):
        if len(value) > 1:
            raise FieldError(f"the field {name!r} holds {len(value)} labels, and a document may have one")
        value = value[0] if value else None
    return None if value is MISSING else normalize_label(convert_to_string(value, name))
