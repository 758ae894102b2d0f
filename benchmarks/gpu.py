"""Checks every GPU code path against the CPU, and times it. Exits with 1 if a check fails.

It imports `lexloom` alone, and needs no network or data: the models have random weights and the corpus is synthetic.
"""

import argparse
import os
import sys
import tempfile
import time
import timeit
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")  # as in a Ray actor; MPO uses a GPU only if this is set

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from threadpoolctl import threadpool_limits

from lexloom.arrays import compute_offsets, normalize_rows
from lexloom.methods import mpo, sentence_transformer, transformer
from lexloom.mpo.gradient import split_by_workspace
from lexloom.mpo.tables import FactorTables
from lexloom.mpo.token_objective import create_kernel
from lexloom.text.blocks import TokenBlock, Vocabulary
from lexloom.text.packed_texts import PackedTexts
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import GroupTokenInput
from lexloom.utils.batching import batch_by_weight

VOCABULARY_SIZE = 30_000
WORDS = [f"w{index}" for index in range(VOCABULARY_SIZE)]
MODEL_SHAPES = {
    "minilm": {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536},
    "bert-base": {"hidden_size": 768, "num_hidden_layers": 12, "intermediate_size": 3072},
}
TEXT_LENGTHS = {"short": (8, 33), "long": (120, 250)}
STREAM_TOKEN_COUNT = 6_000_000


