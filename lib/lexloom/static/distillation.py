"""Fits a token table so that its text vectors approximate a teacher's query vectors, and retrieve its documents."""

from collections.abc import Callable, Sequence

import numpy as np

from lexloom.arrays import Array, normalize_rows
from lexloom.errors import InputError
from lexloom.pretrained.subword_tokenizer import SubwordTokenizer
from lexloom.spaces.token_table import quantize_table
from lexloom.spaces.weighting import compute_word_weights
from lexloom.static import span_retrieval
from lexloom.static.optimizer import PooledTexts, TableOptimizer
from lexloom.static.space import SubwordTableSpace
from lexloom.text.blocks import TokenBlock
from lexloom.text.tokenized_texts import build_word_index
from lexloom.utils.progress import progress_range, report_progress
from lexloom.utils.threads import limit_blas_threads

_SPAN_LENGTHS = 2, 19  # the minimum and maximum, in words
_CHARACTERS_PER_WORD = 7  # with its space. Spans are cut by characters, since some scripts have no spaces.
_BATCH_SIZE = 1024
_EPOCH_COUNT = 12
_LEARNING_RATE = 0.07
_HELD_OUT_FRACTION = 0.02
_RETRIEVAL_SPAN_TOKENS = 4, 19
_RETRIEVAL_EPOCH_COUNT, _MAX_RETRIEVAL_STEPS = 80, 600
_RETRIEVAL_LEARNING_RATE = 0.02


def distill_table(
    texts: Sequence[str],
    tokenizer: SubwordTokenizer,
    embed_by_teacher: Callable[[Sequence[str]], Array],
    span_count: int,
    seed: int,
) -> SubwordTableSpace:
    """Start each token at the teacher's vector for that token alone, then fit to its vectors for spans of `texts`."""
    generator = np.random.default_rng(seed)
    spans = cut_text_spans(texts, span_count, generator)
    token_count = max(tokenizer.backend.get_vocab().values()) + 1
    token_texts = tokenizer.backend.decode_batch([[token_id] for token_id in range(token_count)])
    # WordPiece marks the tokens that continue a word.
    marker = getattr(tokenizer.backend.model, "continuing_subword_prefix", None) or ""
    token_texts = [text.strip().removeprefix(marker) for text in token_texts]
    distinct_texts = list(dict.fromkeys(token_texts))
    with progress_range(0, 0.9):
        vectors = normalize_rows(embed_by_teacher([*spans, *distinct_texts]))
    targets, token_vectors = vectors[: len(spans)], vectors[len(spans) :]
    token_vectors = token_vectors[list(map(build_word_index(distinct_texts).__getitem__, token_texts))]

    block = tokenizer.tokenize(spans)
    if not len(block.tokens):
        raise InputError("The teacher's tokenizer finds no token in the corpus.")
    counts = np.bincount(block.tokens, minlength=token_count) + 1
    weights = compute_word_weights(counts / counts.sum())
    mean = np.average(token_vectors, axis=0, weights=counts * weights)
    optimizer = TableOptimizer(normalize_rows(token_vectors - mean), weights)
    # A sum of rows cannot keep a constant component, so the fit would spend the rows on the targets' mean.
    mean_target = targets.sum(axis=0) / np.float32(len(targets) + 1)
    with progress_range(0.9, 0.95):
        curve = _fit_targets(optimizer, block, normalize_rows(targets - mean_target), generator)
    with progress_range(0.95, 1), limit_blas_threads():
        optimizer = TableOptimizer(optimizer.directions, weights)  # the next loss has gradients of another scale
        _fit_passages(optimizer, tokenizer.tokenize(texts), generator)
    rows = optimizer.directions * optimizer.weights[:, None]
    table = quantize_table(rows + _compute_shared_row(optimizer.pool(block), targets, mean_target))
    return SubwordTableSpace(table, tokenizer, skipped_token_id=tokenizer.unknown_token_id, curve=curve)


