"""All use of torch's private API. `tests/lib/pretrained/test_torch_adapter.py` checks each call's contract."""

from typing import Any

import torch


def compute_onednn_linear(inputs: Any, weight: Any, bias: Any = None) -> Any:
    """Compute `functional.linear` with oneDNN, for non-empty float32 CPU tensors and a 2-D `weight`."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def multiply_int8_matrices(left: Any, right: Any) -> Any:
    """Return the product of two int8 matrices as a contiguous int32 matrix."""
    return torch._int_mm(left, right)


def has_avx512_bf16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def has_avx512_vnni() -> bool:
    return torch.cpu._is_vnni_supported()
