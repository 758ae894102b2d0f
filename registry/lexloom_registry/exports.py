"""Exports vectors in the formats of other tools."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError, format_suggestion
from lexloom.methods import has_word_vectors
from lexloom.numerics.quantization import VectorEncoding, compute_neighbor_recall, quantize_vectors
from lexloom.spaces.words import WordSpace
from lexloom.static.space import StaticSpace, SubwordTableSpace, WordTableSpace
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.load import open_embeddings
from lexloom_registry.client.resolve import resolve
from lexloom_registry.client.spaces import open_space
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.storage.atomic import write_atomically

if TYPE_CHECKING:
    from lexloom_registry.formats.embedding_rows import EmbeddingRows


@dataclass(frozen=True)
class _VectorTable:
    labels: Sequence[str]
    vectors: Array
    encoding: VectorEncoding
    metadata: dict[str, str]
    space: WordSpace | WordTableSpace | SubwordTableSpace | None  # None for embeddings
    rows: EmbeddingRows | None  # of embeddings


@dataclass(frozen=True)
class _ExportFormat:
    write: Callable[[_VectorTable, Path], None]
    extensions: tuple[str, ...] = ()  # empty if the output is a directory
    delimiters: str = ""  # the characters at which its readers split, which a label therefore cannot contain
    supports_quantization: bool = False


def export(
    reference: PathOrUri,
    path: PathOrUri,
    store: PathOrUri | None = None,
    *,
    format: str | None = None,
    bits: VectorEncoding = "float32",
) -> dict[str, Any]:
    """Write the vectors of a word space, a static space or embeddings to a file or directory, atomically.

    Args:
        reference: NAME (its champion), NAME@alias, NAME/3, or the path of a pulled directory.
        path: The output. An existing file is replaced, and a directory must be new or empty.
        store: The path or s3:// URI of the store. The default is LEXLOOM_STORE, and then ./.lexloom.
        format: word2vec, word2vec-binary, glove, parquet, safetensors, projector or sentence-transformers. By
            default, it is inferred from the extension of `path`.
        bits: float32, or for parquet and safetensors also int8 or binary.

    Returns:
        The result that `lexloom export --json` prints: `exported`, `path`, `format`, `bits`, `rows`, `bytes` and
        `neighbors_kept`.

    Raises:
        InputError: The version does not exist or has no vectors, `path` cannot be replaced, or the format is
            unknown or cannot represent `bits` or a label.
        LexloomError: A file of the version is missing or corrupt.
    """
    target = Path(os.path.abspath(path))
    format_name = _select_format(format, target)
    export_format = FORMATS[format_name]
    supported_encodings = ("float32", "int8", "binary") if export_format.supports_quantization else ("float32",)
    if bits not in supported_encodings:
        raise InputError(
            f"Format {format_name} does not support bits={bits}. Only parquet and safetensors support int8 and binary."
        )
    _check_target(target, format_name)

    version = resolve(reference, store)
    table = _load_table(version, bits, export_format.delimiters)
    _check_labels(table.labels, format_name)
    with write_atomically(target) as temporary_path:
        export_format.write(table, temporary_path)
        size_bytes = sum(file.stat().st_size for file in (temporary_path, *temporary_path.rglob("*")) if file.is_file())
    return {
        "exported": version.reference,
        "path": os.fspath(path),
        "format": format_name,
        "bits": bits,
        "rows": len(table.labels),
        "bytes": size_bytes,
        "neighbors_kept": compute_neighbor_recall(table.vectors, bits),
    }


def _select_format(requested_name: str | None, target: Path) -> str:
    if requested_name:
        if requested_name not in FORMATS:
            raise InputError(f"Unknown format {requested_name!r}. {format_suggestion(requested_name, FORMATS)}")
        return requested_name
    for name, export_format in FORMATS.items():
        if target.suffix.lower() in export_format.extensions:
            return name
    raise InputError(f"Cannot infer the format from the extension of {target.name}. {format_suggestion('', FORMATS)}")


def _check_target(target: Path, format_name: str) -> None:
    writes_directory = not FORMATS[format_name].extensions
    if target.is_dir() and (not writes_directory or any(target.iterdir())):
        raise InputError(f"{target} already exists and is a directory. Export to a new path.")
    if target.is_file() and writes_directory:
        raise InputError(f"{target} is a file, but format {format_name} writes a directory. Export to a new path.")


def _check_labels(labels: Sequence[str], format_name: str) -> None:
    delimiters = set(FORMATS[format_name].delimiters)
    if not delimiters:
        return
    for label in labels:
        if not delimiters.isdisjoint(label):
            raise InputError(
                f"Format {format_name} cannot represent the label {label!r}, which contains a delimiter. "
                "Use parquet or safetensors."
            )


def _load_table(version: Version, encoding: VectorEncoding, delimiters: str) -> _VectorTable:
    kind = version.artifact.manifest.kind
    labels: Sequence[str]
    space, rows = None, None
    if kind == EMBEDDINGS_KIND:
        embeddings = open_embeddings(version)
        rows = embeddings.rows
        labels, vectors = rows.read_labels(), embeddings.vectors
    else:
        space = _open_table_space(version)
        labels, vectors = space.list_tokens_and_rows() if isinstance(space, StaticSpace) else (space.words, space.vectors)
        if " " in delimiters and not isinstance(space, SubwordTableSpace) and space.tokenizer.terms:
            labels = [label.replace(" ", "_") for label in labels]  # word2vec's convention, which imports understand
    metadata = {
        "version": version.reference,
        "compatibility": version.artifact.metadata["compatibility"],
        "bits": encoding,
        "dim": str(vectors.shape[1]),
    }
    return _VectorTable(labels, vectors, encoding, metadata, space, rows)


def _open_table_space(version: Version) -> WordSpace | WordTableSpace | SubwordTableSpace:
    kind = version.artifact.manifest.kind
    if not (has_word_vectors(kind) or kind == "static"):
        raise InputError(f"{version.reference} has kind {kind!r}, expected a word space, a static space or embeddings.")
    return cast(WordSpace | WordTableSpace | SubwordTableSpace, open_space(version))


def _write_header(table: _VectorTable, file: BinaryIO) -> None:
    file.write(b"%d %d\n" % table.vectors.shape)


def _write_text_rows(table: _VectorTable, file: BinaryIO) -> None:
    row_format = b" %.9g" * table.vectors.shape[1] + b"\n"  # nine digits round-trip a float32
    for label, vector in zip(table.labels, table.vectors, strict=True):
        file.write(label.encode() + row_format % tuple(vector.tolist()))


def _write_binary_rows(table: _VectorTable, file: BinaryIO) -> None:
    for label, vector in zip(table.labels, table.vectors.astype("<f4", copy=False), strict=True):
        file.write(b"%s %s\n" % (label.encode(), vector.tobytes()))


def _make_file_writer(
    *section_writers: Callable[[_VectorTable, BinaryIO], None],
) -> Callable[[_VectorTable, Path], None]:
    def write_file(table: _VectorTable, path: Path) -> None:
        with path.open("wb") as file:
            for write_section in section_writers:
                write_section(table, file)

    return write_file


def _write_parquet(table: _VectorTable, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    labels = table.rows.read(["id", *table.rows.attribute_names]) if table.rows else pa.table({"word": table.labels})
    columns = dict(zip(labels.column_names, labels.columns, strict=True))
    for name, array in quantize_vectors(table.vectors, table.encoding).items():
        if name in columns:
            raise InputError(
                f"Format parquet needs the column name {name!r} for bits={table.encoding}, but it is in use."
            )
        columns[name] = pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1]) if array.ndim > 1 else array
    is_quantized = table.encoding != "float32"  # without dictionary encoding, Parquet stores each byte as an int32
    pq.write_table(pa.table(columns, metadata=table.metadata), path, use_dictionary=is_quantized)


def _write_safetensors(table: _VectorTable, path: Path) -> None:
    from safetensors.numpy import save

    # The header is limited to 100 MB, so the labels are stored as a tensor too.
    labels_json = json.dumps(list(table.labels), ensure_ascii=False).encode()
    tensors = quantize_vectors(table.vectors, table.encoding) | {"labels": np.frombuffer(labels_json, np.uint8)}
    path.write_bytes(save(tensors, table.metadata))


def _write_projector(table: _VectorTable, directory: Path) -> None:
    directory.mkdir()
    np.savetxt(directory / "vectors.tsv", table.vectors, "%.9g", "\t")
    (directory / "metadata.tsv").write_text("".join(f"{label}\n" for label in table.labels), "utf-8")
    (directory / "projector_config.pbtxt").write_text(
        "embeddings {\n"
        f'  tensor_name: "{table.metadata["version"]}"\n'
        '  tensor_path: "vectors.tsv"\n'
        '  metadata_path: "metadata.tsv"\n'
        "}\n"
    )


def _write_sentence_transformer(table: _VectorTable, directory: Path) -> None:
    from lexloom.static.export import build_sentence_transformer

    if table.space is None:
        raise InputError("Format sentence-transformers requires word vectors, but this version has document vectors.")
    build_sentence_transformer(table.space).save(str(directory), create_model_card=False)


_WHITESPACE = " \t\n\r"
FORMATS = {
    "word2vec": _ExportFormat(_make_file_writer(_write_header, _write_text_rows), (".txt", ".vec"), _WHITESPACE),
    "word2vec-binary": _ExportFormat(_make_file_writer(_write_header, _write_binary_rows), (".bin",), _WHITESPACE),
    "glove": _ExportFormat(_make_file_writer(_write_text_rows), (".glove",), _WHITESPACE),
    "parquet": _ExportFormat(_write_parquet, (".parquet",), supports_quantization=True),
    "safetensors": _ExportFormat(_write_safetensors, (".safetensors",), supports_quantization=True),
    "projector": _ExportFormat(_write_projector, delimiters="\t\n\r"),
    "sentence-transformers": _ExportFormat(_write_sentence_transformer),
}
