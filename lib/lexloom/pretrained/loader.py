"""Loads pretrained models from the Hugging Face hub or a directory."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from lexloom.arrays import Array
from lexloom.errors import (
    MODULES_BY_EXTRA,
    InputError,
    LexloomError,
    describe_missing_package,
    translate_missing_package,
)
from lexloom.pretrained import hub
from lexloom.pretrained.prompts import Prompts, find_known_prompts
from lexloom.settings import MethodSettings
from lexloom.spaces import Space

if TYPE_CHECKING:
    from lexloom.pretrained.sliding_window_space import WindowedSpace


class PretrainedSettings(MethodSettings):
    model: str = Field(min_length=1)
    revision: str | None = None
    long_texts: Literal["windows", "truncate"] = "windows"
    prompts: Prompts | None = Field(None, exclude_if=lambda prompts: prompts is None)  # the dump enters version keys

    def pin_model(self, base_directory: Path) -> PretrainedSettings:
        """Return a copy with the directory's absolute path, or with the commit that the hub name resolves to."""
        directory = base_directory / os.path.expanduser(self.model)
        if os.path.isdir(directory):
            if not any((directory / name).is_file() for name in hub.MODEL_FILES):
                raise InputError(f"Model directory {directory} has no config.json or modules.json.")
            return self.model_copy(update={"model": str(directory.resolve()), "revision": None})
        return self.model_copy(update={"revision": hub.resolve_commit(self.model, self.revision)})

    def find_file(self, name: str) -> Path | None:
        """Return the local path of a pinned model's file, or None if it has no such file."""
        if self.revision:
            return hub.find_file(self.model, self.revision, name)
        return path if (path := Path(self.model, name)).is_file() else None

    def has_modules(self) -> bool:
        """Return whether a pinned model was saved by sentence-transformers."""
        return self.find_file("modules.json") is not None

    def get_weight_bytes(self) -> int:
        """Return the size of a pinned model's weights without downloading them, or 0 if it is unknown."""
        if not self.revision:
            return sum(file.stat().st_size for file in Path(self.model).rglob("*.safetensors"))
        return hub.get_file_size(self.model, self.revision, "model.safetensors")


def load_pretrained(space_class: str, settings: PretrainedSettings) -> Space:
    """Load a class of `lexloom.pretrained.hugging_face`, and reject a model that it would not reproduce faithfully."""
    settings = settings.pin_model(Path())
    if settings.revision:
        hub.download_model(settings.model, settings.revision)
    with _translate_load_errors(settings.model) as space_types, TemporaryDirectory() as directory:
        from lexloom.pretrained import fidelity

        space = _load_complete_checkpoint(space_types[space_class], settings)
        expected = fidelity.compute_reference(space)
        fidelity.select_lowest_format(space)
        fidelity.validate_vectors(space, expected)
        space.save(Path(directory))
        fidelity.validate_vectors(_open_saved(space_types[space_class], Path(directory)), expected)
        return space


def _load_complete_checkpoint(space_type: type[WindowedSpace], settings: PretrainedSettings) -> WindowedSpace:
    """The libraries initialize missing weights randomly, with only a warning. Two seeds show whether they are used."""
    import torch

    overrides = settings.prompts.model_dump(exclude_none=True) if settings.prompts else {}

    def load_with_seed(seed: int) -> tuple[WindowedSpace, bool]:
        with torch.random.fork_rng(devices=[]):
            initial_state = torch.default_generator.manual_seed(seed).get_state()
            space = space_type.from_pretrained(settings.model, settings.long_texts, settings.revision)
            used_rng = not torch.equal(initial_state, torch.get_rng_state())
        space.validate_architecture()
        space.set_prompts(find_known_prompts(settings.model) | space.get_model_prompts() | overrides)
        return space, used_rng

    def embed_probe(space: WindowedSpace) -> Array:
        return np.hstack([embed(["Is it a text model?"]) for embed in (space.embed, space.embed_queries)])

    space, used_rng = load_with_seed(0)
    if used_rng and not np.allclose(embed_probe(space), embed_probe(load_with_seed(1)[0]), atol=1e-4):
        raise ValueError("its files lack some of the model's weights, or store them under other names.")
    return space


def open_pretrained(space_class: str, directory: Path) -> Space:
    with _translate_load_errors(str(directory)) as space_types:
        return _open_saved(space_types[space_class], directory)


def _open_saved(space_type: type[WindowedSpace], directory: Path) -> WindowedSpace:
    metadata = json.loads((directory / "space.json").read_bytes())
    space = space_type.from_pretrained(str(directory / "model"), metadata["long_texts"])
    space.set_prompts(metadata.get("prompts"))
    return space


@contextmanager
def _translate_load_errors(model: str) -> Iterator[dict[str, type[WindowedSpace]]]:
    """Yield the space classes by name, and convert a failure to load `model` into a Lexloom error."""
    with translate_missing_package():
        from lexloom.pretrained import hugging_face
    try:
        yield {
            "TransformerSpace": hugging_face.TransformerSpace,
            "SentenceTransformerSpace": hugging_face.SentenceTransformerSpace,
        }
    except Exception as error:  # the exception type depends on the architecture
        if isinstance(error, ModuleNotFoundError) and error.name in MODULES_BY_EXTRA["serve"]:
            raise LexloomError(describe_missing_package(error)) from error  # the libraries are imported on first use
        hub.raise_if_unavailable(model, error)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise  # a full disk is not an input error
        raise InputError(f"Cannot load {model!r} as a text model: {' '.join(str(error).split())[:400]}") from error
