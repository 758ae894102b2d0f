"""Trains a word table so that a span of a passage retrieves that passage (the inverse cloze task, Lee et al. 2019)."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from xxhash import xxh3_64_intdigest

from lexloom.alignment import compute_nearest_unitary
from lexloom.arrays import Array, expand_ranges, normalize_rows
from lexloom.spaces.spelling import SpellingIndex
from lexloom.spaces.token_table import quantize_table
from lexloom.spaces.weighting import compute_word_weights, estimate_probabilities, whiten_words
from lexloom.spaces.word_embedder import TextTable
from lexloom.spaces.words import WordSpace
from lexloom.static.initialization import initialize_directions
from lexloom.static.optimizer import TableOptimizer
from lexloom.static.space import WordTableSpace
from lexloom.static.span_retrieval import Spans, compute_probabilities, sample_spans, select_batch
from lexloom.text.blocks import TokenBlock, Vocabulary
from lexloom.text.tokenized_texts import TokenizedTexts, build_word_index
from lexloom.utils.progress import report_progress
from lexloom.utils.threads import limit_blas_threads, map_threads

_SPAN_LENGTHS = 4, 12  # the minimum and maximum, in tokens
_MIN_PASSAGE_TOKENS = 4
_MAX_ADDED_WORD_LENGTH = 100  # characters
_LEARNING_RATE = 0.03
_WARM_START_LEARNING_RATE = 0.01  # every step moves the table away from the vectors that services have stored
_MAX_HELD_OUT_SPANS = 2048
_STEPS_PER_EVALUATION = 20
_MAX_EVALUATIONS_AFTER_BEST = 4


def train_word_table(
    word_space: WordSpace,
    texts: Sequence[str],
    max_words: int,
    max_steps: int,
    seed: int,
    warm_start_space: WordTableSpace | None,
) -> WordTableSpace:
    """Return the table of the step with the best score on held-out spans. `texts` are distinct passages."""
    tokenized = TokenizedTexts.from_texts(texts, word_space.tokenizer)
    vocabulary = _extend_vocabulary(word_space, tokenized, max_words)
    words = vocabulary.words
    rows = tokenized.lookup_token_ids(build_word_index(words))
    passages = TokenBlock(rows.view(np.uint32), tokenized.block.offsets).filter_tokens(rows >= 0)
    held_out_batch, passages = _hold_out_spans(passages, texts)

    probabilities = estimate_probabilities(words, vocabulary.frequencies)
    directions, weights = whiten_words(word_space.vectors, probabilities), compute_word_weights(probabilities)
    directions = np.pad(directions, ((0, len(words) - len(directions)), (0, 0)))
    previous = _copy_directions(words, warm_start_space) if warm_start_space else None
    if previous is not None:  # new words start in the basis of the retained ones
        directions = directions @ compute_nearest_unitary(directions.T @ previous)
    directions = initialize_directions(words, directions, weights, passages, previous)
    learning_rate = _WARM_START_LEARNING_RATE if warm_start_space else _LEARNING_RATE
    optimizer = TableOptimizer(directions, weights)
    with limit_blas_threads():  # its idle threads would spin while the kernels run
        directions, curve = _train_directions(optimizer, passages, held_out_batch, learning_rate, max_steps, seed)
    table = TextTable(quantize_table(directions * weights[:, None]), SpellingIndex.from_words(words))
    return WordTableSpace(vocabulary, table, word_space.tokenizer, curve=curve)


def _extend_vocabulary(word_space: WordSpace, tokenized: TokenizedTexts, max_words: int) -> Vocabulary:
    """Add the sample's most frequent other words. Too rare for word vectors, they still identify their passages."""
    known_words = set(word_space.words)
    counts = {
        word: count
        for word, count in zip(tokenized.words, tokenized.frequencies.tolist(), strict=True)
        if word not in known_words and len(word) <= _MAX_ADDED_WORD_LENGTH
    }
    words = sorted(sorted(counts), key=counts.__getitem__, reverse=True)[: max(0, max_words - len(known_words))]
    # A word occurs at least as often in the corpus as in the sample.
    frequencies = np.array([counts[word] for word in words], word_space.frequencies.dtype)
    return Vocabulary(word_space.words + words, np.concatenate([word_space.frequencies, frequencies]))


