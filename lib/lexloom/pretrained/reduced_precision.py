"""Creates a copy of a model in reduced precision, and accepts it only if probe windows keep their vectors."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from lexloom.arrays import Array, normalize_rows
from lexloom.pretrained.sliding_windows import Windows

_PROBE_WINDOW_COUNT = 32
MIN_WINDOW_COUNT = 2 * _PROBE_WINDOW_COUNT  # fewer do not repay the probes
_MIN_PROBE_COSINE = 0.9995  # with the float32 vector; it includes a margin for the texts that are not probed


def create_reduced_model(model: Any, dtype: Any, windows: Windows, embed: Callable[[Any, Windows], Array]) -> Any:
    """Return a copy of `model` in `dtype`, or None unless every probe reaches `_MIN_PROBE_COSINE`."""
    order = np.argsort(windows.lengths, kind="stable")
    sample = order[np.linspace(0, len(order) - 1, _PROBE_WINDOW_COUNT * 5 // 4).astype(int)]
    calibration_indices, probes = sample[2::5], windows.select_windows(np.delete(sample, np.s_[2::5]))
    if dtype != torch.int8:
        reduced_model = deepcopy(model).to(dtype)
    else:
        from lexloom.pretrained.int8_linear import create_quantized_copy

        def calibrate(model_copy: Any) -> None:
            for index in calibration_indices:
                embed(model_copy, windows.select_windows(np.array([index])))

        reduced_model = create_quantized_copy(model, calibrate)
        if reduced_model is None:
            return None
    expected, actual = normalize_rows(embed(model, probes)), normalize_rows(embed(reduced_model, probes))
    cosines = (expected * actual).sum(axis=1)[expected.any(axis=1)]
    return reduced_model if (cosines >= _MIN_PROBE_COSINE).all() else None
