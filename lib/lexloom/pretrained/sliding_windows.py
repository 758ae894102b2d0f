"""Splits texts of any length into windows that fit a model's context length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.pretrained.input_tokenizer import InputTokenizer
from lexloom.pretrained.token_sequences import Template, concatenate_ranges
from lexloom.text.blocks import TokenBlock

_TEMPLATE_SAMPLES = "a", "the", "7", "de", "的"  # texts whose first and last tokens differ


@dataclass(frozen=True)
class Windows:
    """The windows of some texts. Text i has the windows from `text_offsets[i]` to `text_offsets[i + 1]`."""

    block: TokenBlock  # the ids of each window, with the model's special tokens
    content_spans: Array  # (windows, 2): the positions that represent the text; the rest are overlap or template
    prompt_spans: Array  # (windows, 2): the positions of the prompt, where mean pooling includes them
    text_offsets: Array
    is_truncated: Array  # for each text

    @property
    def lengths(self) -> Array:
        return np.diff(self.block.offsets)

    @property
    def text_count(self) -> int:
        return len(self.is_truncated)

    def get_content_ids(self, window_index: int) -> Array:
        start, stop = self.block.offsets[window_index] + self.content_spans[window_index]
        return self.block.tokens[start:stop]

    def select_texts(self, text_indices: Array) -> Windows:
        selection = TokenBlock(np.arange(len(self.content_spans)), self.text_offsets).select_documents(text_indices)
        return self._select(selection.tokens, selection.offsets, self.is_truncated[text_indices])

    def select_windows(self, window_indices: Array) -> Windows:
        """Return the specified windows, each as a separate text."""
        return self._select(window_indices, np.arange(len(window_indices) + 1), np.zeros(len(window_indices), bool))

    def _select(self, indices: Array, text_offsets: Array, is_truncated: Array) -> Windows:
        block = self.block.select_documents(indices)
        return Windows(block, self.content_spans[indices], self.prompt_spans[indices], text_offsets, is_truncated)


def plan_windows(token_counts: Array, capacities: Array) -> tuple[Array, Array, Array]:
    """Cover each text's tokens with windows of its capacity. Return the text offsets, visible spans and content spans.

    The content spans partition a text's tokens. Windows overlap by at least an eighth, and each boundary is in the
    middle of an overlap, so a token at a boundary has context on both sides.
    """
    strides = capacities - capacities // 8
    last_starts = np.maximum(0, token_counts - capacities)
    window_counts = -(-last_starts // strides) + 1
    text_offsets = compute_offsets(window_counts)
    text_indices = np.arange(len(token_counts)).repeat(window_counts)
    indices_in_text = np.arange(len(text_indices)) - text_offsets[text_indices]
    starts = np.minimum(indices_in_text * strides[text_indices], last_starts[text_indices])
    stops = starts + np.minimum(token_counts, capacities)[text_indices]
    content_spans = np.empty((len(starts), 2), np.int64)
    content_spans[1:, 0] = content_spans[:-1, 1] = (stops[:-1] + starts[1:]) // 2
    content_spans[text_offsets[:-1], 0] = 0
    content_spans[text_offsets[1:] - 1, 1] = token_counts
    return text_offsets, np.column_stack((starts, stops)), content_spans


def infer_template(tokenize: Callable[[Sequence[str], int | None], list[list[int]]]) -> Template:
    """Return the tokens that `tokenize` puts around any text: prompt, chat template and special tokens."""
    samples = tokenize(_TEMPLATE_SAMPLES, None)
    prefix_length = _count_common_prefix(*(ids[:-1] for ids in samples))
    suffix_length = _count_common_prefix(*(ids[:prefix_length:-1] for ids in samples))
    return Template(samples[0][:prefix_length], samples[0][len(samples[0]) - suffix_length :])


class WindowSplitter:
    """Splits texts so that every window has the tokens of `template`.

    `prompt_start` is the index of the prompt's first token, if windows should record the prompt's positions.
    """

    def __init__(
        self,
        tokenizer: InputTokenizer,
        template: Template,
        window_size: int,
        *,
        truncate: bool,
        prompt_start: int | None = None,
    ) -> None:
        self._tokenizer, self._template, self._window_size = tokenizer, template, window_size
        self._max_length = window_size if truncate else None
        self._prompt_start = prompt_start
        self._capacity = window_size - template.token_count
        if self._capacity < 1:
            raise ValueError(
                f"the prompt and special tokens take {template.token_count} tokens, "
                f"which leaves none for the text in a window of {window_size}."
            )

    def __call__(self, texts: Sequence[str]) -> Windows:
        block, is_truncated = self._tokenizer.tokenize(texts, self._max_length)
        prefix, suffix = self._template.prefix, self._template.suffix
        source = np.concatenate((block.tokens, np.array([*prefix, *suffix, 0], np.uint32)))
        starts, stops, lengths = block.offsets[:-1], block.offsets[1:], np.diff(block.offsets)
        # A token at the template's boundary can merge with the text, and then counts as text.
        body_starts = starts + _count_matches(source, starts, lengths, prefix, 1)
        body_stops = stops - _count_matches(source, stops - 1, stops - body_starts, suffix[::-1], -1)
        capacities = np.where(lengths > self._window_size, self._capacity, self._window_size)
        text_offsets, visible_spans, content_spans = plan_windows(body_stops - body_starts, capacities)

        # A window has three ranges of `source`. The first window has its text's prefix, and the last its suffix.
        range_starts = np.tile([len(block.tokens), 0, len(block.tokens) + len(prefix)], (len(visible_spans), 1))
        range_lengths = np.tile([len(prefix), 0, len(suffix)], (len(visible_spans), 1))
        first_windows, last_windows = text_offsets[:-1], text_offsets[1:] - 1
        range_starts[first_windows, 0], range_lengths[first_windows, 0] = starts, body_starts - starts
        range_starts[:, 1] = body_starts.repeat(np.diff(text_offsets)) + visible_spans[:, 0]
        range_lengths[:, 1] = visible_spans[:, 1] - visible_spans[:, 0]
        range_starts[last_windows, 2], range_lengths[last_windows, 2] = body_stops, stops - body_stops
        empty_windows = first_windows[lengths == 0]  # a model cannot run on no tokens, so these get the id 0
        range_starts[empty_windows, 2], range_lengths[empty_windows, 2] = len(source) - 1, 1

        prefix_lengths = range_lengths[:, :1]
        prompt_spans = prefix_lengths.repeat(2, axis=1)
        if self._prompt_start is not None:
            prompt_spans[:, 0] = self._prompt_start
        content_spans += prefix_lengths - visible_spans[:, :1]
        window_block = concatenate_ranges(source, range_starts, range_lengths)
        return Windows(window_block, content_spans, prompt_spans, text_offsets, is_truncated)


def _count_matches(tokens: Array, starts: Array, max_counts: Array, expected_ids: list[int], step: int) -> Array:
    """Return how many leading `expected_ids` occur in `tokens` from each of `starts`, in the direction of `step`."""
    distances = np.arange(len(expected_ids))
    actual_ids = tokens.take(starts[:, None] + step * distances, mode="clip")
    is_match = (actual_ids == expected_ids) & (distances < max_counts[:, None])
    return np.logical_and.accumulate(is_match, axis=1).sum(axis=1)


def _count_common_prefix(*sequences: list[int]) -> int:
    return len(list(takewhile(lambda ids: len(set(ids)) == 1, zip(*sequences, strict=False))))
