"""MPO word embeddings: a matrix for each word, trained on random batches of the tokens."""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from lexloom.errors import InputError
from lexloom.methods import Method
from lexloom.mpo.alignment import CHANGE_OF_BASIS_ALIGNER
from lexloom.mpo.batches import BatchPlan, compute_held_out_fraction, count_batches
from lexloom.mpo.gradient import MAX_WORKSPACE_ELEMENTS
from lexloom.mpo.schedules import measure_change, plan_stochastic_steps, shorten_for_warm_start
from lexloom.mpo.settings import MpoSettings
from lexloom.mpo.space import MpoSpace
from lexloom.mpo.tiers import TierShape
from lexloom.mpo.token_objective import MAX_INDEXED_TOKENS
from lexloom.mpo.token_training import TokenTraining
from lexloom.settings import Footprint, WordSpaceSettings
from lexloom.spaces.words import MAX_WORDS
from lexloom.text.blocks import Vocabulary
from lexloom.training_inputs import GroupTokenInput

# Without a `rank`: the rank of the words up to each position in the vocabulary.
_DEFAULT_TIERS = (128, 16), (512, 8), (2048, 4), (MAX_WORDS, 2)
_INDEX_BYTES_PER_TOKEN = 30


class Settings(MpoSettings, WordSpaceSettings):
    method: Literal["mpo"] = "mpo"
    words: int = Field(30_000, ge=1, le=MAX_WORDS)

    def plan_tiers(self, matrix_count: int) -> list[TierShape] | None:
        """Frequent words have the examples to train a high rank, and share most of their bigrams' computation."""
        if self.rank or not self.reduced_rank:
            return super().plan_tiers(matrix_count)
        stops, ranks = zip(*_DEFAULT_TIERS, strict=True)
        sizes = np.diff(np.minimum([0, *stops], matrix_count - 1)).tolist()
        return [*(TierShape(*shape) for shape in zip(sizes, ranks, strict=True) if shape[0]), TierShape(1, ranks[0])]

    def estimate_footprint(self, word_count: int) -> Footprint:
        return super().estimate_footprint(min(word_count, self.words))

    def estimate_worker_bytes(self, word_count: int, token_count: int) -> float:
        """Estimate the weights with their velocity, gradient and copies, the workspace, the indices and the tokens."""
        word_count, batch_tokens = min(word_count, self.words), token_count / count_batches(token_count)
        shapes = self.plan_tiers(word_count + 1)
        rank = np.mean([shape.rank for shape in shapes]) if shapes else self.dim  # the tiers have similar token counts
        workspace_elements = min(batch_tokens * rank * (2 + rank / 3 * bool(shapes)), MAX_WORKSPACE_ELEMENTS)
        sampled_tokens = min(token_count, self.steps * batch_tokens)
        indexed_tokens = min(
            token_count, MAX_INDEXED_TOKENS, max(batch_tokens, self.steps * batch_tokens - token_count)
        )
        return float(
            7 * self.compute_weight_bytes(word_count)
            + workspace_elements * self.dtype.itemsize
            + _INDEX_BYTES_PER_TOKEN * indexed_tokens
            + 3 * sampled_tokens
        )


def train(settings: Settings, data: GroupTokenInput[MpoSpace]) -> MpoSpace:
    if len(data.vocabulary.words) < 2:
        raise InputError("The vocabulary has only one distinct word, but method mpo requires at least 2.")
    vocabulary = Vocabulary(data.vocabulary.words[: settings.words], data.vocabulary.frequencies[: settings.words])
    return train_on_tokens(settings, replace(data, vocabulary=vocabulary)).with_pooling(settings.pooling)


def train_on_tokens(settings: MpoSettings, data: GroupTokenInput[MpoSpace], *, allows_gpu: bool = True) -> MpoSpace:
    vocabulary, previous = data.vocabulary, data.warm_start_space
    counts = np.append(vocabulary.frequencies, data.token_count - vocabulary.frequencies.sum())
    batch_count, held_out_fraction = count_batches(data.token_count), compute_held_out_fraction(data.token_count)
    schedule = plan_stochastic_steps(min(settings.steps, settings.passes * batch_count), settings.dim)
    if previous:
        schedule = shorten_for_warm_start(schedule, measure_change(vocabulary, previous))
        held_out_fraction = min(held_out_fraction, previous.held_out_fraction)
    training = TokenTraining(
        data.read_blocks,
        vocabulary.words,
        counts / counts.sum(),
        # With the token count in the seed, each run on a large corpus samples other chunks.
        BatchPlan(batch_count, schedule.step_count, held_out_fraction, (settings.seed, data.token_count)),
        settings.create_warm_start_matrices(previous, counts, vocabulary.words),
        settings.create_potential(),
        schedule,
        data.checkpoints,
        allows_gpu,
    )
    matrices, curve = data.run_group(training.run, data.log_curve)
    del training  # frees the initial matrices
    space = settings.build_space(matrices, curve, counts, vocabulary, data.tokenizer, previous)
    return replace(space, held_out_fraction=held_out_fraction)


METHOD = Method(Settings, GroupTokenInput, train, MpoSpace.open, aligner=CHANGE_OF_BASIS_ALIGNER, version=2)
