import numpy as np
import pytest

from lexloom.counts.matrix import check_overflow
from lexloom.errors import InputError

FREQUENCIES = np.array([10**10])


def test_window_that_cannot_overflow_is_accepted():
    check_overflow(FREQUENCIES, 5)


def test_window_that_could_overflow_is_rejected():
    with pytest.raises(InputError, match="smaller window"):
        check_overflow(FREQUENCIES, 20)
