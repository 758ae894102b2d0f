"""A bank of clauses, and the machine that trains one. Reading clauses requires only numpy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from lexloom.arrays import Array

LiteralKind = Literal["present", "absent", "both"]
ProgressRange = tuple[float, float]

_DECAY_FRACTION = 0.3  # the feedback rate decays linearly to zero over this final fraction of the training
_REGISTER_BITS = 512  # the vector width of `lexloom.numerics.simd`
_NOISE_WORD_COUNT = 2048
_BATCH_CLAUSE_OUTPUTS = 1 << 20


class Examples(NamedTuple):
    """An example is a range of rows, and a row is a set of features. A clause fires if any row satisfies it."""

    features: Array  # int32
    row_offsets: Array  # int64 offsets into the features
    example_offsets: Array  # int64 offsets into the rows

    @classmethod
    def from_sparse_matrix(cls, matrix: Any, example_offsets: Array | None = None) -> Self:
        """Convert a CSR matrix without duplicate entries. By default, each row is an example."""
        if example_offsets is None:
            example_offsets = np.arange(matrix.shape[0] + 1)
        return cls(matrix.indices.astype(np.int32, copy=False), matrix.indptr.astype(np.int64), example_offsets)

    def get_read_only_views(self) -> tuple[Array, ...]:
        """Return read-only views, so that numba compiles one signature for writable and read-only inputs."""
        views = tuple(array.view() for array in self)
        for view in views:
            view.flags.writeable = False
        return views


@dataclass(frozen=True)
class LiteralLayout:
    """The bit layout of a clause's literals in 64-bit words."""

    feature_count: int
    literal_kind: LiteralKind

    @property
    def literal_offsets(self) -> tuple[int, int]:
        """The first word of the present literals and of the absent literals, or -1 for an unused kind."""
        return {"present": (0, -1), "absent": (-1, 0), "both": (0, self._padded_bit_count // 64)}[self.literal_kind]

    @property
    def present_word_count(self) -> int:
        return self._padded_bit_count // 64 * (self.literal_kind != "absent")

    @cached_property
    def valid_mask(self) -> Array:
        """The bits that are literals, as opposed to padding."""
        [mask] = self.pack_literals(np.ones((1, self.feature_count), bool))
        return np.tile(mask, 2 if self.literal_kind == "both" else 1)

    def pack_literals(self, features: Array) -> Array:
        """Pack a boolean array of shape (clauses, features) into the words of one kind of literal."""
        padded = np.pad(features, [(0, 0), (0, self._padded_bit_count - self.feature_count)])
        return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.uint64)

    def unpack_literals(self, included: Array) -> tuple[Array, Array]:
        """Return the features that must be present and that must be absent, each of shape (clauses, features)."""
        bits = np.unpackbits(included.view(np.uint8), axis=1, bitorder="little").view(bool)
        no_literals = np.broadcast_to(False, (len(bits), self.feature_count))
        present, absent = (
            bits[:, 64 * offset : 64 * offset + self.feature_count] if offset >= 0 else no_literals
            for offset in self.literal_offsets
        )
        return present, absent

    @property
    def _padded_bit_count(self) -> int:
        return max(1, -(-self.feature_count // _REGISTER_BITS)) * _REGISTER_BITS


@dataclass(frozen=True)
class ClauseBank:
    layout: LiteralLayout
    included: Array  # (clauses, words), uint64
    weights: Array  # (outputs, clauses), int32

    def evaluate_clauses(self, examples: Examples, example_indices: Array) -> Array:
        """Return whether each clause fires, of shape (len(example_indices), clauses). An empty clause always fires."""
        from lexloom.tsetlin import automata

        views = examples.get_read_only_views()
        return automata.evaluate_clauses(
            self.included, self.layout.valid_mask, self.layout.literal_offsets, views, example_indices
        )

    def compute_votes(self, examples: Examples, example_indices: Array) -> Array:
        """Return, for each example, the sum of the first output's weights over the clauses that fire."""
        batch_count = 1 + len(example_indices) * len(self.included) // _BATCH_CLAUSE_OUTPUTS
        votes = [
            np.einsum("ec,c->e", self.evaluate_clauses(examples, batch), self.weights[0])
            for batch in np.array_split(example_indices, batch_count)
        ]
        return np.concatenate(votes)


class TsetlinMachine:
    """Trains a `ClauseBank`. Every automaton starts in state 127, one increment below including its literal."""

    def __init__(
        self,
        layout: LiteralLayout,
        clause_count: int,
        *,
        margin: int,
        specificity: float,
        max_literals: int | None = None,
        output_count: int = 1,
        rng: np.random.Generator,
    ) -> None:
        from lexloom.tsetlin.automata import LOWER_PLANE_COUNT

        word_count = len(layout.valid_mask)
        signs = np.resize(np.array([1, -1], np.int32), (output_count, clause_count))
        self.bank = ClauseBank(layout, _allocate_aligned((clause_count, word_count), 0), rng.permuted(signs, axis=1))
        self._lower_planes = _allocate_aligned((clause_count, word_count * LOWER_PLANE_COUNT), np.iinfo(np.uint64).max)
        self._margin = margin
        self._max_literals = max_literals or 0
        self._rng = rng
        # Each feedback reads its Bernoulli samples from a random offset in this buffer.
        samples = rng.random(64 * (word_count + _NOISE_WORD_COUNT), np.float32) < 1 / specificity
        self._noise_bits = np.packbits(samples).view(np.uint64)

    def train_on_examples(
        self,
        examples: Examples,
        example_indices: Array,
        is_positive: Array,
        outputs: Array | int = 0,
        progress_range: ProgressRange = (0, 0),
    ) -> None:
        """Run one training step for each of `example_indices`, as a positive or negative example of one output.

        `progress_range` locates these steps in the whole training, from 0 to 1. The feedback rate decays toward 1,
        so that the last few examples do not bias every vote.
        """
        from lexloom.tsetlin import automata

        labels = np.where(is_positive, 1, -1)
        steps = np.column_stack(np.broadcast_arrays(example_indices, outputs, labels)).astype(np.int64)
        seed = int(self._rng.integers(2**63))
        progress = np.linspace(*progress_range, len(steps), endpoint=False)
        rates = np.minimum(1, (1 - progress) / _DECAY_FRACTION)
        automata.train_clauses(
            self.bank.included,
            self._lower_planes,
            self.bank.weights,
            self.bank.layout.valid_mask,
            self.bank.layout.literal_offsets,
            examples.get_read_only_views(),
            steps,
            rates,
            self._noise_bits,
            self._margin,
            self._max_literals,
            seed,
        )


def _allocate_aligned(shape: tuple[int, int], fill_value: int) -> Array:
    """Return a uint64 array aligned to a cache line, because a load that spans two lines takes twice as long."""
    size = shape[0] * shape[1]
    buffer = np.full(size + 8, fill_value, np.uint64)
    start = -buffer.ctypes.data % 64 // 8
    return buffer[start : start + size].reshape(shape)
