"""Hardware-specific optimizations for torch models."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from lexloom.pretrained import torch_adapter

_THREAD_COUNT_LOCK = threading.Lock()  # torch's thread count is global to the process


class OneDnnLinearMode(TorchFunctionMode):  # type: ignore[misc]
    """Dispatches linear layers to oneDNN.

    By default torch uses MKL, which selects the widest SIMD instructions only on Intel CPUs, and so runs at less than
    half the speed on AMD CPUs.
    """

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not kwargs and function is functional.linear:
            return _compute_linear(*args)
        if not kwargs and function is torch.addmm and args[0].dim() == 1:  # GPT-2's form of a linear layer
            return _compute_linear(args[1], args[2].T, args[0])
        return function(*args, **(kwargs or {}))


def _compute_linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
    if inputs.dtype != torch.float32 or not inputs.numel() or weight.dim() != 2:
        return functional.linear(inputs, weight, bias)
    return torch_adapter.compute_onednn_linear(inputs, weight, bias)


def select_matmul_backend(device: str, *, full_precision: bool = True) -> AbstractContextManager[Any]:
    """Return the context manager in which to run a model on `device`."""
    has_mkl_and_onednn = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return OneDnnLinearMode() if device == "cpu" and has_mkl_and_onednn and full_precision else nullcontext()


def get_reduced_precision_dtype(device: str) -> Any:
    """Return the reduced-precision dtype that `device` supports natively, or None. Emulation is slower than float32."""
    if device == "cuda":
        return torch.float16 if torch.cuda.get_device_capability() >= (7, 0) else None
    if torch_adapter.has_avx512_bf16():
        return torch.bfloat16
    return torch.int8 if torch_adapter.has_avx512_vnni() else None


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Limit torch to one intra-op thread, for threads that start inside this context and each run a model."""
    with _THREAD_COUNT_LOCK:
        previous_thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(previous_thread_count)


def fuse_activations(model: Any) -> None:
    """Replace GPT-2's GELU, which takes seven passes over memory, with torch's fused kernel for the same formula."""
    for module in model.modules():
        if type(module).__name__ == "NewGELUActivation":
            module.forward = torch.nn.GELU(approximate="tanh").forward
