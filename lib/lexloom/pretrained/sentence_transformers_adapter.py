"""The preprocessing of sentence-transformers. All use of that library's private API is here."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any


def find_input_module(model: Any, task: str) -> Any:
    """Return the Transformer module that receives the texts of `task`."""
    from sentence_transformers.sentence_transformer.modules import Router

    module = model[0]
    while isinstance(module, Router):
        module = module.sub_modules[module._resolve_route(task=task, modality="text")][0]
    if not hasattr(module, "auto_model"):
        hint = " Use method: static." if type(module).__name__ == "StaticEmbedding" else ""
        raise ValueError(f"its first module for task {task!r} is a {type(module).__name__}, not a transformer.{hint}")
    if module.query_expansion:
        raise ValueError("it sets query_expansion, which is unsupported.")
    return module


def find_input_directory(
    model_directory: PurePosixPath, task: str, file_names: Collection[str], read_file: Callable[[str], bytes]
) -> PurePosixPath:
    """Return the directory in which a saved model has the module of `find_input_module`, without the library."""
    directory = model_directory
    if (modules_file := str(directory / "modules.json")) in file_names:
        directory /= json.loads(read_file(modules_file))[0]["path"]
    while (router_file := str(directory / "router_config.json")) in file_names:
        config = json.loads(read_file(router_file))
        routes, mappings = config["structure"], config["parameters"].get("route_mappings") or {}
        keys = (task, "text"), (task, None), (None, "text"), (None, None)  # in the library's order of precedence
        candidates = *(mappings.get(str(key)) for key in keys), task, "text"
        directory /= next(routes[name][0] for name in candidates if name in routes)
    return directory


@dataclass(frozen=True)
class Preprocessor:
    """Tokenizes through a Transformer module, which applies its chat template and `processing_kwargs`."""

    module: Any
    task: str
    prompt: str

    def tokenize(self, texts: Sequence[str], max_length: int | None) -> list[list[int]]:
        return self._preprocess(texts, truncation=max_length is not None, max_length=max_length)

    def calls_only_tokenizer(self) -> bool:
        """Return whether `tokenize` is a call of the module's tokenizer on `prompt + text`, with default options."""
        from sentence_transformers.sentence_transformer.modules import Transformer

        options = {key for group in self.module.processing_kwargs.values() for key in group}
        return (
            type(self.module) is Transformer
            and self.module.processor is self.module.tokenizer
            and "message" not in self.module.modality_config  # a chat template
            and options <= {"max_length", "padding", "truncation"}  # which `tokenize` overrides
        )

    def measure_max_tokens(self, default: int) -> int:
        """Return the length to which the library truncates, which several settings can determine."""
        texts = ["a " * 4 * default]
        truncated_length = len(self._preprocess(texts)[0])
        return truncated_length if truncated_length < len(self.tokenize(texts, None)[0]) else default

    def _preprocess(self, texts: Sequence[str], **overrides: Any) -> list[list[int]]:
        overrides["padding"] = False
        # These groups take precedence over "text", so an option that the model saved there is overridden there.
        options = {
            group: {key: overrides[key] for key in overrides.keys() & self.module.processing_kwargs.get(group, {})}
            for group in ("common", "chat_template")
        }
        options["common"]["return_tensors"] = None
        options["text"] = overrides | {"verbose": False}
        inputs = [{"text": text} for text in texts]  # a multimodal model would download a string that is a media URL
        features = self.module.preprocess(inputs, prompt=self.prompt, task=self.task, processing_kwargs=options)
        return features["input_ids"]
