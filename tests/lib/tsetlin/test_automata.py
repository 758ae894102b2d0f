import numpy as np
import pytest
from scipy.sparse import csr_array

from lexloom.tsetlin import automata
from lexloom.tsetlin.clause_bank import ClauseBank, Examples, LiteralLayout, TsetlinMachine
from tests.lib.tsetlin.helpers import unpack_bits

FEATURE_COUNT = 70
CLAUSE_COUNT = 6
MARGIN = 5
SEED = 7


def iter_random_bits(state):
    while True:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        yield state >> 32


def train_reference_automata(states, weights, layout, rows, steps, noise_words, max_literals):
    """Update `states` and `weights` in place, with one integer per automaton."""
    random_bits = iter_random_bits(SEED)
    noise = unpack_bits(noise_words)
    is_valid = unpack_bits(layout.valid_mask)
    for example, _, label in steps:
        row = rows[example]
        literal_values = {"present": [row], "absent": [~row], "both": [row, ~row]}[layout.literal_kind]
        is_true = np.concatenate([np.pad(values, (0, 512 - FEATURE_COUNT)) for values in literal_values])
        fired = ~((states >= 128) & ~is_true).any(axis=1)
        probability = (MARGIN - label * np.clip(weights @ fired, -MARGIN, MARGIN)) / (2 * MARGIN)
        next(random_bits)  # selects the first row to match, and each example here has one row
        for clause in range(CLAUSE_COUNT if probability else 0):
            if next(random_bits) >= int(probability * 2**32):
                continue
            if (weights[clause] >= 0) == (label > 0):
                noise_offset = 64 * (next(random_bits) * (len(noise_words) - len(layout.valid_mask)) >> 32)
                samples = noise[noise_offset : noise_offset + len(is_valid)]
                is_within_limit = not max_literals or (states[clause] >= 128).sum() <= max_literals
                increments = is_true * (fired[clause] and is_within_limit)
                states[clause] += 1 * increments - 1 * (is_valid & samples & ~increments)
            elif fired[clause]:
                states[clause] += is_valid & ~is_true
            states.clip(0, 255, out=states)
            weights[clause] += label * fired[clause]


@pytest.mark.parametrize("literal_kind", ["present", "absent", "both"])
@pytest.mark.parametrize(("specificity", "max_literals"), [(1, 0), (3, 0), (3, 2)])
def test_bit_planes_match_integer_automata(literal_kind, specificity, max_literals):
    rng = np.random.default_rng(0)
    layout = LiteralLayout(FEATURE_COUNT, literal_kind)
    rows = rng.random((30, FEATURE_COUNT)) < 0.3
    labels = rng.choice([-1, 1], 30)
    steps = np.array([(example, 0, labels[example]) for example in rng.integers(0, 30, 1500)])
    machine = TsetlinMachine(layout, CLAUSE_COUNT, margin=MARGIN, specificity=specificity, rng=rng)
    bank = machine.bank
    # Some automata start at 0 or 255, to test saturation.
    is_valid = unpack_bits(layout.valid_mask)
    states = rng.choice([0, 126, 127, 255], (CLAUSE_COUNT, len(is_valid)), p=[0.3, 0.3, 0.39, 0.01]) * is_valid
    planes = [np.packbits(states >> bit & 1, axis=1, bitorder="little").view(np.uint64) for bit in range(8)]
    bank.included[:] = planes[7]
    lower_planes = np.stack([plane.reshape(CLAUSE_COUNT, -1, 8) for plane in planes[:7]], axis=2)
    machine._lower_planes[:] = lower_planes.reshape(CLAUSE_COUNT, -1)
    expected_weights = bank.weights[0].copy()

    automata.train_clauses(
        bank.included,
        machine._lower_planes,
        bank.weights,
        layout.valid_mask,
        layout.literal_offsets,
        Examples.from_sparse_matrix(csr_array(rows)).get_read_only_views(),
        steps,
        np.ones(len(steps)),
        machine._noise_bits,
        MARGIN,
        max_literals,
        SEED,
    )
    train_reference_automata(states, expected_weights, layout, rows, steps, machine._noise_bits, max_literals)

    assert (states >= 128).any()
    assert np.array_equal(unpack_bits(bank.included), states >= 128)
    assert np.array_equal(bank.weights[0], expected_weights)


def test_clause_fires_if_any_row_of_example_satisfies_it():
    rng = np.random.default_rng(0)
    layout = LiteralLayout(600, "both")
    rows = rng.random((60, 600)) < 0.4
    example_offsets = np.array([0, 1, 5, 6, 30, 60])
    literals = unpack_bits(layout.valid_mask) & (rng.random((50, 2048)) < 0.003)
    included = np.packbits(literals, axis=1, bitorder="little").view(np.uint64)
    present, absent = layout.unpack_literals(included)
    satisfied_by_row = ~(present & ~rows[:, None]).any(axis=2) & ~(absent & rows[:, None]).any(axis=2)

    bank = ClauseBank(layout, included, np.ones((1, 50), np.int32))
    fired = bank.evaluate_clauses(Examples.from_sparse_matrix(csr_array(rows), example_offsets), np.arange(5))

    assert np.array_equal(fired, np.logical_or.reduceat(satisfied_by_row, example_offsets[:-1]))
    assert 0.2 < fired.mean() < 0.8
