"""An attention mask that transformers can test for padding without waiting for the device."""

from typing import Any

import torch


class MirroredMask(torch.Tensor):  # type: ignore[misc]
    """A mask on the device with a copy on the host, from which `all()` and `sum()` are computed.

    In every forward pass, transformers branches on one of those two, to omit a mask that has no padding. A conversion
    to bool, a slice and a view keep the host copy. Any other operation returns a plain tensor.
    """

    device_mask: Any
    host_mask: Any

    @staticmethod
    def from_masks(device_mask: Any, host_mask: Any) -> MirroredMask:
        mask = device_mask.as_subclass(MirroredMask)
        mask.device_mask, mask.host_mask = device_mask, host_mask
        return mask

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        mask = args[0] if args and isinstance(args[0], cls) else None
        if mask is not None and function in (torch.Tensor.all, torch.Tensor.sum) and len(args) == 1 and not kwargs:
            return function(mask.host_mask)
        result = function(*_unwrap(args), **{name: _unwrap(value) for name, value in (kwargs or {}).items()})
        if mask is not None and function is torch.Tensor.to and result.dtype == torch.bool:
            return cls.from_masks(result, mask.host_mask)
        if mask is not None and _selects_view(function, args[1:]):
            return cls.from_masks(result, function(mask.host_mask, *args[1:]))
        return result


def _selects_view(function: Any, arguments: tuple[Any, ...]) -> bool:
    if function is torch.Tensor.__getitem__:
        return isinstance(arguments[0], tuple) and all(isinstance(index, slice) for index in arguments[0])
    return function is torch.Tensor.view and bool(arguments) and all(isinstance(size, int) for size in arguments)


def _unwrap(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unwrap, value))
    return value.device_mask if isinstance(value, MirroredMask) else value
