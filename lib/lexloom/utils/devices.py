"""Lets one piece of array code run on numpy arrays, and on torch tensors on a GPU."""

import sys
from typing import Any

import numpy as np

from lexloom.arrays import Array


def get_namespace(array: Any) -> Any:
    """Return numpy or torch, whichever `array` belongs to."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def convert_like(values: Any, like: Any) -> Any:
    """Return `values` with the dtype, the library and the device of `like`."""
    return get_namespace(like).asarray(values, dtype=like.dtype, device=like.device)


def convert_to_numpy(array: Any) -> Array:
    """Return `array` in host memory. It is copied only if it is on a GPU."""
    return array if get_namespace(array) is np else array.numpy(force=True)


def copy_to_device(array: Array, device: str | None) -> Any:
    """Return a tensor on the torch `device`, or `array` itself if that is None."""
    if device is None:
        return array
    import torch

    return torch.tensor(array, device=device)


def copy_into(target: Any, source: Array) -> None:
    """Overwrite an array or a tensor with `source`."""
    target[...] = source if get_namespace(target) is np else copy_to_device(source, target.device)