def cut_text_spans(texts: Sequence[str], count: int, generator: np.random.Generator) -> list[str]:
    """Return at most `count` distinct spans, from uniformly random offsets. They end at spaces where there are any."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    indices = generator.choice(len(texts), count, p=lengths / lengths.sum())
    span_lengths = _CHARACTERS_PER_WORD * (1 + generator.integers(*_SPAN_LENGTHS, count, endpoint=True))
    starts = generator.integers(np.maximum(lengths[indices] - span_lengths, 0) + 1)
    spans: dict[str, None] = {}
    for index, start, length in zip(indices.tolist(), starts.tolist(), span_lengths.tolist(), strict=True):
        words = texts[index][start : start + length].split()
        complete_words = words[start > 0 : len(words) - (start + length < len(texts[index]))]
        spans[" ".join(complete_words or words)] = None
    return list(spans)


def _compute_shared_row(spans: PooledTexts, targets: Array, mean_target: Array) -> Array:
    """Return what each row needs to restore `mean_target` in a typical span.

    The mean is shrunk by its norm: a short one is mostly particular to fragments, and would not suit real queries.
    """
    norm_per_token = np.mean(spans.norms[:, 0] / np.maximum(np.diff(spans.block.offsets), 1))
    residual_norm = np.linalg.norm(targets - mean_target, axis=1).mean()
    return (norm_per_token / (residual_norm or 1) * np.linalg.norm(mean_target) * mean_target).astype(np.float32)


def _fit_targets(
    optimizer: TableOptimizer, spans: TokenBlock, targets: Array, generator: np.random.Generator
) -> dict[str, list[float]]:
    """Maximize the cosines with `targets`, and return their means after each epoch."""
    held_out_count = int(_HELD_OUT_FRACTION * len(targets))
    curve: dict[str, list[float]] = {"training": [], "held_out": []}
    batch_count = -(-len(targets) // _BATCH_SIZE)
    for epoch in range(_EPOCH_COUNT):
        order, total_cosine = held_out_count + generator.permutation(len(targets) - held_out_count), 0.0
        for batch_index, indices in enumerate(np.array_split(order, batch_count)):
            pooled, progress = optimizer.pool(spans.select_documents(indices)), (epoch + batch_index / batch_count)
            total_cosine += float(np.vdot(pooled.vectors, targets[indices]))
            optimizer.step(pooled, -targets[indices], _LEARNING_RATE * (1 - progress / _EPOCH_COUNT))
        curve["training"].append(total_cosine / len(order))
        if held_out_count:
            held_out = optimizer.pool(spans.select_documents(np.arange(held_out_count))).vectors
            curve["held_out"].append(float(np.vdot(held_out, targets[:held_out_count])) / held_out_count)
        report_progress((epoch + 1) / _EPOCH_COUNT)
    return curve


def _fit_passages(optimizer: TableOptimizer, passages: TokenBlock, generator: np.random.Generator) -> None:
    """Make spans retrieve their passages, which teaches rare tokens where their documents lie.

    The passages keep their present vectors, which approximate the teacher's, so the rows stay in its space.
    """
    candidates = np.flatnonzero(np.diff(passages.offsets) >= 2)
    passage_vectors = optimizer.pool(passages).vectors
    passage_vectors = normalize_rows(passage_vectors - passage_vectors.mean(axis=0))
    step_count = min(_RETRIEVAL_EPOCH_COUNT * len(candidates) // span_retrieval.BATCH_SIZE, _MAX_RETRIEVAL_STEPS)
    for step in range(step_count):
        indices = span_retrieval.select_batch(candidates, generator)
        spans = span_retrieval.sample_spans(passages, indices, _RETRIEVAL_SPAN_TOKENS, generator)
        pooled, targets = optimizer.pool(spans.gather_spans(passages.tokens)), passage_vectors[indices]
        probabilities = span_retrieval.compute_probabilities(pooled.vectors, targets)
        optimizer.step(pooled, probabilities @ targets - targets, _RETRIEVAL_LEARNING_RATE)
        report_progress((step + 1) / step_count)
