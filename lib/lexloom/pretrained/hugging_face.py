"""Spaces that run a model of the transformers or the sentence-transformers library."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from lexloom.arrays import Array
from lexloom.pretrained.input_tokenizer import InputTokenizer, get_special_tokens
from lexloom.pretrained.prompts import TASKS
from lexloom.pretrained.sentence_transformers_adapter import Preprocessor, find_input_module
from lexloom.pretrained.sliding_window_space import Route, WindowedSpace, get_encoder
from lexloom.pretrained.sliding_windows import WindowSplitter, infer_template

_DEFAULT_MAX_TOKENS = 512  # for a model that declares no limit
_UNLIMITED_TOKENS = 10**9  # a declared limit of at least this value means no limit


class TransformerSpace(WindowedSpace):
    """A cloud holds the last hidden state of each token. A text's vector is their mean."""

    def __init__(self, model: Any, tokenizer: Any, long_texts: str) -> None:
        super().__init__(model, long_texts)
        self._tokenizer = tokenizer
        self._max_tokens = _infer_max_tokens(model.config, tokenizer)

    @classmethod
    def from_pretrained(cls, source: str, long_texts: str, revision: str | None = None) -> Self:
        from transformers import AutoModel, AutoTokenizer

        options = {"revision": revision, "trust_remote_code": False}
        model = AutoModel.from_pretrained(source, dtype=torch.float32, **options)
        if model.main_input_name != "input_ids":
            raise ValueError(f"its main input is {model.main_input_name}, not input_ids.")
        return cls(model, AutoTokenizer.from_pretrained(source, **options), long_texts)

    def embed_with_library(self, texts: list[str], task: str) -> Array:
        prompt, vectors = self.task_spaces[task].route.prompt, []
        options = {"truncation": True, "max_length": self._max_tokens, "return_special_tokens_mask": True}
        for text in texts:
            inputs = self._tokenizer(prompt + text, return_tensors="pt", **options).to(self._device)
            with torch.inference_mode():
                states = get_encoder(self._model)(
                    input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"]
                )
            tokens = states.last_hidden_state[inputs["special_tokens_mask"] == 0]
            vectors.append(tokens.sum(dim=0).cpu().numpy() / max(1, len(tokens)))
        return np.array(vectors)

    def get_backbones(self) -> list[tuple[Any, Any]]:
        return [(self._model, self._tokenizer)]

    def build_route(self, task: str, prompt: str) -> Route:
        tokenizer = self._tokenizer  # a closure over self would be a reference cycle, and delay freeing the model

        def tokenize(texts: Sequence[str], max_length: int | None) -> list[list[int]]:
            options = {"truncation": max_length is not None, "max_length": max_length, "verbose": False}
            return tokenizer([prompt + text for text in texts], **options)["input_ids"]

        prompt_start = len(get_special_tokens(tokenizer).prefix)
        window_size, truncate = self._get_window_options(self._max_tokens)
        input_tokenizer = InputTokenizer(tokenize, tokenizer, prompt, tokenizer.truncation_side)
        template = infer_template(tokenize)
        splitter = WindowSplitter(input_tokenizer, template, window_size, truncate=truncate, prompt_start=prompt_start)
        return Route(splitter, self._model, tokenizer, self._max_tokens, prompt)

    def build_format_1_route(self) -> Route:
        return self._build_prefix_route(self._model, self._tokenizer, self._max_tokens)

    def _forward(self, model: Any, ids: Any, mask: Any) -> tuple[Any, Any]:
        return get_encoder(model)(**self._build_inputs(ids, mask)).last_hidden_state, None

    def _save_model(self, directory: Path) -> None:
        self._model.config.use_cache = False  # nothing is generated, and the cache is large
        self._model.save_pretrained(directory)
        self._tokenizer.save_pretrained(directory)


