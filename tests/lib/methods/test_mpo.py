import threading
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import pytest

from lexloom.methods import mpo
from lexloom.mpo import batches, token_training
from lexloom.text.blocks import TokenBlock, Vocabulary
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import GroupTokenInput
from tests.lib.mpo.helpers import assert_arrays_close

SENTENCE_COUNT = 600


class InMemoryCheckpoints:
    def __init__(self, *snapshots):
        self.snapshots = list(snapshots)

    def restore_latest(self, state):
        if self.snapshots:
            state.weights.array[...], state.velocity.array[...], curve = deepcopy(self.snapshots[-1])
            state.curve.update(curve)

    def save_if_due(self, state):
        self.snapshots.append(deepcopy((state.weights.array, state.velocity.array, state.curve)))


@dataclass
class ThreadWorker:
    index: int
    group_size: int
    barrier: threading.Barrier
    arrays: dict

    def all_reduce(self, array):
        self.arrays[self.index] = array.copy()
        self.barrier.wait()
        array[...] = sum(self.arrays[index] for index in range(self.group_size))
        self.barrier.wait()

    def publish_status(self, status):
        pass


def run_on_three_threads(function, on_status):
    barrier, arrays = threading.Barrier(3, timeout=300), {}
    with ThreadPoolExecutor(3) as executor:
        return next(executor.map(function, [ThreadWorker(index, 3, barrier, arrays) for index in range(3)]))


def train_on_block(words, block, settings, **fields):
    vocabulary = Vocabulary(words, np.bincount(block.tokens))
    data = GroupTokenInput(lambda: [(words, block)], len(block.tokens), vocabulary, Tokenizer(), **fields)
    return mpo.train(mpo.Settings(**settings), data)


def train_space(settings=(), sentence_count=SENTENCE_COUNT, **fields):
    """Train on sentences that cycle through the word classes a-c, d-f and g-i."""
    tokens = np.random.default_rng(0).integers(3, size=(sentence_count, 12)) + np.tile([0, 3, 6], 4)
    block = TokenBlock(tokens.ravel().astype(np.uint32), np.arange(sentence_count + 1) * 12)
    return train_on_block(list("abcdefghi"), block, {"dim": 5} | dict(settings), **fields)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "_MIN_BATCH_TOKENS", 1500)


@pytest.fixture(
    scope="module",
    params=[
        {},
        {"field": "real"},
        {"dim": 20, "rank": 3},
        {"dim": 33},
        {"potential": "N1", "polarizer": "M1"},
        {"potential": "N2", "q": 1.5, "p": 3},
        {"potential": "N3", "q": 0.75, "form": "amplified"},
    ],
    ids=str,
)
def space(request):
    return train_space(request.param)


def test_correct_word_order_scores_higher(space):
    correct_score, swapped_score = space.score(["a d g b f i", "a g d b f i"])
    assert correct_score > 0.3
    assert correct_score > 1.5 * swapped_score


def test_neighbors_are_in_the_same_word_class(space):
    assert {word for word, _ in space.neighbors("d", 2)} == {"e", "f"}


def test_held_out_objective_follows_training_objective(space):
    assert space.curve["held_out"][-1] == pytest.approx(space.curve["training"][-1], abs=0.05)
    assert space.curve["held_out"][-1] > space.curve["held_out"][0] + 0.2


def test_objective_approaches_half_the_entropy():
    assert train_space({"dim": 33}).curve["held_out"][-1] == pytest.approx(-np.log(3) / 2, abs=0.05)


def test_default_ranks_learn_dependency_across_a_word():
    """Each text repeats "x of y", where y follows from x. A bigram model cannot know that."""
    first = np.random.default_rng(0).integers(4, size=3000)
    tokens = np.column_stack([1 + first, 0 * first, 5 + first]).ravel().astype(np.uint32)
    space = train_on_block(["of", *"abcdwxyz"], TokenBlock(tokens, np.arange(0, 9001, 30)), {"dim": 33})
    expected_score, *other_scores = space.score(["a of w", "a of x", "b of w"])
    assert expected_score > 1.5 * max(other_scores)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [(128, 16), (384, 8), (488, 4), (1, 16)]),
        ({"rank": 3}, [(1001, 3)]),
        ({"dim": 32}, None),
        ({"dim": 40, "rank": 40}, None),
    ],
    ids=str,
)
def test_rank_follows_frequency_unless_it_is_set(settings, expected):
    assert mpo.Settings(**settings).plan_tiers(1001) == expected


@pytest.mark.parametrize(("settings", "expected"), [({"passes": 2}, 8), ({"steps": 3}, 3)], ids=str)
def test_passes_and_steps_limit_training(settings, expected, small_batches):
    assert len(train_space(settings).curve["training"]) == expected


