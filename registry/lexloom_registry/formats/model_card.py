"""The two files that describe a version: its model card, and MLflow's MLmodel.

Both are stored with the version, so a change to their text changes its checksums.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version as get_package_version
from platform import python_version
from typing import Any

from lexloom.utils.mappings import flatten_mapping
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND
from lexloom_registry.formats.study import STUDY_KIND
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.location import Location
from lexloom_registry.storage.manifest import Manifest

MODEL_CARD_FILE = "README.md"
MLMODEL_FILE = "MLmodel"
_PYFUNC_DESCRIPTIONS = {
    STUDY_KIND: "takes ids of its documents, and gives their two MDS coordinates under each distance",
    EMBEDDINGS_KIND: "takes ids of its documents, and gives their vectors",
}


def render_description_files(name: str, manifest: Manifest, shared_directory: Location) -> dict[str, bytes]:
    """The files contain no timestamp or run id, so equal results have equal checksums."""
    return {
        MODEL_CARD_FILE: render_model_card(name, manifest).encode(),
        MLMODEL_FILE: _render_mlmodel(manifest, shared_directory),
    }


def strip_description_files(artifact: Artifact) -> Artifact:
    """Return the artifact without its description files. Its digest is that of the files that were published."""
    files = {
        name: entry for name, entry in artifact.manifest.files.items() if name not in (MODEL_CARD_FILE, MLMODEL_FILE)
    }
    return replace(artifact, manifest=artifact.manifest.model_copy(update={"files": files}))


def render_model_card(name: str, manifest: Manifest) -> str:
    metadata = manifest.facts
    corpus = {key: value for key, value in metadata.get("corpus", {}).items() if isinstance(value, int)}
    scores = {
        key: f"{score['value']:.3f}, on {score['covered']:,} of {score['total']:,} items"
        for key, score in metadata.get("scores", {}).items()
        if score["value"] is not None
    }
    evaluations = {
        key: f"{entry['metric']} {entry['value']:.3f} (95% interval {entry['low']:.3f} to {entry['high']:.3f})"
        for key, entry in metadata.get("evaluations", {}).items()
    }
    sections = {
        "Size": _format_fields(
            {key: metadata.get(key) for key in ("dim", "words", "documents", "rows", "compatibility")}
        ),
        "Made by": _format_fields({key: metadata.get(key) for key in ("space", "model", "revision")}),
        "Settings": _format_fields(manifest.settings),
        "Corpus": _format_fields(corpus),
        "Evaluations": _format_fields(evaluations),
        "Scores (the standard sets are in English)": _format_fields(scores),
        "Alignment": _format_fields(metadata.get("alignment", {})),
        "Gates that it failed": _format_code_block(metadata.get("verdict", {}).get("reasons", ())),
    }
    pyfunc_description = _PYFUNC_DESCRIPTIONS.get(manifest.kind, "takes texts, and gives a vector for each")
    return "\n\n".join([
        f"# {name}",
        f"A Lexloom version of the kind `{manifest.kind}`. As an MLflow pyfunc it {pyfunc_description}.",
        _format_code_block(["from lexloom_registry import load", f'load("{name}@champion")  # or a pulled folder']),
        *(f"## {title}\n\n{text}" for title, text in sections.items() if text),
        "## Limits",
        "Mix vectors only from versions with one compatibility id. They carry the biases of the text behind them.\n",
    ])  # fmt: skip


def _format_fields(values: dict[str, Any]) -> str:
    return _format_code_block(f"{key}: {value}" for key, value in flatten_mapping(values))


def _format_code_block(texts: Iterable[str]) -> str:
    """Markdown is not interpreted in an indented block, so text from a user needs no escaping."""
    return "\n".join(f"    {line}" for text in texts for line in text.splitlines())


def _render_mlmodel(manifest: Manifest, shared_directory: Location) -> bytes:
    """The file specifies no environment, since MLflow would install any package that an index names lexloom."""
    flavor = {"loader_module": "lexloom_registry.pyfunc", "python_version": python_version()}
    if manifest.kind == EMBEDDINGS_KIND:
        flavor["shared_files"] = shared_directory.uri
    tensor_spec = {"dtype": "float32", "shape": [-1, manifest.facts.get("dim", -1)]}
    signature = {
        "inputs": json.dumps([{"type": "string", "required": True}]),
        "outputs": json.dumps([{"type": "tensor", "tensor-spec": tensor_spec}]),
    }
    metadata = {"lexloom": get_package_version("lexloom"), "compatibility": manifest.facts.get("compatibility")}
    mlmodel = {"flavors": {"python_function": flavor}, "signature": signature, "metadata": metadata}
    return json.dumps(mlmodel, indent=1).encode()  # JSON is YAML
