"""Holds a group of windows on the device, where batches are built and vectors are pooled without synchronization."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from lexloom.arrays import Array, compute_offsets
from lexloom.pretrained.mirrored_mask import MirroredMask
from lexloom.pretrained.sliding_windows import Windows


@dataclass(frozen=True)
class Batch:
    window_indices: Array
    ids: Any  # (windows, tokens), padded on the right
    mask: Any
    pooled_spans: Any  # (windows, 2, 2): the content span and the prompt span

    def average_tokens(self, token_vectors: Any) -> Any:
        """Return the float32 mean of each window's content and prompt."""
        positions = torch.arange(token_vectors.shape[1], device=token_vectors.device)
        in_span = (self.pooled_spans[..., :1] <= positions) & (positions < self.pooled_spans[..., 1:])
        weights = (in_span[:, :1] | in_span[:, 1:]).float()
        return torch.bmm(weights, token_vectors.float())[:, 0] / weights.sum(dim=2).clamp(min=1)


class DeviceWindows:
    """The rows of this class are the windows in order of descending length."""

    def __init__(self, windows: Windows, device: str, pad_token_id: int) -> None:
        self._pad_token_id = pad_token_id
        self._has_long_texts = len(windows.content_spans) > windows.text_count
        self._window_indices = np.argsort(-windows.lengths, kind="stable")
        self.lengths = windows.lengths[self._window_indices]
        row_by_window = np.empty_like(self._window_indices)
        row_by_window[self._window_indices] = np.arange(len(row_by_window))
        token_counts = np.diff(windows.content_spans).ravel().clip(min=1)
        text_token_counts = np.add.reduceat(token_counts, windows.text_offsets[:-1])
        arrays = (
            windows.block.tokens,
            np.column_stack((windows.block.offsets[self._window_indices], self.lengths)),
            np.stack((windows.content_spans, windows.prompt_spans), axis=1)[self._window_indices],
            row_by_window,
            np.stack((token_counts, text_token_counts.repeat(np.diff(windows.text_offsets)))),
            windows.text_offsets,
        )
        self._ids, self._id_ranges, self._spans, self._row_by_window, self._token_counts, self._text_offsets = (
            _upload_arrays(arrays, device)
        )

    def build_batch(self, rows: slice) -> Batch:
        lengths = self.lengths[rows]
        positions = torch.arange(int(lengths[0]), device=self._ids.device)
        mask = positions < self._id_ranges[rows, 1:]
        id_indices = (self._id_ranges[rows, :1] + positions).clamp_(max=len(self._ids) - 1)
        ids = self._ids.index_select(0, id_indices.view(-1)).view(mask.shape)
        if lengths[-1] < lengths[0]:
            ids.masked_fill_(~mask, self._pad_token_id)
        host_mask = torch.from_numpy(np.arange(lengths[0]) < lengths[:, None])
        return Batch(
            self._window_indices[rows], ids, MirroredMask.from_masks(mask.long(), host_mask), self._spans[rows]
        )

    def combine_vectors(self, row_vectors: Any, *, restore_norm: bool) -> Any:
        """Return for each text the mean of its windows' vectors, weighted by their content tokens.

        Averaging shrinks the norm. `restore_norm` scales the result to the mean norm of the windows' vectors.
        """
        if not self._has_long_texts:
            return row_vectors[self._row_by_window]
        weights = self._token_counts[0] / self._token_counts[1]

        def average_rows(rows: Any) -> Any:
            # Unlike index_add, this is deterministic on a GPU.
            return functional.embedding_bag(
                self._row_by_window, rows, self._text_offsets[:-1], mode="sum", per_sample_weights=weights
            )

        vectors = average_rows(row_vectors)
        if not restore_norm:
            return vectors
        norms = vectors.norm(dim=1, keepdim=True)
        is_scaled = (self._text_offsets.diff()[:, None] > 1) & (norms > 0)
        return vectors * torch.where(is_scaled, average_rows(row_vectors.norm(dim=1, keepdim=True)) / norms, 1)


def _upload_arrays(arrays: Sequence[Array], device: str) -> list[Any]:
    """Return int64 tensors on `device`, through one transfer."""
    offsets = compute_offsets([array.size for array in arrays]).tolist()
    host_buffer = torch.empty(offsets[-1], dtype=torch.int64)
    np.concatenate([array.ravel() for array in arrays], out=host_buffer.numpy())
    buffer = host_buffer.to(device, non_blocking=True)
    return [buffer[start : start + array.size].view(array.shape) for start, array in zip(offsets, arrays, strict=False)]


def defer_download(tensor: Any) -> Callable[[], Array]:
    """Return a function that waits for the device and copies `tensor`, so that more work can be queued before."""
    return lambda: tensor.cpu().numpy()