class SentenceTransformerSpace(WindowedSpace):
    """A text that fits one window gets the vector of the library's `encode_document` or `encode_query`."""

    _restores_norm = True  # preserves the unit norm of a model that normalizes its output

    @classmethod
    def from_pretrained(cls, source: str, long_texts: str, revision: str | None = None) -> Self:
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(source, revision=revision, device="cpu", trust_remote_code=False)
        return cls(model.float(), long_texts)

    def embed_with_library(self, texts: list[str], task: str) -> Array:
        encode = self._model.encode_query if task == "query" else self._model.encode_document
        return encode(texts, batch_size=1, show_progress_bar=False)

    def get_backbones(self) -> list[tuple[Any, Any]]:
        modules = [find_input_module(self._model, task) for task in TASKS]
        return [(module.auto_model, module.tokenizer) for module in modules]

    def get_model_prompts(self) -> dict[str, str]:
        # The library defines both names for every model, so its task methods never use another prompt.
        return {task: prompt for task in TASKS if (prompt := self._model.prompts[task])}

    def set_prompts(self, prompts: Mapping[str, str] | None) -> None:
        self._model.prompts.update(prompts or {})
        super().set_prompts(prompts)

    def build_route(self, task: str, prompt: str) -> Route:
        module = find_input_module(self._model, task)
        preprocessor = Preprocessor(module, task, prompt)
        max_tokens = preprocessor.measure_max_tokens(default=_infer_max_tokens(module.config, module.tokenizer))
        window_size, truncate = self._get_window_options(max_tokens)
        tokenizer = module.tokenizer if preprocessor.calls_only_tokenizer() else None
        input_tokenizer = InputTokenizer(preprocessor.tokenize, tokenizer, prompt, module.tokenizer.truncation_side)
        splitter = WindowSplitter(
            input_tokenizer, infer_template(preprocessor.tokenize), window_size, truncate=truncate
        )
        sample = self._model.preprocess(["a"], prompt=prompt, task=task)
        features = {name: value for name, value in sample.items() if not torch.is_tensor(value)}
        has_token_types = "token_type_ids" in sample
        return Route(splitter, module.auto_model, module.tokenizer, max_tokens, prompt, features, task, has_token_types)

    def build_format_1_route(self) -> Route | None:
        model = self._model
        if not hasattr(model[0], "auto_model"):  # a Router
            return None
        prompt = model.prompts[model.default_prompt_name] if model.default_prompt_name else ""
        # Some models pool without their prompt, and require its length as an input.
        prompt_length = model.preprocess([""], prompt=prompt).get("prompt_length", 0) if prompt else 0
        max_tokens = _infer_max_tokens(model[0].config, model.tokenizer)
        route = self._build_prefix_route(model[0].auto_model, model.tokenizer, max_tokens, prompt)
        return replace(route, features={"prompt_length": prompt_length})

    def _forward(self, model: Any, ids: Any, mask: Any) -> tuple[Any, Any]:
        options = {"task": self.route.task} if self.route.task else {}
        features = model({**self._build_inputs(ids, mask), **self.route.features}, **options)
        return features["token_embeddings"], features["sentence_embedding"][:, : self._model.truncate_dim]

    def _save_model(self, directory: Path) -> None:
        self._model.save(str(directory), create_model_card=False)


def _infer_max_tokens(config: Any, tokenizer: Any) -> int:
    if not set(tokenizer.get_vocab()) - set(tokenizer.all_special_tokens):
        raise ValueError("it has no tokenizer files.")  # the library creates an empty tokenizer instead
    position_count = getattr(config, "max_position_embeddings", None) or _UNLIMITED_TOKENS
    if tokenizer.model_max_length <= min(position_count, _UNLIMITED_TOKENS - 1):
        return int(tokenizer.model_max_length)
    if not 0 < position_count < _UNLIMITED_TOKENS:
        return _DEFAULT_MAX_TOKENS
    # RoBERTa-style models number positions from 2, so their embedding table has 2**n + 2 rows.
    return int(position_count - 2 if (position_count - 2).bit_count() == 1 else position_count)
