"""The settings, initialization and postprocessing that word and graph embeddings have in common."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from lexloom.arrays import Array
from lexloom.mpo.initialization import copy_matrices, create_random_matrices
from lexloom.mpo.matrices import Matrices, adjoint
from lexloom.mpo.optimizer import Curve
from lexloom.mpo.polarizers import evaluate_spectral_radius, make_schatten_polarizer, polarize_matrices
from lexloom.mpo.potentials import Potential, Schatten, SpectralRadius
from lexloom.mpo.projection import MAX_FLAT_VECTOR_DIM, compute_flat_vectors, fit_projection
from lexloom.mpo.schedules import measure_change
from lexloom.mpo.space import MpoSpace
from lexloom.mpo.tables import compute_padded_width
from lexloom.mpo.tiers import TieredMatrices, TierShape
from lexloom.settings import Footprint, MethodSettings
from lexloom.text.blocks import Vocabulary
from lexloom.text.tokenizer import Tokenizer
from lexloom.utils.threads import limit_library_threads

MAX_DIM = 256
MAX_STEPS = 100_000
NODE_NAME_TOKENIZER = Tokenizer(lowercase=False, rules=1)  # names are identifiers, so they are not folded
MAX_DENSE_DIM = 32
_DEFAULT_RANK = 2  # above MAX_DENSE_DIM

PotentialName = Literal["N0", "N1", "N2", "N3"]


class MpoSettings(MethodSettings):
    dim: int = Field(128, ge=1, le=MAX_DIM)
    rank: int | None = Field(None, ge=1, le=MAX_DIM)
    field: Literal["complex", "real"] = "complex"
    potential: PotentialName = "N0"
    p: float = Field(2, gt=1, le=16)
    q: float = Field(1, ge=0.5, le=4)
    beta: float = Field(0.5, ge=0, le=1)
    form: Literal["normalized", "amplified"] = "normalized"
    polarizer: Literal["M0", "M1"] = "M0"
    polarizer_p: float = Field(2, ge=1, le=16)
    passes: int = Field(60, ge=1, le=1000)
    steps: int = Field(250, ge=1, le=MAX_STEPS)
    seed: int = Field(0, ge=0, lt=2**32)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.rank and self.rank > self.dim:
            raise ValueError(f"rank is {self.rank}, but cannot exceed dim, which is {self.dim}")
        self.reject_unused_keys("potential", {"p": ("N1", "N2", "N3"), "q": ("N2", "N3"), "beta": ("N3",)})
        self.reject_unused_keys("polarizer", {"polarizer_p": ("M0",)})
        return self

    @property
    def reduced_rank(self) -> int | None:
        """The rank of the factors, or None for dense matrices."""
        rank = self.rank or (self.dim if self.dim <= MAX_DENSE_DIM else _DEFAULT_RANK)
        return None if rank == self.dim else rank

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.complex64 if self.field == "complex" else np.float32)

    def plan_tiers(self, matrix_count: int) -> list[TierShape] | None:
        """Return the ranks of the matrices, the last of which is for unknown words, or None if they are dense."""
        return [TierShape(matrix_count, self.reduced_rank)] if self.reduced_rank else None

    def compute_weight_bytes(self, word_count: int) -> int:
        shapes = self.plan_tiers(word_count + 1)
        if not shapes:
            return (word_count + 1) * self.dim**2 * self.dtype.itemsize
        row_count = sum(2 * size * rank for size, rank in shapes)
        return row_count * compute_padded_width(self.dim, self.dtype) * self.dtype.itemsize

    def estimate_footprint(self, word_count: int) -> Footprint:
        matrix_bytes = self.compute_weight_bytes(word_count)
        vector_bytes = 4 * MAX_FLAT_VECTOR_DIM * word_count
        return Footprint(
            memory_bytes=8 * matrix_bytes + 2 * vector_bytes + 50_000 * self.dim**2,
            storage_bytes=matrix_bytes + vector_bytes + 4 * MAX_FLAT_VECTOR_DIM * self.dim**2,
        )

    def create_potential(self) -> Potential:
        if self.potential == "N0":
            return SpectralRadius()
        return Schatten(self.p, self.q, self.beta if self.potential == "N3" else 0.0)

    def create_initial_matrices(self, counts: Array) -> TieredMatrices:
        squared_norms = (counts / counts.sum()) ** (2 * self.create_potential().degree)
        return create_random_matrices(squared_norms, self.dim, self.plan_tiers(len(counts)), self.dtype, self.seed)

    def create_warm_start_matrices(self, space: MpoSpace | None, counts: Array, words: list[str]) -> TieredMatrices:
        """Initialize from `space`, which has these settings, since two random starts seldom reach the same optimum."""
        matrices = self.create_initial_matrices(counts)
        if space is None:
            return matrices
        potential = self.create_potential()
        row_pairs = [(row, space.row(word)) for row, word in enumerate(words) if word in space]
        row_pairs.append((len(words), len(space.words)))  # the out-of-vocabulary matrix
        rows, previous_rows = np.array(row_pairs).T
        probabilities = counts[rows] / counts.sum()
        scales = np.zeros(len(space.matrices))
        scales[previous_rows] = probabilities**potential.degree if self.form == "normalized" else np.sign(probabilities)
        previous = space.matrices.scale_by(scales)
        if space.basis is not None:
            previous = previous.multiply_left_right(adjoint(space.basis), space.basis)
        # New words start at the scale of the retained ones.
        norm_ratio = previous.compute_norms().sum() / (matrices.compute_norms()[rows].sum() or 1)
        matrices = matrices.scale_by(np.full(len(matrices), norm_ratio or 1))
        copy_matrices(previous, previous_rows, matrices, rows)
        with limit_library_threads():
            return potential.unbalance_basis(matrices)

    def build_space(
        self,
        matrices: TieredMatrices,
        curve: Curve,
        counts: Array,
        vocabulary: Vocabulary,
        tokenizer: Tokenizer,
        previous: MpoSpace | None,
    ) -> MpoSpace:
        """Postprocess the trained matrices, in amplified form. `counts[-1]` is the out-of-vocabulary count."""
        potential = self.create_potential()
        probabilities = counts / counts.sum()
        normalization = np.where(counts > 0, probabilities, 1) ** -potential.degree
        polarizer = make_schatten_polarizer(self.polarizer_p) if self.polarizer == "M0" else evaluate_spectral_radius
        with limit_library_threads():
            matrices = potential.balance_basis(matrices)
            matrices = polarize_matrices(matrices, probabilities * normalization, polarizer)
        if self.form == "normalized":
            matrices = matrices.scale_by(normalization)
        if not counts[-1]:
            _set_unknown_matrix_to_mean(matrices, probabilities * (1 if self.form == "normalized" else normalization))
        word_matrices = matrices.select(slice(-1))
        # New principal components would move the flat vectors far more than a warm start moves the matrices.
        projection = previous.projection if previous and measure_change(vocabulary, previous) < 1 else None
        if projection is None:
            projection = fit_projection(word_matrices)
        vectors = compute_flat_vectors(word_matrices, projection)
        return MpoSpace(
            vocabulary.words,
            vectors,
            vocabulary.frequencies,
            tokenizer,
            matrices=matrices,
            curve=curve,
            projection=projection,
        )


def _set_unknown_matrix_to_mean(matrices: TieredMatrices, weights: Array) -> None:
    """Replace the out-of-vocabulary matrix, which is untrained if the corpus has no such token."""
    last_tier = matrices.tiers[-1]
    mean = Matrices((matrices.scale_by(weights).sum_matrices()[None],)).truncate_rank(last_tier.rank)
    for factor, mean_factor in zip(last_tier.factors, mean.factors, strict=True):
        factor[-1:] = mean_factor
