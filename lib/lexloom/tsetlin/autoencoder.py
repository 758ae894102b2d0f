"""The Tsetlin autoencoder (Bhattarai et al. 2023): each word is predicted from its context words."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import njit, uint64
from scipy.sparse import csr_array, vstack

from lexloom.arrays import Array, compute_offsets
from lexloom.numerics.intrinsics import prefetch
from lexloom.text.blocks import TokenBlock, split_into_chunks
from lexloom.tsetlin.clause_bank import Examples, LiteralLayout, TsetlinMachine
from lexloom.utils.parallel_map import Arrays
from lexloom.utils.progress import report_progress

_MIN_ABSENT_FRACTION = 0.5  # a word is a literal only if it is absent from this fraction of the examples
_BATCH_STEPS = 4096
_WARM_START_PROGRESS = 0.75


def sample_contexts(
    blocks: Iterable[TokenBlock], word_count: int, context_length: int, fraction: float, seed: int
) -> Arrays:
    """Sample a `fraction` of the contexts. Return the indices of the context-by-word matrix, as CSR and as CSC."""
    rng = np.random.default_rng(seed)
    matrices = []
    for block in blocks:
        in_vocabulary = block.tokens < word_count
        offsets = compute_offsets(in_vocabulary)[split_into_chunks(block.offsets, context_length)].astype(np.int32)
        word_ids = block.tokens[in_vocabulary].astype(np.int32)
        matrix = csr_array((in_vocabulary[in_vocabulary], word_ids, offsets), (len(offsets) - 1, word_count))
        matrix = matrix[rng.random(matrix.shape[0]) < fraction]
        matrix.sum_duplicates()
        matrices.append(matrix)
    by_context = vstack(matrices, format="csr")
    by_word = by_context.tocsc()
    return {
        "word_ids": by_context.indices,
        "context_offsets": by_context.indptr,
        "context_ids": by_word.indices,
        "word_offsets": by_word.indptr,
    }


def train_bank(settings: Any, arrays: Arrays, job: tuple[int, range]) -> Arrays:
    """Train one bank, with a weight for each word and clause. `job` is the bank's index and its range of clauses."""
    bank_index, clauses = job
    word_offsets = arrays["word_offsets"]
    word_count = len(word_offsets) - 1
    context_count = len(arrays["context_offsets"]) - 1
    context_frequencies = np.diff(word_offsets)
    rng = np.random.default_rng([settings.seed, bank_index])
    # A word that occurs in most examples would lengthen the clauses without adding information.
    absent_probabilities = (1 - context_frequencies / context_count) ** settings.accumulation
    is_literal = (absent_probabilities > _MIN_ABSENT_FRACTION) | (np.arange(word_count) >= word_count // 5)
    machine = TsetlinMachine(
        LiteralLayout(word_count, "present"),
        len(clauses),
        margin=max(1, settings.margin * len(clauses) // settings.dim),
        specificity=settings.specificity,
        max_literals=settings.max_literals,
        output_count=word_count,
        rng=rng,
    )
    first_epoch = 0  # an epoch has one example for each word
    if "included" in arrays:
        # A warm start repeats only the decay phase, so that the vectors stay close to the previous version's.
        machine.bank.included[:] = arrays["included"][clauses]
        machine.bank.weights[:] = arrays["weights"][:, clauses]
        first_epoch = int(_WARM_START_PROGRESS * settings.examples)
    observed_words = np.flatnonzero(context_frequencies)
    epochs_per_shuffle = max(1, _BATCH_STEPS // len(observed_words))
    for epoch in range(first_epoch, settings.examples, epochs_per_shuffle):
        progress = epoch / settings.examples
        shuffled = rng.permutation(np.tile(observed_words, min(epochs_per_shuffle, settings.examples - epoch)))
        for targets in np.array_split(shuffled, -(-len(shuffled) // _BATCH_STEPS)):
            is_positive = rng.random(len(targets)) < 0.5
            uniform = rng.random((len(targets), settings.accumulation))
            # A positive example samples the contexts of its target, and a negative example samples all contexts.
            target_cells = word_offsets[targets, None] + (uniform * context_frequencies[targets, None]).astype(np.int64)
            context_ids = (uniform * context_count).astype(np.int64)
            context_ids[is_positive] = arrays["context_ids"][target_cells[is_positive]]
            features, row_offsets = _merge_contexts(
                arrays["word_ids"], arrays["context_offsets"], context_ids, targets, is_positive, is_literal
            )
            examples = Examples(features, row_offsets, np.arange(len(row_offsets)))
            machine.train_on_examples(examples, np.arange(len(targets)), is_positive, targets, (progress, progress))
        report_progress(progress)
    machine.bank.weights[context_frequencies == 0] = 0
    return {"included": machine.bank.included, "weights": machine.bank.weights}


@njit(cache=True, nogil=True)
def _merge_contexts(
    word_ids: Array, context_offsets: Array, context_ids: Array, targets: Array, is_positive: Array, is_literal: Array
) -> tuple[Array, Array]:
    """For each target, return the union of the literals in its row of `context_ids`, without the target itself.

    A negative example skips the contexts that contain the target.
    """
    starts = context_offsets[context_ids.ravel()]
    stops = context_offsets[context_ids.ravel() + 1]
    features = np.empty((stops - starts).sum() + 1, np.int32)
    offsets = np.zeros(len(targets) + 1, np.int64)
    last_example = np.where(is_literal, -1, len(targets)).astype(np.int32)  # by word; prevents duplicates
    size = 0
    for example, target in enumerate(targets):
        last_example[target] = max(last_example[target], example)
        for index in range(example * context_ids.shape[1], (example + 1) * context_ids.shape[1]):
            prefetch(word_ids, starts[min(index + 8, len(starts) - 1)])
            prefetch(word_ids, stops[min(index + 8, len(starts) - 1)])
            contains_target = False
            for cell in range(starts[index], starts[index] if is_positive[example] else stops[index]):
                contains_target |= word_ids[uint64(cell)] == target
            for cell in range(starts[index], starts[index] if contains_target else stops[index]):
                word = uint64(word_ids[uint64(cell)])
                features[uint64(size)] = word
                size += last_example[word] < example
                last_example[word] = max(last_example[word], example)
        offsets[example + 1] = size
    return features[:size], offsets
