"""Finds the files of a corpus."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate, takewhile
from pathlib import Path, PurePosixPath

from fsspec.utils import glob_translate

from lexloom.errors import InputError, Setting
from lexloom_jobs.config.corpus import CorpusSettings, Format, make_path_error
from lexloom_jobs.corpus.table_formats import MARKER_DIRECTORIES, reject_table_formats
from lexloom_registry.storage.factory import parse_location
from lexloom_registry.storage.location import AccessDeniedError, FileStat, Location

_FORMATS: dict[str, Format] = {
    **dict.fromkeys(("", ".txt", ".text", ".md"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}
_COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_UNSUPPORTED_ARCHIVES = {".zip", ".tar", ".tgz", ".7z", ".rar", ".lz4", ".lzo", ".br", ".snappy", ".deflate"}
# Temporary and metadata files of Spark, Hive, editors and operating systems.
_IGNORED_FILE = re.compile(r"\..*|_[^.]*|_tmp\..*|.*~|~\$.*|.*_\$folder\$|thumbs\.db|desktop\.ini", re.IGNORECASE)
_IGNORED_DIRECTORY = re.compile(r"\..*|_temporary|_(task_)?tmp\..*|_spark_metadata|__MACOSX|__pycache__")
_DOCUMENTATION_FILE = re.compile(r"(readme|licen[cs]e|copying)(\.txt|\.md)?", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[]")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CorpusFile:
    location: Location
    stat: FileStat
    format: Format
    compression: str | None


def find_files(corpus: CorpusSettings, base_directory: Path, ignore: Collection[Location] = ()) -> list[CorpusFile]:
    """Return the non-empty files, sorted by path. `ignore` excludes locations such as the store and the pipeline."""
    corpus_location = parse_location(corpus.path, base_directory)
    try:
        entries = _list_files(corpus.path, base_directory, ignore)
    except OSError as error:
        raise make_path_error(f"cannot read {error.filename}: {error.strerror}.") from error
    if not entries:
        raise make_path_error(f"no files found at {corpus_location}.")
    files = [_create_corpus_file(location, stat, corpus.format) for location, stat in entries if stat.size]
    if not files:
        raise InputError(f"The corpus is empty: every file at {corpus_location} has 0 bytes.")
    return files


def find_text_file(path: str, base_directory: Path) -> CorpusFile:
    """Return the text file at `path`, which may be compressed."""
    location = parse_location(path, base_directory)
    stat = location.get_stat()
    if not stat or not stat.size:
        raise InputError(f"{location} is missing or empty, or is a directory.")
    return _create_corpus_file(location, stat, "text")


def _list_files(path: str, base_directory: Path, ignore: Collection[Location]) -> list[tuple[Location, FileStat]]:
    """On S3 a name can be both an object and a prefix, and a policy for the prefix denies a HEAD of the object."""
    location = parse_location(path, base_directory)
    stat = access_error = None
    try:
        stat = location.get_stat()
    except AccessDeniedError as error:
        access_error = error
    if stat and stat.size and not path.endswith("/"):
        return [(location, stat)]
    if entries := _expand_directory_or_glob(path, base_directory, ignore):
        return sorted(entries, key=lambda entry: str(entry[0]))
    if access_error:
        raise access_error
    return [(location, stat)] if stat else []


def _expand_directory_or_glob(
    path: str, base_directory: Path, ignore: Collection[Location]
) -> list[tuple[Location, FileStat]]:
    # A directory name may contain brackets, so the literal path takes precedence over the glob.
    if entries := _match_glob(parse_location(path, base_directory), "**", ignore):
        data_entries = []
        for location, stat in entries:
            if _DOCUMENTATION_FILE.fullmatch(location.name):
                log.warning("Skipping the documentation file %s.", location)
            else:
                data_entries.append((location, stat))
        return data_entries
    if wildcard := _WILDCARD.search(path):
        pattern_start = path.rfind("/", 0, wildcard.start()) + 1
        return _match_glob(parse_location(path[:pattern_start], base_directory), path[pattern_start:], ignore)
    return []


def _match_glob(root: Location, pattern: str, ignore: Collection[Location]) -> list[tuple[Location, FileStat]]:
    """Return the files that match `pattern`, and those inside a directory that matches."""
    pattern = pattern.rstrip("/")
    segments = pattern.split("/")
    if any("**" in segment and segment != "**" for segment in segments):
        raise make_path_error(f"in {pattern!r}, ** must be an entire path segment, as in **/*.txt.")
    path_regex = re.compile(glob_translate(pattern))
    leading_segments = takewhile(lambda segment: segment != "**", segments)
    segment_regexes = [re.compile(glob_translate(segment)) for segment in leading_segments]
    markers: set[Location] = set()

    def should_descend(directory: str) -> bool:
        names = directory.split("/")
        if names[-1] in MARKER_DIRECTORIES:
            markers.add(root / directory)
        matches_prefix = all(regex.match(name) for regex, name in zip(segment_regexes, names, strict=False))
        return matches_prefix and not _IGNORED_DIRECTORY.fullmatch(names[-1]) and root / directory not in ignore

    entries = []
    for relative_path, stat in root.walk(should_descend):
        location = root / relative_path
        path_prefixes = accumulate(relative_path.split("/"), "{}/{}".format)
        is_match = any(map(path_regex.match, path_prefixes))
        if is_match and not _IGNORED_FILE.fullmatch(location.name) and location not in ignore:
            entries.append((location, stat))
    reject_table_formats(root, markers, [location for location, _ in entries])
    return entries


def _create_corpus_file(location: Location, stat: FileStat, explicit_format: Format | None) -> CorpusFile:
    name = PurePosixPath(location.name.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    suffix = name.with_suffix("").suffix if compression else name.suffix
    if suffix in _UNSUPPORTED_ARCHIVES and not explicit_format:
        raise InputError(f"{location}: {suffix} is not supported. Extract it, or use gzip, zstd, bzip2 or xz.")
    file_format = explicit_format or _FORMATS.get(suffix)
    if not file_format:
        raise InputError(
            t"{location}: cannot infer the format from {suffix!r}. Set {Setting('corpus.format')} (text, jsonl, csv "
            t"or parquet), or exclude the file with a glob such as data/*.txt.",
            setting=["corpus", "format"],
            path=location,
        )
    if file_format == "parquet" and compression:
        raise InputError(
            f"{location}: Parquet with external {compression} compression is not supported. Decompress it."
        )
    return CorpusFile(location, stat, file_format, compression)
