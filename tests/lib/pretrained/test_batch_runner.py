import numpy as np
import pytest

from lexloom.pretrained.batch_runner import BatchRunner, get_max_batch_tokens

LENGTHS = np.sort(np.random.default_rng(0).integers(8, 256, 8000))[::-1]

with_devices = pytest.mark.parametrize("device", ["cpu", "cuda"])


def list_batch_sizes(device):
    """Return the token count of each batch, with padding."""
    batches = BatchRunner(device, get_max_batch_tokens(device, 384)).iter_batches(LENGTHS, slice(0, len(LENGTHS)))
    return [len(LENGTHS[rows]) * LENGTHS[rows].max() for rows in batches]


@with_devices
def test_batches_have_at_most_five_percent_padding(device):
    assert 1 <= sum(list_batch_sizes(device)) / LENGTHS.sum() <= 1.05


@with_devices
def test_no_batch_exceeds_the_token_limit(device):
    assert max(list_batch_sizes(device)) <= get_max_batch_tokens(device, 384)
