"""Traces a few texts through a space, for the report: their token trajectories, and their diagrams by layer."""

import json
from functools import partial

import numpy as np

from lexloom.topology import principal_components, rips_diagrams
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.utils.rounding import round_values
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter

EXAMPLES_FILE = "examples.json"
_MAX_WORDS, _MAX_CHARACTERS, _MAX_TOKENS = 250, 2500, 400
_MAX_LAYERS = 13


def create_examples_stage(space: StoredSpace, texts_file: StoredFile, example_count: int) -> Stage[None]:
    inputs = {"space": space.artifact.digest, "texts": texts_file.entry.checksum}
    compute = partial(_write_examples, space, texts_file, example_count)
    return Stage("examples", 1, {"method": space.method, "count": example_count}, inputs, compute)


def _write_examples(space: StoredSpace, texts_file: StoredFile, example_count: int, writer: ArtifactWriter) -> None:
    texts = json.loads(texts_file.read())[:example_count]
    writer.write_json(EXAMPLES_FILE, [_trace_example(space, row, text) for row, text in enumerate(texts)])


def _trace_example(space: StoredSpace, row: int, text: str) -> Metadata:
    prefix = _truncate_text(text)
    trace = space.open().trace(prefix)
    clouds = trace.layers[:, :_MAX_TOKENS]
    trajectory, variance_ratios = principal_components(clouds[-1], 3)
    plotted_layers = np.unique(np.linspace(0, len(clouds) - 1, _MAX_LAYERS).round().astype(int)).tolist()
    return {
        "row": row,
        "shortened": prefix != text or len(trace.tokens) > _MAX_TOKENS,
        "tokens": [token[:40] for token in trace.tokens[:_MAX_TOKENS]],
        "path": round_values(trajectory),
        "variance": None if np.isnan(variance_ratios[0]) else round_values(variance_ratios),
        "layers": [_compute_layer_diagrams(layer, clouds[layer]) for layer in plotted_layers],
    }


def _truncate_text(text: str) -> str:
    words = text.split(maxsplit=_MAX_WORDS)
    if len(words) > _MAX_WORDS:
        text = text.removesuffix(words[-1]).rstrip()  # the last element is the unsplit remainder
    return text[:_MAX_CHARACTERS]


def _compute_layer_diagrams(layer: int, cloud: np.ndarray) -> Metadata:
    diagrams = rips_diagrams(cloud, _MAX_TOKENS)
    return {"layer": layer, "h0": round_values(diagrams.h0[:, 1]), "h1": round_values(diagrams.h1)}
