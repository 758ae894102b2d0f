"""The blind evaluation of poems: an anonymized sheet, and a tally of the readers' answers."""

import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import regex
from pydantic import Field, TypeAdapter

from lexloom.errors import InputError, translate_file_errors
from lexloom.poems.formatting import PEN_NAME_SUFFIX
from lexloom.text.files import read_text

SHEET_FILE, ANSWERS_FILE, KEY_FILE = "sheet.html", "answers.csv", "key.json"
ANSWERS = "human", "computer", "don't know"

_PATTERNS_BY_ANSWER = {
    "human": r"h|human( created)?",
    "computer": r"c|computer( created)?",
    "don't know": r"d|\?|(i )?don'?t know",
}
_KEY_ADAPTER = TypeAdapter(Annotated[list[dict[str, str]], Field(min_length=1)])
_BYLINE_PATTERN = regex.compile(
    rf"(?:[Bb]y |[-–—~]+ ?)(?:.*{regex.escape(PEN_NAME_SUFFIX)}"
    rf"|\p{{Lu}}[^\s,!?]*(?: (?:\p{{Lu}}[^\s,!?]*|van|von|de)){{0,4}})"
)
_ANSWER_LINE_PATTERN = re.compile(r'[\s"#]*(?:poem\s*)?(\d{1,9})(?:\.0)?(?:[ .:)"]*[\s,;.:)][ "]*([^,;\t"]*).*)?')
_MAX_POEM_BYTES = 100_000
_PAGE_TEMPLATE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Who wrote these poems?</title>
<style>body{{font:17px/1.5 Georgia,serif;max-width:38em;margin:2em auto;padding:0 1em}}
section{{break-inside:avoid;border-top:1px solid #999}}p{{white-space:pre-line}}</style>
<h1>Who wrote these poems?</h1><p>For each, answer “human”, “computer” or “don’t know”.</p>{}</html>
"""


class _AnonymizedPoem(NamedTuple):
    title: str
    body: str
    removed_bylines: list[str]


def write_sheet(
    generated_directory: Path, human_directory: Path, output_directory: Path, seed: int | None = None
) -> dict[str, Any]:
    """Shuffle the poems of two directories, one per .txt file, and write the sheet, the answer form and the key."""
    entries = [("computer", path) for path in _list_poem_files(generated_directory)]
    entries += [("human", path) for path in _list_poem_files(human_directory)]
    random.Random(seed).shuffle(entries)
    poems = [_read_anonymized_poem(path) for _, path in entries]
    sections = [_format_section(number, poem) for number, poem in enumerate(poems, 1)]
    contents_by_name = {
        SHEET_FILE: _PAGE_TEMPLATE.format("\n".join(sections)),
        ANSWERS_FILE: "poem,answer\n" + "".join(f"{number},\n" for number in range(1, len(poems) + 1)),
        KEY_FILE: json.dumps([{"author": author, "file": path.name} for author, path in entries], indent=1),
    }
    for name in contents_by_name:
        if (output_directory / name).exists():
            raise InputError(
                f"{output_directory / name} already exists, and answers may depend on it. Use another directory."
            )
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, content in contents_by_name.items():
        (output_directory / name).write_text(content, "utf-8")

    bylines = sorted(byline for poem in poems for byline in poem.removed_bylines if PEN_NAME_SUFFIX not in byline)
    paths = {Path(name).stem: str(output_directory / name) for name in contents_by_name}
    return {"poems": len(poems), "bylines": bylines} | paths


def tally_answers(key_path: Path, answer_paths: Sequence[Path]) -> dict[str, Any]:
    """Count the answers per poem and per author type. Each answer file belongs to one reader."""
    key_text = read_text(key_path)
    try:
        poems = [(entry["author"], entry["file"]) for entry in _KEY_ADAPTER.validate_json(key_text)]
    except (ValueError, KeyError) as error:
        raise InputError(f"{key_path} is not the {KEY_FILE} of a sheet.") from error

    answers_by_reader = [_read_answers(path, len(poems)) for path in dict.fromkeys(answer_paths)]
    counts_by_author = {author: Counter[str]() for author, _ in sorted(poems)}
    rows = []
    for number, (author, file_name) in enumerate(poems, 1):
        counts = Counter(answers.get(number, "blank") for answers in answers_by_reader)
        counts_by_author[author] += counts
        rows.append({"poem": number, "author": author, "file": file_name, **_serialize_counts(counts)})
    totals = {author: _serialize_counts(counts) for author, counts in counts_by_author.items()}
    return {"readers": len(answers_by_reader), "poems": rows, "authors": totals}


def _serialize_counts(counts: Counter[str]) -> dict[str, int]:
    return {answer: counts[answer] for answer in (*ANSWERS, "blank")}


def _format_section(number: int, poem: _AnonymizedPoem) -> str:
    checkboxes = "   ".join(f"☐ {answer}" for answer in ANSWERS)
    return f"<section><h2>{number}. {escape(poem.title)}</h2><p>{escape(poem.body)}</p><p>{checkboxes}</p></section>"


def _list_poem_files(directory: Path) -> list[Path]:
    with translate_file_errors(directory):
        paths = [path for path in sorted(directory.iterdir()) if path.suffix.lower() == ".txt" and path.name[0] != "."]
    if not paths:
        raise InputError(f"{directory} contains no .txt file.")
    return paths


def _read_anonymized_poem(path: Path) -> _AnonymizedPoem:
    """Read a poem, and remove a byline from the first or last non-empty line below its title."""
    title, *lines = (" ".join(line.split()) for line in read_text(path, _MAX_POEM_BYTES).strip().split("\n"))
    non_empty_indices = [index for index, line in enumerate(lines) if line]
    candidate_indices = non_empty_indices[:1] + non_empty_indices[-1:]
    byline_indices = {index for index in candidate_indices if _BYLINE_PATTERN.fullmatch(lines[index])}
    body = "\n".join(line for index, line in enumerate(lines) if index not in byline_indices).strip()
    if not body:
        raise InputError(f"{path}: expected a title on the first line, and the poem below it.")
    return _AnonymizedPoem(title, re.sub(r"\n{3,}", "\n\n", body), [lines[index] for index in byline_indices])


def _read_answers(path: Path, poem_count: int) -> dict[int, str]:
    """Return one reader's answers by poem number."""
    answers: dict[int, str] = {}
    for line_number, line in enumerate(read_text(path).lower().replace("’", "'").split("\n"), 1):
        match = _ANSWER_LINE_PATTERN.fullmatch(line)
        is_header = not answers and not any(_parse_answer(cell.strip(' "')) for cell in re.split(r"[,;\t]", line))
        is_blank = not line.strip(" \t,;")
        if not match and (is_header or is_blank):
            continue
        poem_number = int(match[1]) if match else 0
        if not match or not 1 <= poem_number <= poem_count or poem_number in answers:
            raise InputError(f"{path}, line {line_number}: expected a unique poem number from 1 to {poem_count}.")
        answer_text = (match[2] or "").strip()
        answer = _parse_answer(answer_text)
        if answer_text and not answer:
            raise InputError(f"{path}, line {line_number}: expected {', '.join(ANSWERS)}, got {answer_text[:40]!r}.")
        answers[poem_number] = answer or "blank"
    if not answers:
        raise InputError(f"{path} contains no line with a poem number and an answer.")
    return answers


def _parse_answer(text: str) -> str | None:
    return next((answer for answer, pattern in _PATTERNS_BY_ANSWER.items() if re.fullmatch(pattern, text)), None)
