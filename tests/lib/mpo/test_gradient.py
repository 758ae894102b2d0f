"""The numba and torch kernels. The torch kernel runs on the CPU here, and on a GPU in benchmarks/gpu.py."""

from functools import reduce

import numpy as np
import pytest
import torch

from lexloom.mpo import gradient, gradient_cpu, gradient_gpu
from lexloom.mpo.gradient import split_by_workspace
from lexloom.mpo.tables import FactorTables
from lexloom.mpo.token_objective import create_kernel
from lexloom.text.blocks import TokenBlock
from tests.lib.mpo.helpers import assert_arrays_close, differentiate_with_autograd, list_factors, sample_matrices

parametrize_devices = pytest.mark.parametrize("device", [None, "cpu"], ids=["numba", "torch"])
parametrize_dtypes = pytest.mark.parametrize("dtype", [np.complex64, np.float32])
parametrize_shapes = pytest.mark.parametrize(
    ("dim", "ranks"), [(5, None), (19, None), (20, 3), (70, (17, 8, 2, 1))], ids=str
)


def sample_chunks(word_count, offsets):
    return TokenBlock(
        np.random.default_rng(0).integers(word_count, size=offsets[-1], dtype=np.uint16), np.array(offsets)
    )


def run_kernel(device, matrices, chunks, smoothing=0.0):
    weights = FactorTables.from_matrices(matrices).copy_to_device(device)
    kernel, total = create_kernel(weights, smoothing), weights.create_zeros()
    log_sum = sum(kernel.evaluate(kernel.build_index(part), total) for part in split_by_workspace(chunks, weights))
    return log_sum, total.convert_to_numpy().matrices


@parametrize_devices
@parametrize_dtypes
@parametrize_shapes
def test_kernel_matches_autograd(device, dim, ranks, dtype):
    matrices, chunks = sample_matrices(12, dim, ranks, dtype), sample_chunks(12, [0, 9, 10, 45, 60])

    def sum_log_products(stack):
        boundary = torch.full([dim], dim**-0.5, dtype=stack.dtype)
        return sum(
            (reduce(torch.matmul, stack[chunk.tolist()], boundary) @ boundary).abs().log()
            for chunk in np.split(chunks.tokens, chunks.offsets[1:-1])
        )

    expected_value, expected_gradient = differentiate_with_autograd(sum_log_products, matrices)
    log_sum, actual_gradient = run_kernel(device, matrices, chunks)
    assert log_sum == pytest.approx(expected_value, abs=1e-2)
    assert_arrays_close(list_factors(actual_gradient), expected_gradient)


@parametrize_devices
@parametrize_shapes
def test_smoothed_gradient_has_word_count_as_radial_component(device, dim, ranks):
    matrices, chunks = sample_matrices(12, dim, ranks, np.complex64), sample_chunks(12, [0, 200, 300])
    _, actual = run_kernel(device, matrices, chunks, smoothing=0.1)
    for factor, factor_gradient in zip(matrices.factors, actual.factors, strict=True):
        np.testing.assert_allclose((factor.conj() * factor_gradient).sum((1, 2)), np.bincount(chunks.tokens), atol=1e-2)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
@parametrize_dtypes
@parametrize_shapes
def test_smoothed_kernels_agree_where_product_exceeds_float_range(scale, dim, ranks, dtype):
    matrices = sample_matrices(40, dim, ranks, dtype).scale_by(np.full(40, scale))
    chunks = sample_chunks(39, [0, 233, 466, 700, 701])
    numba_log_sum, numba_gradient = run_kernel(None, matrices, chunks, smoothing=0.1)
    torch_log_sum, torch_gradient = run_kernel("cpu", matrices, chunks, smoothing=0.1)
    assert abs(numba_log_sum) > 2000
    assert numba_log_sum == pytest.approx(torch_log_sum, rel=1e-4)
    assert_arrays_close(list_factors(numba_gradient), list_factors(torch_gradient))


@parametrize_devices
@pytest.mark.parametrize("ranks", [None, (4, 2)], ids=str)
def test_result_does_not_depend_on_memory_limits(device, ranks, monkeypatch):
    matrices, chunks = sample_matrices(12, 6, ranks, np.complex64), sample_chunks(12, range(0, 401, 20))
    expected_log_sum, expected_gradient = run_kernel(device, matrices, chunks, smoothing=0.1)
    monkeypatch.setattr(gradient, "MAX_WORKSPACE_ELEMENTS", 3000)
    monkeypatch.setattr(gradient_gpu, "_MAX_GATHER_ELEMENTS", 200)
    monkeypatch.setattr(gradient_cpu, "_MIN_TASK_ITEMS", 7)
    assert len(split_by_workspace(chunks, FactorTables.from_matrices(matrices))) > 1
    log_sum, actual_gradient = run_kernel(device, matrices, chunks, smoothing=0.1)
    assert log_sum == pytest.approx(expected_log_sum, rel=1e-5)
    assert_arrays_close(list_factors(actual_gradient), list_factors(expected_gradient))
