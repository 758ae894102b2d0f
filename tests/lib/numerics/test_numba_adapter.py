"""Contract tests for numba's private APIs, through the intrinsics that are built on them."""

import numpy as np
import pytest
from numba import TypingError, njit

from lexloom.numerics.intrinsics import count_bits, count_trailing_zeros, load_eight_bytes, prefetch
from lexloom.numerics.numba_adapter import njit_without_refcounts
from lexloom.numerics.simd import broadcast_scalar, has_any_bit, load, store, sum_lanes

pytestmark = pytest.mark.slow  # the kernels are compiled on every run


def test_njit_without_refcounts_disables_allocation():
    def allocate_array():
        return np.empty(3).size

    assert njit(allocate_array)() == 3
    with pytest.raises(TypingError):
        njit_without_refcounts(allocate_array)()


def test_load_eight_bytes_reads_at_an_unaligned_offset():
    data = np.arange(16, dtype=np.uint8)
    assert njit(lambda data: load_eight_bytes(data, 3))(data) == data[3:11].view(np.uint64)[0]


def test_prefetch_accepts_an_out_of_range_index():
    assert njit(lambda data: prefetch(data, 1000))(np.zeros(1)) is None


def test_count_bits_equals_bit_count():
    kernel = njit(lambda value: count_bits(value))
    assert [kernel(np.uint64(value)) for value in (0, 0b1011, 2**64 - 1)] == [0, 3, 64]


def test_count_trailing_zeros_finds_the_lowest_set_bit():
    kernel = njit(lambda value: count_trailing_zeros(value))
    assert [kernel(np.uint64(value)) for value in (1, 0b11000, 2**63, 0)] == [0, 3, 63, 64]


def test_float32_vector_arithmetic_equals_numpy():
    @njit
    def compute_and_sum(values, output):
        result = load(values, 1) * broadcast_scalar(np.float32(3)) + load(values, 2) - load(values, 0)
        store(output, 0, result)
        return sum_lanes(result)

    values = np.arange(18, dtype=np.float32) ** 2
    output = np.empty(16, np.float32)
    expected = values[1:17] * 3 + values[2:] - values[:16]
    assert compute_and_sum(values, output) == expected.sum()
    np.testing.assert_array_equal(output, expected)


def test_uint64_vector_logic_equals_numpy():
    @njit
    def combine_bits(values, output):
        result = (load(values, 0) & load(values, 8)) ^ (load(values, 16) | load(values, 24))
        store(output, 0, result)
        return has_any_bit(result)

    values = np.random.default_rng(0).integers(2**64, size=(4, 8), dtype=np.uint64)
    output = np.empty(8, np.uint64)
    assert not combine_bits(np.zeros_like(values), output)
    assert combine_bits(values, output)
    np.testing.assert_array_equal(output, (values[0] & values[1]) ^ (values[2] | values[3]))
