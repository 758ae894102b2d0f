"""Runs a model's linear layers in 8-bit integers, which AVX-512 VNNI multiplies four times as fast as float32.

Naive quantization gives MiniLM's vectors a cosine of 0.98 with the float32 ones, because of outlier channels.
Three transformations that are exact in real arithmetic raise that to 0.9995 or more:

- each window's mean is subtracted from its tokens, and multiplied in float32;
- each channel's scale is divided equally between the inputs and the weights;
- both are rotated by a Hadamard matrix, which distributes the remaining outliers over many channels.
"""

import threading
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from numba import float32, int32, njit

from lexloom.arrays import Array
from lexloom.numerics.numba_adapter import njit_without_refcounts
from lexloom.pretrained.torch_adapter import multiply_int8_matrices

_HADAMARD_GAIN = 8  # the factor by which three Hadamard stages scale a row's norm

_quantization_cache = threading.local()  # the thread's most recent input, with its quantizer and result
_row_kernel = njit_without_refcounts(nogil=True, fastmath=True)


def create_quantized_copy(model: Any, calibrate: Callable[[Any], object]) -> Any:
    """Return a copy of `model` with int8 linear layers, or None if it has no layer that can be quantized.

    `calibrate` runs a model on typical texts, on one thread, so that hooks can measure the scale of each channel.
    """
    quantized_model = deepcopy(model, {id(weight): weight for weight in model.parameters()})
    variances: dict[Any, list[Any]] = {}
    # Layers with the same input, such as the query and key projections, form a group. Its key is its first layer.
    group_by_layer: dict[Any, Any] = {}
    current_input = current_group = None

    def record_input(layer: Any, inputs: tuple[Any, ...]) -> None:
        nonlocal current_input, current_group
        if inputs[0].dim() == 3 and layer.in_features % 4 == 0:
            if inputs[0] is not current_input:
                current_input, current_group = inputs[0], layer
                variances.setdefault(layer, []).append(inputs[0].var(dim=(0, 1), correction=0))
            group_by_layer.setdefault(layer, current_group)

    linear_layers = [layer for layer in quantized_model.modules() if type(layer) is torch.nn.Linear]
    hooks = [layer.register_forward_pre_hook(record_input) for layer in linear_layers]
    calibrate(quantized_model)
    for hook in hooks:
        hook.remove()
    for group in set(group_by_layer.values()):
        layers = [layer for layer in group_by_layer if group_by_layer[layer] is group]
        weight_norms = torch.cat([layer.weight.detach() for layer in layers]).norm(dim=0)
        quantizer = _InputQuantizer(weight_norms, torch.stack(variances[group]).mean(dim=0).sqrt())
        for layer in layers:
            layer.forward = _Int8Linear(layer.weight.detach(), layer.bias, quantizer)
    return quantized_model if group_by_layer else None


class _InputQuantizer:
    """Quantizes an input once for all layers of a group."""

    def __init__(self, weight_norms: Any, input_deviations: Any) -> None:
        weight_norms = weight_norms.clamp(min=1e-3 * weight_norms.mean() + 1e-30)
        input_deviations = input_deviations.clamp(min=1e-3 * input_deviations.mean() + 1e-30)
        self.channel_factors = torch.div(weight_norms, input_deviations).sqrt().numpy()

    def __call__(self, inputs: Any) -> tuple[Array, Array, Array]:
        cache = _quantization_cache
        if getattr(cache, "quantizer", None) is not self or cache.inputs is not inputs:
            cache.quantizer, cache.inputs = self, inputs
            cache.result = _quantize_rows(inputs.contiguous().numpy(), self.channel_factors, True)
        return cache.result


