"""Tokens per second of one MPO gradient on Wikipedia, at 30,000 words, against autograd: on a GPU, or on one core."""

import os
import time
import timeit
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from corpora import SyntheticCorpus
from measure import get_data_directory

from lexloom.methods import mpo
from lexloom.mpo.batches import MAX_BATCH_TOKENS, MAX_CHUNK_TOKENS, cut_documents
from lexloom.mpo.gradient import split_by_workspace
from lexloom.mpo.tables import FactorTables
from lexloom.mpo.token_objective import create_kernel
from lexloom.text.blocks import TokenBlock

VOCABULARY_SIZE = 30_000
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SHAPES = {  # chunk count and chunk length; autograd's fastest is reported
    "cpu": [(64, MAX_CHUNK_TOKENS), (512, MAX_CHUNK_TOKENS), (64, 32), (512, 32)],
    "cuda": [(2048, MAX_CHUNK_TOKENS), (8192, MAX_CHUNK_TOKENS), (65_536, 32)],
}


def measure_autograd_rate(
    weights: np.ndarray, tokens: np.ndarray, chunk_count: int, chunk_length: int, seconds: float
) -> float:
    """Return autograd's tokens per second. It is batched over chunks, and gathers only the batch's matrices."""
    table = torch.tensor(weights, device=DEVICE)
    gradient, batch_count, start_time = torch.zeros_like(table), 0, time.perf_counter()
    while time.perf_counter() - start_time < seconds or not batch_count:
        start = batch_count % (len(tokens) // (chunk_count * chunk_length)) * chunk_count * chunk_length
        ids = tokens[start : start + chunk_count * chunk_length].reshape(chunk_count, chunk_length).T
        ids = torch.tensor(ids.astype(np.int64), device=DEVICE)
        gathered = table[ids].requires_grad_()
        left, log_norms = torch.ones(chunk_count, 1, table.shape[1], dtype=table.dtype, device=DEVICE), 0
        for matrices in gathered.unbind():
            left = left @ matrices
            norms = torch.linalg.vector_norm(torch.view_as_real(left), dim=(2, 3))[..., None]
            left, log_norms = left / norms, log_norms + norms.log().sum()
        (log_norms + left.sum(dim=2).abs().log().sum()).backward()
        torch.view_as_real(gradient).index_add_(0, ids.ravel(), torch.view_as_real(gathered.grad).flatten(0, 1))
        batch_count += bool(gradient[0].abs().sum())  # waits for a GPU
    return batch_count * chunk_count * chunk_length / (time.perf_counter() - start_time)


def compare_with_autograd(corpus: SyntheticCorpus) -> None:
    if DEVICE == "cpu":
        torch.set_num_threads(1)
        os.environ["OMP_NUM_THREADS"] = "1"
    block = corpus.block.slice_tokens(range(MAX_BATCH_TOKENS))
    chunks = cut_documents(replace(block, tokens=np.minimum(block.tokens, VOCABULARY_SIZE)))
    counts = np.bincount(chunks.tokens, minlength=VOCABULARY_SIZE + 1) + 1
    for settings in {"dim": 16}, {"dim": 32}, {"rank": 2}, {}:
        matrices = mpo.Settings(**settings).create_initial_matrices(counts)
        weights = FactorTables.from_matrices(matrices).copy_to_device("cuda" if DEVICE == "cuda" else None)
        lexloom_rate = len(chunks.tokens) / measure_gradient_seconds(weights, chunks)
        line = f"{settings} on {DEVICE}: {lexloom_rate / 1e6:.2f}M"
        if matrices.is_dense:
            measurements = [
                partial(measure_autograd_rate, matrices.to_dense(), chunks.tokens, *shape)
                for shape in BATCH_SHAPES[DEVICE]
            ]
            autograd_rate = max(measure(0) and measure(2) for measure in measurements)  # the first call warms up
            line += f", autograd {autograd_rate / 1e6:.3f}M, {lexloom_rate / autograd_rate:.1f} times"
        print(line, flush=True)


def measure_gradient_seconds(weights: FactorTables, chunks: TokenBlock) -> float:
    """Return the time for the index and the gradient of one batch."""
    kernel, gradient = create_kernel(weights, 0.1), weights.create_zeros()

    def evaluate() -> None:
        for part in split_by_workspace(chunks, weights):
            kernel.evaluate(kernel.build_index(part), gradient)

    return float(np.median(timeit.repeat(evaluate, number=1, repeat=3)))


if __name__ == "__main__":
    compare_with_autograd(SyntheticCorpus(get_data_directory("enwiki")))
