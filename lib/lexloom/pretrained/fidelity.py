"""Compares a pretrained space with the model's library on probe texts."""

from itertools import cycle, islice

import numpy as np

from lexloom.arrays import Array
from lexloom.pretrained.sliding_window_space import MAX_WINDOW_TOKENS, Route, WindowedSpace

_MAX_RELATIVE_ERROR = 1e-3  # float32 rounding gives about 1e-6
_SENTENCE = "The government said on Friday that two new fires were burning near the city, and police closed a road."
_SHORT_PROBES = (
    "",
    "a",
    "Is it a text model?",
    "  Leading space, UPPER CASE\tand a line break.\n\n",
    "Größe, café, Привет, 你好世界, مرحبا 🙂",
    "f(x) = 3.50 * x_1; [SEP] </s> <|endoftext|>",
    # Similar lengths share a batch, which exercises padding.
    *(_SENTENCE + " and" * count for count in range(3)),
)

type Reference = dict[str, tuple[list[str], Array]]  # by task: texts and their expected vectors


def compute_reference(space: WindowedSpace) -> Reference:
    reference = {}
    for task, task_space in space.task_spaces.items():
        texts = _select_single_window_probes(task_space.route)
        reference[task] = texts, space.embed_with_library(texts, task)
    return reference


def validate_vectors(space: WindowedSpace, reference: Reference) -> None:
    """Raise ValueError unless `embed` and `embed_queries` reproduce `reference`."""
    for task, (texts, expected) in reference.items():
        actual = space.embed_queries(texts) if task == "query" else space.embed(texts)
        errors = _compute_relative_errors(actual, expected)
        if not errors.max() <= _MAX_RELATIVE_ERROR:
            raise ValueError(
                f"its {task} vector for the probe {texts[errors.argmax()][:40]!r} differs from the library's "
                f"(relative error {errors.max():.2g}, limit {_MAX_RELATIVE_ERROR}). This kind of model is unsupported."
            )


def select_lowest_format(space: WindowedSpace) -> None:
    """Switch `space` to format 1 if that gives the same vectors, so that older releases can read it."""
    route = space.build_format_1_route()
    if route and all(_is_equivalent(space.with_route(route), task_space) for task_space in space.task_spaces.values()):
        space.set_prompts(None)


def _is_equivalent(candidate: WindowedSpace, reference: WindowedSpace) -> bool:
    probes = _build_probes(reference.route)
    has_same_windows = _list_window_ids(candidate.route, probes) == _list_window_ids(reference.route, probes)
    if candidate.route.prompt != reference.route.prompt or not has_same_windows:
        return False
    try:
        vectors = candidate.embed(_SHORT_PROBES)
    except ValueError:  # a Router without a default route
        return False
    return bool(_compute_relative_errors(vectors, reference.embed(_SHORT_PROBES)).max() <= _MAX_RELATIVE_ERROR)


def _list_window_ids(route: Route, texts: list[str]) -> list[list[int]]:
    """Return the ids of all windows, and the offsets that divide them into windows and texts."""
    windows = route.split(texts)
    return [array.tolist() for array in (windows.block.tokens, windows.block.offsets, windows.text_offsets)]


def _build_probes(route: Route) -> list[str]:
    """Return the short probes, a medium one, and one that exceeds the model's limit."""
    word_counts = min(route.max_tokens, 128) // 2, route.max_tokens + 50
    return [*_SHORT_PROBES, *(" ".join(islice(cycle(_SENTENCE.split()), count)) for count in word_counts)]


def _select_single_window_probes(route: Route) -> list[str]:
    probes = _build_probes(route)
    windows = route.split(probes)
    window_counts, first_lengths = np.diff(windows.text_offsets), windows.lengths[windows.text_offsets[:-1]]
    return [
        text
        for text, window_count, length in zip(probes, window_counts, first_lengths, strict=True)
        if window_count == 1
        and length <= MAX_WINDOW_TOKENS
        and (text or length > 1)  # the library cannot run on no tokens
    ]


def _compute_relative_errors(actual: Array, expected: Array) -> Array:
    return np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1).clip(min=1e-6)
