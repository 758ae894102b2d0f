"""Infers the text field and the id field from sampled records, or raises InputError with the candidates."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Any

from lexloom.errors import InputError, Setting
from lexloom.text.tokenizer import has_unsegmented_script
from lexloom_jobs.corpus.discovery import CorpusFile
from lexloom_jobs.corpus.fields import COMMON_TEXT_FIELDS, Record, format_field_names, iter_leaves, normalize_field_name

Samples = Mapping[CorpusFile, list[Record]]

_COMMON_NAME_WEIGHT = 4
_MIN_SCORE_RATIO = 2  # of the best candidate to the second
_LONG_TEXT_CHARACTERS = 40
_TWO_WORDS = re.compile(r"[^\W\d_]\S{0,20}\s+\S{0,20}[^\W\d_]")
_DOCUMENT_ID_NAME = re.compile(r"_id(\.\$oid)?|(doc|document)[._ -]?id|g?u?uid")
_SUFFIXED_ID_NAME = re.compile(r".*([._ -](?i:id)|[a-z]I[dD])")


def infer_text_field(samples: Samples) -> str:
    """A candidate contains prose or has a common name. Its score is its total length, weighted for such a name."""
    columns = _collect_columns(chain(*samples.values()))
    last_name = next(reversed(columns), "")
    if (not last_name or last_name.isdigit()) and all(map(_is_blank, columns.get(last_name, []))):
        columns.pop(last_name, None)  # created by a trailing delimiter in each row
    texts = {name: _extract_non_blank_texts(values) for name, values in columns.items()}
    common_fields = [name for name in columns if normalize_field_name(name).rpartition(".")[2] in COMMON_TEXT_FIELDS]
    prose_fields = [name for name in columns if _is_prose(texts[name])]
    scores = {
        name: sum(map(len, texts[name])) * (_COMMON_NAME_WEIGHT if name in common_fields else 1)
        for name in columns
        if texts[name] and (name in common_fields or name in prose_fields or len(columns) == 1)
    }
    best_field = max(scores, key=scores.__getitem__, default=None)
    # If the other fields have only short phrases, such as dates or names, an empty field of any name may be the text.
    has_long_text = best_field is not None and scores[best_field] >= _LONG_TEXT_CHARACTERS * len(texts[best_field])
    plausible_fields = common_fields if has_long_text else list(columns)
    empty_fields = [name for name in plausible_fields if all(map(_is_blank, columns[name]))]

    if empty_fields and best_field not in common_fields:
        reason = f"{empty_fields[0]!r} is empty in the first records"
    elif best_field is None:
        reason = "no field contains prose"
    elif alternatives := _find_alternative_fields(best_field, scores, common_fields, prose_fields):
        reason = f"the candidates are {', '.join(map(repr, [best_field, *alternatives]))}"
    elif any(isinstance(value, list) for value in columns[best_field]):
        reason = f"most text is in {best_field!r}, which contains lists"
    else:
        return best_field
    location = next(iter(samples)).location
    raise InputError(
        t"{location}: cannot infer the text field: {reason}. Set {Setting('corpus.text_field')}. "
        t"The fields are: {format_field_names(chain(*samples.values()))}.",
        setting=["corpus", "text_field"],
        path=location,
    )


def _find_alternative_fields(
    best_field: str, scores: Mapping[str, int], common_fields: Collection[str], prose_fields: Collection[str]
) -> list[str]:
    """Return the candidates that make the choice of `best_field` ambiguous."""
    remaining_fields = [name for name in scores if name != best_field]
    similar_fields = [name for name in remaining_fields if _MIN_SCORE_RATIO * scores[name] > scores[best_field]]
    if best_field in common_fields:
        return [name for name in similar_fields if name in common_fields]
    return [
        name for name in remaining_fields if name in similar_fields or (name in common_fields and name in prose_fields)
    ]


def infer_id_field(samples: Samples, text_fields: Collection[str], *, has_header: bool) -> str | None:
    """Repeated or missing values do not disqualify a field whose name says that it identifies documents."""
    text_keys = set(map(normalize_field_name, text_fields))
    columns = _collect_columns(chain(*samples.values()))
    columns = {name: values for name, values in columns.items() if normalize_field_name(name) not in text_keys}
    candidates = _find_id_fields_by_name(columns, text_keys)
    if not has_header and "1" in columns:
        # A row with no text, such as a title, is not a document.
        rows = chain(*samples.values())
        codes = [row.get("1") or "" for row in rows if any(row.get(name) for name in text_fields)]
        if _is_unique(codes) and all(re.fullmatch(r"(\S*\d\S*)?", str(code)) for code in codes):
            candidates.append("1")
    if not candidates:
        return None
    hint = t"Set {Setting('corpus.id_field')} to a field, or to '' for hashes of the text."
    if len(candidates) > 1:
        names = ", ".join(map(repr, candidates))
        location = next(iter(samples)).location
        raise InputError(
            t"{location}: cannot infer the id field: the candidates are {names}. {hint}",
            setting=["corpus", "id_field"],
            path=location,
        )
    for file, records in samples.items():
        if normalize_field_name(candidates[0]) not in map(normalize_field_name, _collect_columns(records)):
            raise InputError(
                t"{file.location} has no field {candidates[0]!r}, which other files have. {hint}",
                setting=["corpus", "id_field"],
                path=file.location,
            )
    return candidates[0]


def _find_id_fields_by_name(columns: Mapping[str, list[Any]], text_keys: Collection[str]) -> list[str]:
    """Return the fields that match the first applicable rule: `id`, a document id name, or any unique `*_id`."""
    keys = {name: normalize_field_name(name) for name in columns}
    if names := [name for name, key in keys.items() if key == "id"]:
        return names
    sibling_keys = {key.rpartition(".")[0] + ".id" for key in text_keys}
    if names := [name for name, key in keys.items() if _DOCUMENT_ID_NAME.fullmatch(key) or key in sibling_keys]:
        return names
    return [name for name in columns if _SUFFIXED_ID_NAME.fullmatch(name) and _is_unique(columns[name])]


def _collect_columns(records: Iterable[Record]) -> dict[str, list[Any]]:
    """Group values by normalized field name, under the form of the name that occurs first."""
    columns = defaultdict(list)
    name_by_key: dict[str, str] = {}
    for name, value in chain.from_iterable(map(iter_leaves, records)):
        canonical_name = name_by_key.setdefault(normalize_field_name(name), name)
        columns[canonical_name].append(value)
    return dict(columns)


def _extract_non_blank_texts(values: Iterable[Any]) -> list[str]:
    return [text for text in map(_extract_text, values) if text.strip()]


def _extract_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return " ".join(filter(None, map(_extract_text, value.values() if isinstance(value, dict) else value)))
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return "" if "\ufffd" in text else text
    return value if isinstance(value, str) else ""


def _is_prose(texts: list[str]) -> bool:
    """Unlike ids, dates and URLs, prose has several words. Unlike a source or a category, it rarely repeats."""
    if len(texts) > 1 and len(set(texts)) <= max(1, len(texts) // 10):
        return False
    prefixes = [text[:1000] for text in texts]
    return 2 * sum(bool(_TWO_WORDS.search(text)) for text in prefixes) > len(texts) or has_unsegmented_script(prefixes)


def _is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def _is_unique(values: list[Any]) -> bool:
    non_blank_values = [str(value) for value in values if not _is_blank(value)]
    # Up to 10% of duplicate records are tolerated.
    return bool(non_blank_values) and len(set(non_blank_values)) >= 0.9 * len(non_blank_values)