def sample_tokens(token_count: int) -> np.ndarray:
    """Zipf-distributed ids. Every second id depends on the one before it, so that MPO has an order to learn."""
    generator = np.random.default_rng(0)
    tokens = (VOCABULARY_SIZE ** generator.random(token_count)).astype(np.uint32) - 1
    tokens[1::2] = tokens[0::2][: token_count // 2] % 50 + generator.integers(3, size=token_count // 2)
    return tokens


def make_texts(token_count: int, min_length: int, max_length: int, seed: int = 0) -> list[str]:
    lengths = np.random.default_rng(seed).integers(min_length, max_length, 2 * token_count // (min_length + max_length))
    words = np.array(WORDS, object)[sample_tokens(int(lengths.sum()))]
    return [" ".join(text) for text in np.split(words, lengths.cumsum()[:-1])]


def save_models(directory: Path) -> None:
    # Lexloom finds a model's template by comparing the ids of "a" and "the", so they must not both be [UNK].
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "the", *WORDS]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = transformers.BertTokenizer(vocabulary, model_max_length=256)
    configs = {name: transformers.BertConfig(**shape) for name, shape in MODEL_SHAPES.items()}
    configs["gpt2"] = transformers.GPT2Config(n_layer=4)
    torch.manual_seed(0)
    for name, config in configs.items():
        transformers.AutoModel.from_config(config).save_pretrained(directory / name)
        tokenizer.save_pretrained(directory / name)
    for name, shape in MODEL_SHAPES.items():
        layers = [modules.Transformer(str(directory / name)), modules.Pooling(shape["hidden_size"])]
        model = SentenceTransformer(modules=[*layers, modules.Normalize()], prompts={"query": "w7 ", "document": "w9 "})
        model.save(str(directory / f"{name}-sentence"), create_model_card=False)


@contextmanager
def hide_gpu() -> Iterator[None]:
    is_available, torch.cuda.is_available = torch.cuda.is_available, lambda: False
    try:
        yield
    finally:
        torch.cuda.is_available = is_available


def measure_seconds(function: Callable[[], object]) -> float:
    return min(timeit.repeat(function, number=1, repeat=2))


def compute_min_cosine(actual: np.ndarray, expected: np.ndarray) -> float:
    return float((normalize_rows(actual.astype(np.float32)) * normalize_rows(expected)).sum(axis=1).min())


def check_mpo_gradient(directory: Path) -> None:
    tokens = sample_tokens(2_000_000)
    chunks = TokenBlock(tokens, np.append(np.arange(0, len(tokens), 233), len(tokens)))
    counts = np.bincount(tokens, minlength=VOCABULARY_SIZE + 1) + 1
    for dim, field in (128, "complex"), (128, "real"), (16, "complex"), (32, "real"):
        tables = FactorTables.from_matrices(mpo.Settings(dim=dim, field=field).create_initial_matrices(counts))
        results, rates = [], []
        for device in None, "cuda", "cuda":
            weights = tables.copy_to_device(device)
            kernel, gradient = create_kernel(weights, 0.1), weights.create_zeros()
            indices = [kernel.build_index(part) for part in split_by_workspace(chunks, weights)]

            def evaluate(kernel=kernel, indices=indices, gradient=gradient):
                log_sum = sum(kernel.evaluate(index, gradient) for index in indices)
                torch.cuda.synchronize()
                return log_sum

            results.append((evaluate(), gradient.convert_to_numpy().array[:, :-1].copy()))
            rates.append(len(tokens) / measure_seconds(evaluate) / 1e6)
        (expected_log_sum, expected), (log_sum, actual), (_, repeated) = results
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        print(f"  dim {dim} {field}: error {error:.1e}; M tokens/s: GPU {rates[2]:.1f}, CPUs {rates[0]:.2f}")
        np.testing.assert_allclose(log_sum, expected_log_sum, rtol=1e-4)
        assert error < 1e-3
        assert np.array_equal(repeated, actual), "the GPU gradient is not deterministic"


def check_mpo_training(directory: Path) -> None:
    """The default training on 64 million tokens. Two cores take only 8 steps, and the rest is extrapolated."""
    tokens = sample_tokens(64_000_000)
    block = TokenBlock(tokens, compute_offsets(np.full(len(tokens) // 1000, 1000)))
    vocabulary = Vocabulary(WORDS, np.bincount(tokens, minlength=VOCABULARY_SIZE))

    def train(**settings: int) -> tuple[list[float], float, float]:
        """Return the curve, the seconds in all, and the median seconds of a step."""
        times = [time.perf_counter()]
        data = GroupTokenInput(lambda: [(WORDS, block)], len(tokens), vocabulary, Tokenizer())
        space = mpo.train(
            mpo.Settings(**settings), replace(data, log_curve=lambda _: times.append(time.perf_counter()))
        )
        return space.curve["training"], time.perf_counter() - times[0], float(np.median(np.diff(times)))

    gpu_curve, _, _ = train(steps=8)
    curve, gpu_seconds, gpu_step_seconds = train()
    with hide_gpu(), mock.patch.dict(os.environ, OMP_NUM_THREADS="2"), threadpool_limits(2):
        cpu_curve, cpu_seconds, cpu_step_seconds = train(steps=8)
    cpu_seconds += (len(curve) - 8) * cpu_step_seconds
    print(f"  a step: GPU {gpu_step_seconds:.3f} s, two cores {cpu_step_seconds:.2f} s")
    print(f"  {len(curve)} steps and the space: GPU {gpu_seconds:.0f} s, two cores {cpu_seconds:.0f} s")
    np.testing.assert_allclose(gpu_curve, cpu_curve, atol=2e-3)


def check_transformer_outputs(directory: Path) -> None:
    texts = [*make_texts(2000, 8, 33), *make_texts(2000, 200, 700), ""]
    for method, name in (transformer, "gpt2"), (sentence_transformer, "minilm-sentence"):
        settings = method.Settings(model=str(directory / name))
        space = method.train(settings)
        with hide_gpu():
            cpu_space = method.train(settings)
        expected = cpu_space.embed(texts)
        np.testing.assert_allclose(space.embed(texts), expected, atol=1e-4)
        np.testing.assert_allclose(space.trace(texts[-2]).layers, cpu_space.trace(texts[-2]).layers, atol=1e-3)
        for actual, reference in zip(space.encode(texts), cpu_space.encode(texts), strict=True):
            np.testing.assert_allclose(actual.cloud, reference.cloud, atol=1e-3)
        cosine = compute_min_cosine(space.embed(texts[:-1], "auto"), expected[:-1])
        print(f"  {name}: float32 equals the CPU; min cosine with precision=auto {cosine:.6f}")
        assert cosine > 0.999
        (saved := directory / f"saved-{name}").mkdir()
        space.save(saved)
        np.testing.assert_allclose(method.open_space(saved).embed(texts), expected, atol=1e-4)


def check_out_of_memory_recovery(directory: Path) -> None:
    space = transformer.train(transformer.Settings(model=str(directory / "bert-base")))
    texts = make_texts(100_000, *TEXT_LENGTHS["long"])
    expected = space.embed(texts)
    torch.cuda.empty_cache()
    error_count = torch.cuda.memory_stats()["num_ooms"]
    memory_limit_bytes = torch.cuda.memory_reserved() + (200 << 20)
    torch.cuda.set_per_process_memory_fraction(memory_limit_bytes / torch.cuda.mem_get_info()[1])
    try:
        np.testing.assert_allclose(space.embed(texts), expected, atol=1e-4)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    error_count = torch.cuda.memory_stats()["num_ooms"] - error_count
    print(f"  equal vectors after {error_count} out-of-memory errors")
    assert error_count


def check_no_synchronization(directory: Path) -> None:
    """The debug mode warns at each blocking copy or stream synchronization. Only a group's download may do that."""
    texts = [*make_texts(200_000, *TEXT_LENGTHS["short"]), *make_texts(200_000, 100, 700), ""]
    for method, name in (transformer, "gpt2"), (transformer, "minilm"), (sentence_transformer, "minilm-sentence"):
        space = method.train(method.Settings(model=str(directory / name)))
        for precision in "float32", "auto":
            expected = space.embed(texts, precision)  # the first call with "auto" runs the probes
            with warnings.catch_warnings(record=True) as caught_warnings:
                warnings.simplefilter("always")
                torch.cuda.set_sync_debug_mode("warn")
                try:
                    results = list(space.embed_batches([texts] * 3, precision))
                finally:
                    torch.cuda.set_sync_debug_mode("default")
            sync_count = sum("called a synchronizing" in str(warning.message) for warning in caught_warnings)
            assert sync_count <= len(results), f"{sync_count} synchronizations for {len(results)} groups"
            for vectors in results:
                np.testing.assert_array_equal(vectors, expected)
        print(f"  {name}: no batch synchronizes, and repeated batches give identical vectors")


def measure_stream_rate(space, lengths: tuple[int, int], seed: int) -> float:
    """Return M tokens/s of `embed_batches`. Each seed gives new batch shapes, for which a kernel may need a plan."""
    texts = make_texts(STREAM_TOKEN_COUNT, *lengths, seed)
    batches = list(map(PackedTexts.from_texts, batch_by_weight(texts, len, 3_000_000)))
    return STREAM_TOKEN_COUNT / timeit.timeit(lambda: list(space.embed_batches(batches, "auto")), number=1) / 1e6


def iter_workloads(directory: Path) -> Iterator[tuple[str, str, object, tuple[int, int]]]:
    """Yield a label, the model's path, its space after a warm-up, and the range of text lengths."""
    for name in MODEL_SHAPES:
        path = str(directory / f"{name}-sentence")
        space = sentence_transformer.train(sentence_transformer.Settings(model=path))
        for kind, lengths in TEXT_LENGTHS.items():
            space.embed(make_texts(200_000, *lengths), "auto")
            yield f"{name}, {kind} texts", path, space, lengths


def check_embedding_throughput(directory: Path) -> None:
    token_count = 1_000_000
    for label, path, space, lengths in iter_workloads(directory):
        baseline, texts = SentenceTransformer(path).half(), make_texts(token_count, *lengths)
        rate = token_count / measure_seconds(partial(space.embed, texts, "auto")) / 1e6
        baseline_seconds = min(
            measure_seconds(partial(baseline.encode_document, texts, batch_size=size)) for size in (128, 512, 2048)
        )
        stream_rate = measure_stream_rate(space, lengths, seed=1)
        print(
            f"  {label}, M tokens/s: embed_batches {stream_rate:.2f}, embed {rate:.2f}, "
            f"sentence-transformers in float16 {token_count / baseline_seconds / 1e6:.2f}"
        )


def check_batch_settings(directory: Path) -> None:
    """Time the alternatives to the default batch size and attention kernels."""
    has_cudnn_attention = torch.backends.cuda.cudnn_sdp_enabled()
    try:
        for label, _, space, lengths in iter_workloads(directory):
            for use_cudnn in True, False:
                torch.backends.cuda.enable_cudnn_sdp(use_cudnn)
                rates = []
                for token_count in 32_768, 65_536, 131_072:
                    space._batch_runner.max_batch_tokens = token_count
                    rates.append(f"{token_count}: {measure_stream_rate(space, lengths, seed=token_count):.2f}")
                print(f"  {label}, cuDNN attention {use_cudnn}, M tokens/s by batch tokens: {', '.join(rates)}")
    finally:
        torch.backends.cuda.enable_cudnn_sdp(has_cudnn_attention)


CHECKS = {name.removeprefix("check_"): check for name, check in globals().items() if name.startswith("check_")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)}; all by default")
    names = parser.parse_args().checks or CHECKS
    if not torch.cuda.is_available():
        sys.exit("No CUDA device is available.")
    sys.stdout.reconfigure(line_buffering=True)
    transformers.logging.disable_progress_bar()
    print(f"{torch.cuda.get_device_name()}, {os.cpu_count()} CPUs, torch {torch.__version__}")
    failed_names = []
    with tempfile.TemporaryDirectory() as directory:
        save_models(Path(directory))
        for name in names:
            print(name)
            try:
                CHECKS[name](Path(directory))
            except Exception:
                traceback.print_exc()
                failed_names.append(name)
    sys.exit(f"Failed: {', '.join(failed_names)}" if failed_names else 0)


if __name__ == "__main__":
    main()