def test_corpus_with_fewer_chunks_than_workers_trains():
    space = train_space({"dim": 33, "steps": 5}, 2, run_group=run_on_three_threads)
    assert np.isfinite(space.matrices.to_dense()).all()


def test_curve_is_reported_after_every_step():
    curves = []
    space = train_space({"steps": 3}, log_curve=curves.append)
    assert curves == [{name: values[:count] for name, values in space.curve.items()} for count in (1, 2, 3)]


@pytest.mark.parametrize("dim", [5, 33])
def test_three_workers_match_one_up_to_rounding(dim, small_batches):
    expected = train_space({"dim": dim, "steps": 30})
    actual = train_space({"dim": dim, "steps": 30}, run_group=run_on_three_threads)
    assert actual.curve["held_out"] == pytest.approx(expected.curve["held_out"], abs=1e-3)
    assert actual.score(["a d g b f i"]) == pytest.approx(expected.score(["a d g b f i"]), abs=1e-2)


@pytest.mark.parametrize(
    "settings",
    [
        {"dim": 5},
        {"dim": 33},
        {"dim": 33, "field": "real", "potential": "N1"},
        {"potential": "N2", "q": 1.5, "p": 3},
        {"dim": 8, "rank": 2, "potential": "N3", "q": 0.75},
    ],
    ids=str,
)
def test_training_on_tensors_matches_training_on_arrays(settings, small_batches, monkeypatch):
    expected = train_space(settings | {"steps": 8})
    monkeypatch.setattr(token_training, "select_device", lambda: "cpu")
    actual = train_space(settings | {"steps": 8})
    assert actual.curve["training"] == pytest.approx(expected.curve["training"], abs=1e-3)
    np.testing.assert_allclose(actual.matrices.to_dense(), expected.matrices.to_dense(), atol=0.02)


@pytest.mark.parametrize(("previous_sentence_count", "expected"), [(570, 10), (480, 24), (60, 60)])
def test_warm_start_takes_more_steps_after_larger_change(previous_sentence_count, expected):
    previous = train_space(sentence_count=previous_sentence_count)
    assert len(train_space(warm_start_space=previous).curve["training"]) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(("previous_sentence_count", "expected"), [(570, True), (60, False)])
def test_warm_start_keeps_projection_unless_it_trains_in_full(previous_sentence_count, expected, tmp_path):
    train_space(sentence_count=previous_sentence_count).save(tmp_path)
    previous = mpo.METHOD.open_space(tmp_path)
    assert np.array_equal(train_space(warm_start_space=previous).projection, previous.projection) == expected


def test_warm_start_never_holds_out_more_than_previous_training(monkeypatch):
    monkeypatch.setattr(batches, "_HELD_OUT_TOKENS", 100)
    previous = train_space({"steps": 1}, 2 * SENTENCE_COUNT)
    assert train_space({"steps": 1}).held_out_fraction > previous.held_out_fraction
    assert train_space({"steps": 1}, warm_start_space=previous).held_out_fraction == previous.held_out_fraction


@pytest.mark.parametrize(
    "settings", [{"dim": 3}, {"dim": 33}, {"dim": 20, "rank": 3, "potential": "N1", "form": "amplified"}], ids=str
)
def test_warm_start_begins_at_previous_final_objective(settings):
    previous = train_space(settings)
    initial_value = train_space(settings, warm_start_space=previous).curve["training"][0]
    assert initial_value == pytest.approx(previous.curve["training"][-1], abs=0.1)
    assert initial_value > previous.curve["training"][0] + 0.3


def test_amplified_form_scales_by_root_of_word_probability():
    normalized, amplified = train_space(), train_space({"form": "amplified"})
    probabilities = normalized.frequencies / normalized.frequencies.sum()
    expected = normalized.matrices[:-1].scale_by(probabilities**0.5)
    assert_arrays_close([amplified.matrices[:-1].to_dense()], [expected.to_dense()])


def test_resuming_from_checkpoint_on_other_thread_count_gives_identical_matrices(small_batches, monkeypatch):
    settings, checkpoints = {"dim": 33, "steps": 20}, InMemoryCheckpoints()
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    expected = train_space(settings, checkpoints=checkpoints)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    for index in 4, 18:
        resumed_checkpoints = InMemoryCheckpoints(checkpoints.snapshots[index])
        actual = train_space(settings, checkpoints=resumed_checkpoints)
        assert len(resumed_checkpoints.snapshots) == 20 - index
        np.testing.assert_array_equal(actual.matrices.to_dense(), expected.matrices.to_dense())
