"""The contracts of torch's private calls. A failure here means that a torch release has changed one."""

import pytest
import torch

from lexloom.pretrained import torch_adapter


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch was built without oneDNN")
@pytest.mark.parametrize("has_bias", [True, False])
@pytest.mark.parametrize("is_transposed", [True, False])  # GPT-2 stores its weights transposed
def test_onednn_linear_equals_functional_linear(has_bias, is_transposed):
    generator = torch.Generator().manual_seed(0)
    inputs = torch.randn(2, 3, 8, generator=generator)
    weight = torch.randn(8, 5, generator=generator).T
    weight = weight if is_transposed else weight.contiguous()
    bias = torch.randn(5, generator=generator) if has_bias else None
    expected = torch.nn.functional.linear(inputs, weight, bias)
    torch.testing.assert_close(torch_adapter.compute_onednn_linear(inputs, weight, bias), expected)


def test_int8_product_is_exact_contiguous_int32():
    generator = torch.Generator().manual_seed(0)
    left = torch.randint(-127, 128, (3, 8), dtype=torch.int8, generator=generator)
    right = torch.randint(-127, 128, (8, 5), dtype=torch.int8, generator=generator)
    product = torch_adapter.multiply_int8_matrices(left, right)
    torch.testing.assert_close(product, left.int() @ right.int())
    assert product.is_contiguous()


@pytest.mark.parametrize("has_feature", [torch_adapter.has_avx512_bf16, torch_adapter.has_avx512_vnni])
def test_cpu_feature_check_returns_bool(has_feature):
    assert isinstance(has_feature(), bool)
