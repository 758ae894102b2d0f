"""Reads a model that model2vec or sentence-transformers' `StaticEmbedding` saved, without either library."""

import json
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.pretrained import hub
from lexloom.pretrained.loader import PretrainedSettings
from lexloom.pretrained.subword_tokenizer import SubwordTokenizer
from lexloom.static.space import SubwordTableSpace

_MODEL2VEC_MAX_TOKENS = 512  # its default
_DOCUMENT_PROMPT_NAMES = "document", "passage", "corpus"  # in the order in which sentence-transformers tries them


def is_static_model(settings: PretrainedSettings) -> bool:
    """Return whether a pinned model is a table of token vectors."""
    if modules := _read_json(settings, "modules.json"):
        return _get_module_type(modules[0]) == "StaticEmbedding"
    return (_read_json(settings, "config.json") or {}).get("model_type") == "model2vec"


def load_published_model(settings: PretrainedSettings) -> SubwordTableSpace:
    """Raise InputError unless the model is a static table, optionally followed by normalization."""
    settings = settings.pin_model(Path())
    if settings.revision:
        hub.download_model(settings.model, settings.revision)
    try:
        return _read_model(settings)
    except Exception as error:  # safetensors and tokenizers raise plain exceptions
        hub.raise_if_unavailable(settings.model, error)
        raise InputError(f"Cannot load {settings.model!r} as a static model: {error}") from error


def _read_model(settings: PretrainedSettings) -> SubwordTableSpace:
    from safetensors.numpy import load_file

    modules = _read_json(settings, "modules.json") or [{"type": "StaticEmbedding", "path": ""}]
    module_types = list(map(_get_module_type, modules))
    if module_types not in (["StaticEmbedding"], ["StaticEmbedding", "Normalize"]):
        raise ValueError(
            f"its modules are {', '.join(module_types)}, expected StaticEmbedding and optionally Normalize. "
            "To distill a transformer, add it as a space, and name that space as `teacher`."
        )

    def get_path(name: str) -> Path:
        if path := settings.find_file(str(PurePosixPath(modules[0]["path"], name))):
            return path
        raise ValueError(f"it has no {name}.")

    tensors, tokenizer_json = load_file(get_path("model.safetensors")), get_path("tokenizer.json").read_bytes()
    tokenizer, table = SubwordTokenizer(tokenizer_json), _fold_tensors(tensors)
    if len(table) <= max(tokenizer.backend.get_vocab().values()) or not np.isfinite(table).all():
        raise ValueError("its table does not have a finite row for each token.")
    prompts = settings.prompts.model_dump(exclude_none=True) if settings.prompts else {}
    if "embeddings" in tensors:  # model2vec skips the unknown token, and has no prompts
        config = _read_json(settings, "config.json") or {}
        normalize, skipped_token_id = bool(config.get("normalize")), tokenizer.unknown_token_id
        max_tokens = config.get("max_length", _MODEL2VEC_MAX_TOKENS)
    else:
        normalize, skipped_token_id = "Normalize" in module_types, None
        max_tokens = (json.loads(tokenizer_json).get("truncation") or {}).get("max_length")
        prompts = _read_prompts(settings) | prompts
    max_tokens = max_tokens if settings.long_texts == "truncate" else None
    return SubwordTableSpace(table, tokenizer, normalize, skipped_token_id, max_tokens, prompts)


def _fold_tensors(tensors: dict[str, Array]) -> Array:
    """model2vec can store shared rows, and a weight for each token."""
    rows = tensors.get("embeddings", tensors.get("embedding.weight"))
    if rows is None or rows.ndim != 2:
        raise ValueError("its weights are not a table of token vectors. For a transformer, use another method.")
    table = rows[tensors.get("mapping", slice(None))].astype(np.float32)
    return table * tensors["weights"].astype(np.float32)[:, None] if "weights" in tensors else table


def _read_prompts(settings: PretrainedSettings) -> dict[str, str]:
    config = _read_json(settings, "config_sentence_transformers.json") or {}
    prompts = config.get("prompts") or {}
    default_prompt = prompts.get(config.get("default_prompt_name"), "")
    document_prompt = next((prompts[name] for name in _DOCUMENT_PROMPT_NAMES if name in prompts), default_prompt)
    return {"query": prompts.get("query", default_prompt), "document": document_prompt}


def _get_module_type(module: dict[str, Any]) -> str:
    return module["type"].rpartition(".")[2]


def _read_json(settings: PretrainedSettings, name: str) -> Any:
    return json.loads(path.read_bytes()) if (path := settings.find_file(name)) else None
