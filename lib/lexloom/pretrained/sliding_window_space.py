"""Embeds texts of any length with a model that has a limited context length."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from lexloom.arrays import Array
from lexloom.errors import InputError, LexloomError
from lexloom.pretrained import reduced_precision
from lexloom.pretrained.batch_runner import BatchRunner, get_max_batch_tokens
from lexloom.pretrained.custom_code import reject_custom_code
from lexloom.pretrained.device_windows import Batch, DeviceWindows, defer_download
from lexloom.pretrained.input_tokenizer import InputTokenizer, get_special_tokens
from lexloom.pretrained.prefetching import iter_results_with_lag, prefetch
from lexloom.pretrained.prompts import TASKS
from lexloom.pretrained.sliding_windows import Windows, WindowSplitter
from lexloom.pretrained.text_groups import TextGroup, iter_text_groups
from lexloom.pretrained.torch_backend import fuse_activations, get_reduced_precision_dtype, select_matmul_backend
from lexloom.spaces import Encoding, Precision, SpaceDescription, Trace, check_layer, validate_texts
from lexloom.utils.progress import ProgressCallback, report_progress

MAX_WINDOW_TOKENS = 2048  # attention's cost grows with the square of this
# Windows are sorted by length within a group of texts. Point clouds need far more memory than vectors.
_MAX_CLOUD_GROUP_CHARACTERS = 200_000
_MAX_VECTOR_GROUP_CHARACTERS = 4_000_000
_PREFETCH_DEPTH = 2  # batches that are read ahead, and groups that are tokenized ahead


@dataclass(frozen=True)
class Route:
    """How the texts of one task, documents or queries, go through a model."""

    split: Callable[[Sequence[str]], Windows]
    backbone: Any  # the transformers model
    tokenizer: Any
    max_tokens: int
    prompt: str
    features: Mapping[str, Any] = field(default_factory=dict)  # constant inputs of a sentence-transformers model
    task: str | None = None
    has_token_types: bool = False


class WindowedSpace(ABC):
    """Every token gets one point in the cloud, and the same weight in the text's vector.

    `set_prompts` completes the initialization.
    """

    _restores_norm = False  # whether the mean of a long text's window vectors is scaled to their mean norm

    def __init__(self, model: Any, long_texts: str) -> None:
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        self._model = model.to(self._device).eval()
        fuse_activations(model)
        self._long_texts = long_texts

    @classmethod
    @abstractmethod
    def from_pretrained(cls, source: str, long_texts: str, revision: str | None = None) -> Self: ...

    @abstractmethod
    def embed_with_library(self, texts: list[str], task: str) -> Array:
        """Compute reference vectors with the model's library alone, one text at a time."""

    @abstractmethod
    def get_backbones(self) -> list[tuple[Any, Any]]:
        """Return each transformers model with its tokenizer."""

    @abstractmethod
    def build_route(self, task: str, prompt: str) -> Route: ...

    @abstractmethod
    def build_format_1_route(self) -> Route | None:
        """Return the route that format 1 uses for all texts, or None if that format cannot represent the model."""

    def get_model_prompts(self) -> dict[str, str]:
        """Return the non-empty prompts that the model stores, by task."""
        return {}

    def validate_architecture(self) -> None:
        for backbone, tokenizer in self.get_backbones():
            reject_custom_code(backbone.config, tokenizer)

    def set_prompts(self, prompts: Mapping[str, str] | None) -> None:
        """Set the prompt of each task. None selects format 1, which has no tasks."""
        self._prompts = None if prompts is None else {task: prompts.get(task, "") for task in TASKS}
        if self._prompts is not None:
            self.task_spaces = {task: self.with_route(self.build_route(task, self._prompts[task])) for task in TASKS}
            self._set_route(self.task_spaces["document"].route)
        elif route := self.build_format_1_route():
            self._set_route(route)
            self.task_spaces = {}
        else:
            raise ValueError("space.json has no prompts, but the model requires format 2.")

    def with_route(self, route: Route) -> Self:
        """Return a space that shares the weights, and whose `embed` uses `route`."""
        space = copy(self)
        space._set_route(route)
        return space

    def _set_route(self, route: Route) -> None:
        self.route = route
        hidden_size = getattr(route.backbone.config, "hidden_size", None)
        self._batch_runner = BatchRunner(self._device, get_max_batch_tokens(self._device, hidden_size))
        self._untested_dtype = get_reduced_precision_dtype(self._device)  # None after the probes have run
        self._reduced_model: Any = None

    def _get_window_options(self, max_tokens: int) -> tuple[int, bool]:
        """Return the window size in tokens, and whether long texts are truncated."""
        truncate = self._long_texts == "truncate"
        return max_tokens if truncate else min(max_tokens, MAX_WINDOW_TOKENS), truncate

    def _build_prefix_route(self, backbone: Any, tokenizer: Any, max_tokens: int, prompt: str = "") -> Route:
        """Build a route that puts `prompt` before the first window only, and truncates on the right."""
        window_size, truncate = self._get_window_options(max_tokens)
        template = get_special_tokens(tokenizer)

        def tokenize(texts: Sequence[str], max_length: int | None) -> list[list[int]]:
            options = {"return_attention_mask": False, "return_token_type_ids": False, "verbose": False}
            sequences = tokenizer([prompt + text for text in texts], **options)["input_ids"]
            if max_length is None:
                return sequences
            return [ids[: max_length - len(template.suffix)] + template.suffix for ids in sequences]

        input_tokenizer = InputTokenizer(tokenize, tokenizer, prompt, truncation_side="right")
        split = WindowSplitter(input_tokenizer, template, window_size, truncate=truncate)
        return Route(split, backbone, tokenizer, max_tokens, prompt)

    @abstractmethod
    def _forward(self, model: Any, ids: Any, mask: Any) -> tuple[Any, Any]:
        """Return the token vectors of a batch, and the model's pooled vectors or None."""

    @abstractmethod
    def _save_model(self, directory: Path) -> None: ...

    def save(self, directory: Path) -> None:
        self._save_model(directory / "model")
        metadata: dict[str, Any] = {"long_texts": self._long_texts}
        if self._prompts is not None:
            metadata |= {"prompts": self._prompts, "format": 2}
        (directory / "space.json").write_text(json.dumps(metadata))

    def describe(self) -> SpaceDescription:
        return {}

    def embed(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Return the document vector of each text, as float32 with shape (len(texts), dim).

        With `precision="auto"`, the model runs in reduced precision if the hardware supports it and probe texts give
        nearly the same vectors. Raise InputError for another `precision` than that or "float32", or unless `texts` is a
        sequence of strings. Raise LexloomError if one window does not fit in the GPU's memory.
        """
        _validate_precision(precision)
        texts = validate_texts(texts)
        row_by_text = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        groups = list(iter_text_groups(list(row_by_text), _MAX_VECTOR_GROUP_CHARACTERS))
        tokenized_groups = map(self._tokenize_group, groups)
        with (
            prefetch(tokenized_groups, _PREFETCH_DEPTH) if len(groups) > 1 else nullcontext(tokenized_groups) as stream
        ):
            [vectors] = self._embed_groups(stream, precision, reports_progress=True)
        return vectors if len(vectors) == len(texts) else vectors[[row_by_text[text] for text in texts]]

    def embed_batches(self, batches: Iterable[Sequence[str]], precision: Precision = "float32") -> Generator[Array]:
        """Yield the document vectors of each batch in order, as float32 with shape (len(batch), dim).

        Background threads iterate over `batches` and tokenize them, a few batches ahead of the model. An error that
        `batches` raises follows the vectors of the batches before it. Closing the generator stops the threads.
        Unlike `embed`, this neither deduplicates texts nor reports progress.
        """
        _validate_precision(precision)

        def iter_vectors() -> Generator[Array]:
            with prefetch(batches, _PREFETCH_DEPTH) as prefetched_batches:
                groups = (
                    group
                    for texts in prefetched_batches
                    for group in iter_text_groups(validate_texts(texts), _MAX_VECTOR_GROUP_CHARACTERS)
                )
                with prefetch(map(self._tokenize_group, groups), _PREFETCH_DEPTH) as stream:
                    yield from self._embed_groups(stream, precision, reports_progress=False)

        return iter_vectors()

    def embed_queries(self, texts: Sequence[str], precision: Precision = "float32") -> Array:
        """Like `embed`, but with the model's query prompt and query route."""
        return self.task_spaces.get("query", self).embed(texts, precision)

    def encode(self, texts: Sequence[str], layer: int | None = None) -> Iterator[Encoding]:
        """Yield each text's vector, its point cloud with shape (tokens, hidden size), and whether it was truncated.

        `layer` indexes the hidden states, where 0 is the embedding layer. If it is given, the vector is the mean of the
        cloud. Raise InputError if it is out of range.
        """
        for group in iter_text_groups(validate_texts(texts), _MAX_CLOUD_GROUP_CHARACTERS):
            if group.texts:
                yield from self._encode_group(group, layer)

    def trace(self, text: str) -> Trace:
        """Return the tokens of `text`, and their hidden states with shape (layers, tokens, hidden size)."""
        windows = self.route.split(validate_texts([text]))
        states_by_window: dict[int, Array] = {}

        def trace_batch(batch: Batch) -> None:
            with select_matmul_backend(self._device):
                layers = self._compute_hidden_states(batch.ids, batch.mask)
            max_width = max(layer.shape[-1] for layer in layers)  # zero padding preserves distances
            padded = [torch.nn.functional.pad(layer, (0, max_width - layer.shape[-1])) for layer in layers]
            states_by_window.update(_download_content(torch.stack(padded, dim=1), batch, windows))

        self._batch_runner.run(self._upload_windows(windows), trace_batch, report_progress)
        indices = range(len(states_by_window))
        ids = [token for index in indices for token in windows.get_content_ids(index).tolist()]
        tokens = [self.route.tokenizer.decode([token]).strip() for token in ids]
        return Trace(tokens, np.concatenate([states_by_window[index] for index in indices], axis=1))

    def _compute_hidden_states(self, ids: Any, mask: Any) -> Sequence[Any]:
        inputs = self._build_inputs(ids, mask)
        return get_encoder(self.route.backbone)(**inputs, output_hidden_states=True).hidden_states

    def _build_inputs(self, ids: Any, mask: Any) -> dict[str, Any]:
        token_types = {"token_type_ids": torch.zeros_like(ids)} if self.route.has_token_types else {}
        return {"input_ids": ids, "attention_mask": mask, **token_types}

    def _tokenize_group(self, group: TextGroup) -> tuple[TextGroup, Windows]:
        return group, self.route.split(group.texts or [""])  # an empty batch needs the model's dimension

    def _upload_windows(self, windows: Windows) -> DeviceWindows:
        return DeviceWindows(windows, self._device, self.route.tokenizer.pad_token_id or 0)

    def _encode_group(self, group: TextGroup, layer: int | None) -> Iterator[Encoding]:
        windows = self.route.split(group.texts)
        cloud_by_window: dict[int, Array] = {}

        def encode_batch(batch: Batch) -> Any:
            with select_matmul_backend(self._device):
                if layer is None:
                    token_vectors, pooled = self._forward(self._model, batch.ids, batch.mask)
                else:
                    hidden_states = self._compute_hidden_states(batch.ids, batch.mask)
                    check_layer(layer, len(hidden_states))
                    token_vectors, pooled = hidden_states[layer], None
            cloud_by_window.update(_download_content(token_vectors, batch, windows))
            return _pool_tokens(batch, token_vectors, pooled)

        vectors = self._start_text_vectors(windows, encode_batch, group.report_progress)()
        for text_index, window_range in enumerate(pairwise(windows.text_offsets.tolist())):
            cloud = np.concatenate([cloud_by_window[index] for index in range(*window_range)])
            vector = vectors[text_index] if layer is None else cloud.sum(axis=0) / max(1, len(cloud))
            yield Encoding(vector.astype(np.float32), cloud, bool(windows.is_truncated[text_index]))

    def _embed_groups(
        self, groups: Iterable[tuple[TextGroup, Windows]], precision: Precision, *, reports_progress: bool
    ) -> Iterator[Array]:
        """Yield the vectors of each batch that `groups` form."""

        def start_group(group: TextGroup, windows: Windows) -> Callable[[], tuple[TextGroup, Array]]:
            model = self._select_model(windows) if precision == "auto" else self._model
            wait_for_vectors = self._start_embedding(
                model, windows, group.report_progress if reports_progress else None
            )

            def finish_group() -> tuple[TextGroup, Array]:
                vectors = wait_for_vectors()
                if model is not self._model and len(overflows := np.flatnonzero(~np.isfinite(vectors).all(axis=1))):
                    vectors[overflows] = self._embed_windows(self._model, windows.select_texts(overflows))
                return group, vectors[: len(group.texts)]

            return finish_group

        group_vectors: list[Array] = []
        for group, vectors in iter_results_with_lag(start_group(*group) for group in groups):
            group_vectors.append(vectors)
            if group.is_last:
                yield np.concatenate(group_vectors) if len(group_vectors) > 1 else vectors
                group_vectors = []

    def _select_model(self, windows: Windows) -> Any:
        """Use reduced precision if the hardware supports it and it is accurate on a sample of the first windows."""
        if self._untested_dtype is not None and len(windows.lengths) >= reduced_precision.MIN_WINDOW_COUNT:
            dtype, self._untested_dtype = self._untested_dtype, None
            # A second copy may not fit in the GPU's memory, or an operation of the model may not support the dtype.
            with suppress(RuntimeError, LexloomError):
                self._reduced_model = reduced_precision.create_reduced_model(
                    self._model, dtype, windows, self._embed_windows
                )
        return self._model if self._reduced_model is None else self._reduced_model

    def _embed_windows(self, model: Any, windows: Windows) -> Array:
        return self._start_embedding(model, windows)()

    def _start_embedding(
        self, model: Any, windows: Windows, on_progress: ProgressCallback | None = None
    ) -> Callable[[], Array]:
        """Queue the work for `windows` on the device. Return a function that waits for the vector of each text."""
        with suppress(torch.OutOfMemoryError):
            return self._start_text_vectors(windows, partial(self._embed_batch, model), on_progress)
        # The runner splits a batch that does not fit. Here the ids or the vectors of the whole group do not fit.
        if windows.text_count == 1:
            raise LexloomError(f"The GPU has too little memory for one text of {len(windows.block.tokens)} tokens.")
        halves = np.array_split(np.arange(windows.text_count), 2)
        vectors = np.concatenate([self._embed_windows(model, windows.select_texts(half)) for half in halves])
        return lambda: vectors

    def _embed_batch(self, model: Any, batch: Batch) -> Any:
        with select_matmul_backend(self._device, full_precision=model is self._model):
            token_vectors, pooled = self._forward(model, batch.ids, batch.mask)
        return _pool_tokens(batch, token_vectors, pooled)

    def _start_text_vectors(
        self, windows: Windows, embed_batch: Callable[[Batch], Any], on_progress: ProgressCallback | None
    ) -> Callable[[], Array]:
        device_windows = self._upload_windows(windows)
        row_vectors = torch.cat(self._batch_runner.run(device_windows, embed_batch, on_progress))
        return defer_download(device_windows.combine_vectors(row_vectors, restore_norm=self._restores_norm))


def get_encoder(model: Any) -> Any:
    return model.get_encoder() if model.config.is_encoder_decoder else model


def _validate_precision(precision: str) -> None:
    if precision not in ("float32", "auto"):
        raise InputError(f"precision must be 'float32' or 'auto', got {precision!r}.")


def _pool_tokens(batch: Batch, token_vectors: Any, pooled: Any) -> Any:
    """Return the model's `pooled` vectors, or if that is None, the mean over each window's content and prompt."""
    return batch.average_tokens(token_vectors) if pooled is None else pooled.float()


def _download_content(states: Any, batch: Batch, windows: Windows) -> dict[int, Array]:
    """Return the content tokens of `states`, whose shape is (windows, ..., tokens, width), by window index."""
    return {
        index: window_states[..., slice(*windows.content_spans[index]), :]
        for index, window_states in zip(batch.window_indices.tolist(), states.cpu().numpy(), strict=True)
    }
