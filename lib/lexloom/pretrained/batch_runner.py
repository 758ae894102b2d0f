"""Runs windows through a model in batches of similar length, with a limit on the tokens per batch."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from lexloom.arrays import Array
from lexloom.errors import LexloomError
from lexloom.pretrained.device_windows import Batch, DeviceWindows
from lexloom.pretrained.torch_backend import limit_torch_threads
from lexloom.utils.progress import ProgressCallback
from lexloom.utils.threads import get_thread_count, map_threads

_MIN_BATCHES_PER_THREAD = 4
_MAX_PADDING_FRACTION = 1 / 32  # of a full batch; that much padding costs about as much as starting another batch
_GPU_BATCH_TOKENS = 65_536
# On a CPU, larger batches exceed the cache. A narrow model needs more tokens to amortize the cost of a call.
_CPU_BATCH_ACTIVATIONS = 1024 * 384
_MIN_CPU_BATCH_TOKENS = 1024


def get_max_batch_tokens(device: str, hidden_size: int | None) -> int:
    if device != "cpu":
        return _GPU_BATCH_TOKENS
    token_count = _CPU_BATCH_ACTIVATIONS // hidden_size if hidden_size else 0
    return min(max(token_count, _MIN_CPU_BATCH_TOKENS), _GPU_BATCH_TOKENS)


@dataclass
class BatchRunner:
    device: str
    max_batch_tokens: int  # permanently halved whenever the GPU runs out of memory

    def run[Result](
        self, windows: DeviceWindows, forward: Callable[[Batch], Result], on_progress: ProgressCallback | None = None
    ) -> list[Result]:
        """Return the result of `forward` for each batch, in the order of the rows of `windows`."""
        token_counts = windows.lengths.cumsum()
        # On a CPU, one batch per core is faster than intra-op parallelism.
        min_token_count = _MIN_BATCHES_PER_THREAD * get_thread_count() * self.max_batch_tokens
        use_threads = self.device == "cpu" and token_counts[-1] >= min_token_count
        map_batches = map_threads if use_threads else map
        batches = self.iter_batches(windows.lengths, slice(0, len(windows.lengths)))
        results: list[Result] = []
        with limit_torch_threads() if use_threads else nullcontext():
            for rows, batch_results in map_batches(partial(self._run_with_retry, windows, forward), batches):
                results += batch_results
                if on_progress:
                    on_progress(float(token_counts[rows.stop - 1] / token_counts[-1]))
        return results

    def iter_batches(self, lengths: Array, rows: slice) -> Iterator[slice]:
        """Split `rows` of `lengths`, which must be in descending order."""
        start = rows.start
        while start < rows.stop:
            max_length = int(lengths[start])
            candidates = lengths[start : min(rows.stop, start + max(1, self.max_batch_tokens // max_length))]
            # If half of the candidates have the same length, they form a batch: attention is faster without a mask.
            is_uniform = candidates[len(candidates) // 2] == max_length
            max_padding = 0 if is_uniform else _MAX_PADDING_FRACTION * self.max_batch_tokens
            stop = start + int(np.searchsorted((max_length - candidates).cumsum(), max_padding, "right"))
            yield slice(start, stop)
            start = stop

    def _run_with_retry[Result](
        self, windows: DeviceWindows, forward: Callable[[Batch], Result], rows: slice
    ) -> tuple[slice, list[Result]]:
        """Run a batch, and split it recursively if the GPU runs out of memory."""
        # The retry is outside the handler, because the error's traceback references the batch's tensors.
        with suppress(torch.OutOfMemoryError), torch.inference_mode():
            return rows, [forward(windows.build_batch(rows))]
        window_count, max_length = rows.stop - rows.start, int(windows.lengths[rows.start])
        if window_count == 1:
            raise LexloomError(f"The GPU has too little memory for one window of {max_length} tokens.")
        self.max_batch_tokens = window_count * max_length // 2
        halves = self.iter_batches(windows.lengths, rows)
        return rows, [result for half in halves for result in self._run_with_retry(windows, forward, half)[1]]