def _hold_out_spans(passages: TokenBlock, texts: Sequence[str]) -> tuple[TokenBlock, TokenBlock]:
    """Return a batch of spans, and the passages without those spans.

    Hashes of the texts choose them, so a run that continues from the champion holds out the spans that it held out.
    """
    hashes = np.fromiter((xxh3_64_intdigest(text.encode(), seed=1) >> 1 for text in texts), np.int64, len(texts))
    candidates = np.flatnonzero(np.diff(passages.offsets) >= _MIN_PASSAGE_TOKENS)
    indices = candidates[np.argsort(hashes[candidates])[: min(_MAX_HELD_OUT_SPANS, len(candidates) // 3)]]
    passage_starts, passage_stops = passages.offsets[indices], passages.offsets[indices + 1]
    lengths = np.minimum(sum(_SPAN_LENGTHS) // 2, (passage_stops - passage_starts) // 2)
    starts = passage_starts + (passage_stops - passage_starts - lengths) * (hashes[indices] % 1024) // 1023
    is_retained = np.ones(len(passages.tokens), bool)
    is_retained[expand_ranges(starts, lengths)] = False
    batch = Spans(starts, starts + lengths, passage_starts, passage_stops).build_batch(passages.tokens)
    return batch, passages.filter_tokens(is_retained)


def _copy_directions(words: Sequence[str], space: WordTableSpace) -> Array:
    """Return the unit row of each word in `space`, or zeros."""
    rows = np.fromiter(map(build_word_index(space.vocabulary.words).get, words, repeat(-1)), np.int64)
    return normalize_rows(space.table.rows[rows].astype(np.float32)) * (rows >= 0)[:, None]


def _train_directions(
    optimizer: TableOptimizer,
    passages: TokenBlock,
    held_out_batch: TokenBlock,
    learning_rate: float,
    max_steps: int,
    seed: int,
) -> tuple[Array, dict[str, list[float]]]:
    """Return the best directions, and the mean reciprocal rank of the spans' passages at each evaluation."""
    if len(held_out_batch.offsets) < 5:  # fewer than two spans, so there is no negative
        return optimizer.directions, {}
    generator, best_directions = np.random.default_rng(seed), optimizer.directions.copy()
    candidates = np.flatnonzero(np.diff(passages.offsets) >= _MIN_PASSAGE_TOKENS // 2)
    curve: dict[str, list[float]] = {"training": [], "held_out": []}
    for step in range(max_steps + 1):
        sample = sample_spans(passages, select_batch(candidates, generator), _SPAN_LENGTHS, generator)
        pooled = optimizer.pool(sample.build_batch(passages.tokens))
        spans, contexts = np.split(pooled.vectors, 2)
        probabilities = compute_probabilities(spans, contexts)
        if step % _STEPS_PER_EVALUATION == 0 or step == max_steps:
            held_out = compute_probabilities(*np.split(optimizer.pool(held_out_batch).vectors, 2))
            for name, scores in ("training", probabilities), ("held_out", held_out):
                ranks = np.count_nonzero(scores >= scores.diagonal()[:, None], axis=1)
                curve[name].append(float(np.mean(1 / ranks)))
            evaluations_after_best = len(curve["held_out"]) - 1 - int(np.argmax(curve["held_out"]))
            if not evaluations_after_best:
                np.copyto(best_directions, optimizer.directions)
            elif evaluations_after_best >= _MAX_EVALUATIONS_AFTER_BEST:
                break
            report_progress(1 - 1 / (1 + step / 100))  # the last step is unknown
        errors = probabilities
        errors[np.diag_indices(len(errors))] -= 1
        gradients = map_threads(lambda operands: np.matmul(*operands), [(errors, contexts), (errors.T, spans)])
        optimizer.step(pooled, np.concatenate(list(gradients)), learning_rate)
    return best_directions, curve