class _Int8Linear:
    def __init__(self, weight: Any, bias: Any, quantizer: _InputQuantizer) -> None:
        self._weight, self._bias, self._quantizer = weight, bias, quantizer
        quantized, scales, _ = _quantize_rows(weight.contiguous().numpy()[None], 1 / quantizer.channel_factors, False)
        self._quantized_weight = torch.from_numpy(quantized).T.contiguous()
        self._weight_scales = scales / _HADAMARD_GAIN**2

    def __call__(self, inputs: Any) -> Any:
        """Use int8 if `inputs` has shape (windows, tokens, channels), and float32 otherwise."""
        if inputs.dim() != 3:
            return torch.nn.functional.linear(inputs, self._weight, self._bias)
        quantized, scales, means = self._quantizer(inputs)
        products = multiply_int8_matrices(torch.from_numpy(quantized), self._quantized_weight)
        outputs = products.view(torch.float32).view(*inputs.shape[:2], -1)
        mean_outputs = torch.nn.functional.linear(torch.from_numpy(means), self._weight, self._bias)
        _dequantize_products(outputs.numpy(), scales, self._weight_scales, mean_outputs.numpy())
        return outputs


@njit(cache=True, nogil=True, fastmath=True)
def _quantize_rows(windows: Array, channel_factors: Array, subtract_mean: bool) -> tuple[Array, Array, Array]:
    """Center, scale and rotate each row. Return the int8 rows, the scale of each, and the mean of each window."""
    window_count, length, width = windows.shape
    quantized = np.empty((window_count * length, width), np.int8)
    scales = np.empty(window_count * length, np.float32)
    means = np.zeros((window_count, width), np.float32)
    row, scratch = np.empty(width, np.float32), np.empty(width, np.float32)
    for window in range(window_count):
        for token in range(length if subtract_mean else 0):
            _add_scaled_row(windows[window, token], float32(1 / length), means[window])
        for token in range(length):
            _center_and_scale_row(windows[window, token], means[window], channel_factors, row)
            _apply_hadamard_stage(row, scratch)
            _apply_hadamard_stage(scratch, row)
            _apply_hadamard_stage(row, scratch)
            scales[window * length + token] = _quantize_row(scratch, quantized[window * length + token])
    return quantized, scales, means


@_row_kernel
def _add_scaled_row(row: Array, weight: float, total: Array) -> None:
    for index in range(len(row)):
        total[index] += row[index] * weight


@_row_kernel
def _center_and_scale_row(row: Array, mean: Array, factors: Array, output: Array) -> None:
    for index in range(len(row)):
        output[index] = (row[index] - mean[index]) * factors[index]


@_row_kernel
def _apply_hadamard_stage(row: Array, output: Array) -> None:
    """Apply a 4×4 Hadamard matrix to each group of four channels, which doubles the row's norm."""
    quarter = len(row) // 4
    first, second, third, fourth = row[:quarter], row[quarter:], row[2 * quarter :], row[3 * quarter :]
    for index in range(quarter):
        a, b = first[index] + second[index], first[index] - second[index]
        c, d = third[index] + fourth[index], third[index] - fourth[index]
        start = 4 * index
        output[start], output[start + 1], output[start + 2], output[start + 3] = a + c, b + d, a - c, b - d


@_row_kernel
def _quantize_row(row: Array, output: Array) -> float:
    """Write `row` to `output` as integers from -127 to 127, and return their scale."""
    max_bits = int32(0)  # non-negative floats have the order of their bit patterns, and an integer maximum vectorizes
    for index in range(len(row)):
        max_bits = max(max_bits, int32(np.float32(row[index]).view(np.int32) & int32(0x7FFFFFFF)))
    scale = np.int32(max_bits).view(np.float32) / float32(127)
    inverse_scale = float32(1) / max(scale, float32(1e-30))
    for index in range(len(row)):
        output[index] = int32(np.rint(row[index] * inverse_scale))
    return scale


@njit(cache=True, nogil=True, fastmath=True)
def _dequantize_products(products: Array, row_scales: Array, column_scales: Array, mean_outputs: Array) -> None:
    """Overwrite `products`, a float32 view of the int32 products, with the layer's outputs."""
    window_count, length, width = products.shape
    for index in range(window_count * length):
        row = products[index // length, index % length]
        mean_output, row_scale = mean_outputs[index // length], row_scales[index]
        for column in range(width):
            product = np.float32(row[column]).view(np.int32)
            row[column] = float32(product) * row_scale * column_scales[column] + mean_output[column]
