"""Trains an ensemble member of a classifier. The classes are independent, so each is a separate job."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lexloom.arrays import Array, compute_offsets
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.tsetlin.clause_bank import Examples, LiteralLayout, TsetlinMachine
from lexloom.tsetlin.inputs import INPUT_ENCODERS
from lexloom.tsetlin.member import EnsembleMember
from lexloom.utils.parallel_map import Arrays, ParallelMap
from lexloom.utils.progress import report_progress

_TARGET_EXAMPLE_COUNT = 80_000  # over all epochs; determines the default of `epochs`
_DEFAULT_EPOCH_RANGE = 2, 200
_NEGATIVES_PER_POSITIVE = 4
_NEGATIVE_CLASSES_PER_TEXT = 15  # the expected number of classes that sample a text as a negative example
_TOKEN_SAMPLE_RANGE = 50, 1000  # a token's occurrences in a class are resampled to a count in this range
_SCALE_SAMPLE_SIZE = 2000  # texts
_EXAMPLE_KEYS = Examples._fields

type EpochSampler = Callable[[], tuple[Array, Array]]  # returns the indices of positive and of negative examples


def train_member(
    settings: Any, texts: TokenizedTexts, labels: Array, space: Any, seed: int, parallel_map: ParallelMap
) -> EnsembleMember:
    encoder, encoded = INPUT_ENCODERS[settings.input].fit(settings, texts, labels, space, seed)
    layout = LiteralLayout(len(encoder.feature_names), settings.literals)
    class_count = int(labels.max()) + 1
    arrays = dict(zip(_EXAMPLE_KEYS, encoded.examples, strict=True))
    arrays |= {"labels": labels[encoded.document_indices], "machine_indices": encoded.machine_indices}
    train_class = partial(_train_class, settings, layout, len(encoder.machine_tokens), class_count, seed)
    results = list(parallel_map(train_class, arrays, range(class_count)))
    included = np.stack([result["included"] for result in results])
    weights = np.stack([result["weights"] for result in results])
    member = EnsembleMember(settings.input, encoder, layout, included, weights, scale=1)
    sample_mask = np.random.default_rng(seed).permutation(len(labels)) < _SCALE_SAMPLE_SIZE
    vote_range = float(np.ptp(member.compute_votes(encoded, sample_mask)[sample_mask]))
    member.scale = 1 / max(1.0, vote_range)
    return member


def _train_class(
    settings: Any,
    layout: LiteralLayout,
    token_machine_count: int,
    class_count: int,
    seed: int,
    arrays: Arrays,
    class_index: int,
) -> Arrays:
    """Train one machine for each token, or a single machine if `token_machine_count` is 0."""
    rng = np.random.default_rng([seed, class_index])
    examples = Examples(*(arrays[key] for key in _EXAMPLE_KEYS))
    in_class = arrays["labels"] == class_index
    if token_machine_count:
        samplers = _create_token_samplers(in_class, arrays["machine_indices"], token_machine_count, rng)
        default_epochs = _DEFAULT_EPOCH_RANGE[0]
    else:
        samplers = [partial(_sample_class_examples, in_class, class_count, rng)]
        default_epochs = int(np.clip(-(-_TARGET_EXAMPLE_COUNT // len(in_class)), *_DEFAULT_EPOCH_RANGE))
    epoch_count = settings.epochs or default_epochs
    banks = []
    for machine_index, sample_epoch in enumerate(samplers):
        machine = TsetlinMachine(
            layout,
            settings.clauses,
            margin=settings.margin,
            specificity=settings.specificity,
            max_literals=settings.max_literals,
            rng=rng,
        )
        for epoch in range(epoch_count):
            positives, negatives = sample_epoch()
            order = rng.permutation(len(positives) + len(negatives))
            example_indices = np.concatenate([positives, negatives])[order]
            start, stop = epoch / epoch_count, (epoch + 1) / epoch_count
            machine.train_on_examples(examples, example_indices, order < len(positives), progress_range=(start, stop))
            report_progress((machine_index + stop) / len(samplers))
        banks.append(machine.bank)
    return {
        "included": np.stack([bank.included for bank in banks]),
        "weights": np.concatenate([bank.weights for bank in banks]),
    }


def _sample_class_examples(in_class: Array, class_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A frequent class uses all negative examples. A rare class subsamples them, to bound the cost of many classes."""
    balanced_fraction = _NEGATIVES_PER_POSITIVE * in_class.sum() / (~in_class).sum()
    min_fraction = min(0.25, _NEGATIVE_CLASSES_PER_TEXT / class_count)
    fraction = 1 if class_count == 2 else max(balanced_fraction, min_fraction)
    is_sampled = rng.random(len(in_class)) < fraction
    return np.flatnonzero(in_class), np.flatnonzero(~in_class & is_sampled)


def _create_token_samplers(
    in_class: Array, machine_indices: Array, machine_count: int, rng: np.random.Generator
) -> list[EpochSampler]:
    """Each machine discriminates its token's contexts from those of all tokens, within the class.

    The number of negative examples is the token's expected count at its rate over all classes. The vote therefore
    also measures how typical of the class the token is.
    """
    class_examples = np.flatnonzero(in_class)
    total_counts = np.bincount(machine_indices, minlength=machine_count)
    sorted_examples = class_examples[np.argsort(machine_indices[class_examples], kind="stable")]
    offsets = compute_offsets(np.bincount(machine_indices[class_examples], minlength=machine_count))
    min_samples, max_samples = _TOKEN_SAMPLE_RANGE

    def sample_token_examples(token: int) -> tuple[Array, Array]:
        occurrences = sorted_examples[offsets[token] : offsets[token + 1]]
        expected_count = total_counts[token] * in_class.mean()
        larger_count = max(expected_count, len(occurrences), 1)
        factor = min(max_samples / larger_count, max(1, min_samples / larger_count))
        positives = rng.choice(occurrences, round(factor * len(occurrences)))
        negatives = rng.choice(class_examples, round(factor * expected_count))
        return positives, negatives

    return [partial(sample_token_examples, token) for token in range(machine_count)]
