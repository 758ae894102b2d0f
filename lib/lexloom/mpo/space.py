"""A space with a matrix for each word. Querying it requires only numpy."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypedDict

import numpy as np

from lexloom.arrays import Array, load_memory_mapped
from lexloom.errors import InputError, LexloomError
from lexloom.mpo.grammar import (
    compute_grammar_score,
    compute_prefix_products,
    compute_transition_scores,
    fill_blanks_by_annealing,
)
from lexloom.mpo.matrices import Matrices, adjoint
from lexloom.mpo.projection import flatten_to_real
from lexloom.mpo.tiers import TieredMatrices
from lexloom.spaces import Encoding, ReportTable, SpaceDescription, Trace, check_layer, validate_texts
from lexloom.spaces.words import WordSpace
from lexloom.utils.batching import batch_by_weight

BLANK = "_"
MAX_BLANKS = 200
_FREQUENT_WORD_COUNT = 5000
_PHASE_REFERENCE_WORD_COUNT = 200
_MAX_BATCH_ELEMENTS = 1 << 22


class Sense(TypedDict):
    """One rank-1 component of a word's matrix."""

    share: float  # its fraction of the matrix's squared Frobenius norm
    before: list[str]  # the words that score highest before it, in descending order
    after: list[str]  # the same after it


class GrammarResult(TypedDict):
    """The result of `MpoSpace.grammar`."""

    score: float | None  # None for fewer than two words
    words: list[str]
    fits: list[float]  # the transition scores; entry i is that of word i + 1, given the preceding words
    weakest: list[int]  # indices into `fits`, in ascending order of score
    unknown: list[str]  # the distinct out-of-vocabulary words


@dataclass(frozen=True)
class ContextualEmbeddings:
    """The result of `MpoSpace.contexts`. Vectors are L2-normalized, and a word's matrix is Σ σₖ·uₖ·vₖ*."""

    words: list[str]
    left: Array  # (words, dim): u·f(a₁)…f(aᵢ)
    right: Array  # (words, dim): f(aᵢ)…f(aₙ)·v
    values: Array  # (words, rank): σ
    from_left: Array  # (words, rank): the left context before the word, times each uₖ
    from_right: Array  # (words, rank): each vₖ*, times the right context after the word
    left_vectors: Array  # (words, rank, dim): uₖ
    right_vectors: Array  # (words, rank, dim): vₖ


@dataclass(frozen=True, eq=False, kw_only=True)
class MpoSpace(WordSpace):
    """A word space with a square matrix for each word.

    `matrices` has one matrix for each of `words`, and a last one for all out-of-vocabulary words. `vectors` holds real
    projections of the matrices, which `embed` and `analogy` use. `curve` has the objective before each step, under the
    keys "training" and "held_out". `basis` is the unitary U by which alignment mapped each f to U·f·U*, or None.
    `held_out_fraction` is the fraction of chunks, by their hashes, that neither it nor its warm start has seen.
    `projection` made `vectors` before alignment, and a warm start uses it again.
    """

    matrices: TieredMatrices = field(repr=False)
    curve: dict[str, list[float]] = field(repr=False)
    basis: Array | None = field(default=None, repr=False)
    projection: Array | None = field(default=None, repr=False)
    held_out_fraction: float = field(default=0, repr=False)

    @classmethod
    def open(cls, directory: Path) -> Self:
        metadata = json.loads((directory / "mpo.json").read_bytes())
        tiers = tuple(
            Matrices(
                tuple(load_memory_mapped(_get_path(directory, tier, index)) for index in range(metadata["factors"]))
            )
            for tier in range(metadata.get("tiers", 1))
        )
        basis_path, projection_path = directory / "basis.npy", directory / "projection.npy"
        basis = np.load(basis_path) if basis_path.exists() else None
        base_fields = vars(WordSpace.open(directory))
        return cls(
            **base_fields,
            matrices=TieredMatrices(tiers),
            curve=metadata["curve"],
            basis=basis,
            projection=load_memory_mapped(projection_path) if projection_path.exists() else None,
            held_out_fraction=metadata.get("held_out_fraction", 0),
        )

    @property
    def format_version(self) -> int:
        return max(super().format_version, 3 if len(self.matrices.tiers) > 1 else 1)

    def save(self, directory: Path) -> None:
        super().save(directory)
        tiers = self.matrices.tiers
        for tier_index, tier in enumerate(tiers):
            for index, factor in enumerate(tier.factors):
                if not np.isfinite(factor).all():
                    raise LexloomError("Training gave matrices that are not finite, so the space was not saved.")
                np.save(_get_path(directory, tier_index, index), np.ascontiguousarray(factor))
        metadata = {"factors": len(tiers[0].factors), "tiers": len(tiers), "curve": self.curve}
        (directory / "mpo.json").write_text(json.dumps(metadata | {"held_out_fraction": self.held_out_fraction}))
        for name, array in ("basis", self.basis), ("projection", self.projection):
            if array is not None:
                np.save(directory / f"{name}.npy", array)

    def change_basis(self, basis: Array) -> Self:
        combined_basis = basis if self.basis is None else basis @ self.basis
        return replace(self, matrices=self.matrices.multiply_left_right(basis, adjoint(basis)), basis=combined_basis)

    def original(self) -> Self:
        """Return the space as it was trained, without the rotation and the change of basis from alignment."""
        space = super().original()
        return space if self.basis is None else replace(space.change_basis(adjoint(self.basis)), basis=None)

    def describe(self) -> SpaceDescription:
        rows = [
            [word, f"{sense['share']:.0%}", ", ".join(sense["before"]), ", ".join(sense["after"])]
            for word in self.select_probe_words()[:6]
            for sense in self.senses(word, 2, 6)
        ]
        title, columns = "Senses, with the words that fit around each", ["", "Share", "Before", "After"]
        return SpaceDescription(exhibits=[ReportTable(title=title, columns=columns, rows=rows)], curve=self.curve)

    def matrix(self, word: str) -> Array:
        """Return the matrix of `word`, with shape (dim, dim). Raise InputError if it is not in the vocabulary."""
        return self.matrices[self.row(word)].to_dense()

    def neighbors_of(self, words: Sequence[str], k: int = 10) -> list[list[tuple[str, float]]]:
        """Return the `k` nearest neighbors of each of `words`, as (word, absolute cosine of the matrices).

        Raise InputError if a word is not in the vocabulary, or `k` is below 1.
        """
        rows = [self.row(word) for word in validate_texts(words)]
        neighbors: dict[int, list[tuple[str, float]]] = {}
        for _, tier, tier_rows in self.matrices.iter_tier_rows(distinct_rows := np.unique(np.array(rows, np.intp))):
            batch_size = max(1, _MAX_BATCH_ELEMENTS // max(len(self.words), tier.rank * tier.dim))
            for start in range(0, len(tier_rows), batch_size):
                queries = tier[tier_rows[start : start + batch_size]]
                for products in np.hstack(list(map(queries.compute_pairwise_inner_products, self.matrices.blocks))):
                    row = int(distinct_rows[len(neighbors)])
                    cosines = np.minimum(1, np.abs(products) * self._inverse_norms * self._inverse_norms[row])
                    neighbors[row] = self._select_top_words(cosines[:-1], k, [row])
        return [neighbors[row] for row in rows]

    def compute_similarities(self, first: Sequence[int], second: Sequence[int]) -> Array:
        products = np.abs(self.matrices[first].compute_inner_products(self.matrices[second]))
        return np.minimum(1, products * self._inverse_norms[first] * self._inverse_norms[second])

    def senses(self, word: str, count: int = 3, k: int = 8) -> list[Sense]:
        """Return up to `count` leading rank-1 components of the matrix of `word`, from its SVD.

        Each lists the `k` words that score highest before it and after it, among the 5000 most frequent.
        Raise InputError if `word` is not in the vocabulary, or `k` is below 1.
        """
        left, singular_values, right = self.compute_unit_matrices(np.array([self.row(word)]))[:].svd()
        candidates = self.compute_unit_matrices(slice(min(_FREQUENT_WORD_COUNT, len(self.words))))

        def select_words(products: TieredMatrices) -> list[str]:
            return [candidate for candidate, _ in self._select_top_words(products.compute_norms(), k, [])]

        return [
            Sense(
                share=float(singular_value**2),
                before=select_words(candidates.multiply_left_right(None, left[0, :, [index]].T)),
                after=select_words(candidates.multiply_left_right(right[0, [index]])),
            )
            for index, singular_value in enumerate(singular_values[0, :count])
        ]

    def score(self, texts: Sequence[str]) -> Array:
        """Return the local-grammar score of each text, from 0 to 1, with shape (len(texts),).

        The score is NaN for a text of fewer than two words. Raise InputError unless `texts` is a sequence of strings.
        """
        tokenized_texts = [self.tokenizer.split(text) for text in validate_texts(texts)]
        return np.array([compute_grammar_score(scores) for scores in self._score_transitions(tokenized_texts)])

    def grammar(self, text: str, weakest: int = 3) -> GrammarResult:
        """Return the score of `text`, the score of each transition, and the indices of the `weakest` lowest."""
        words = self.tokenizer.split(text)
        [scores] = self._score_transitions([words])
        return GrammarResult(
            score=compute_grammar_score(scores) if len(scores) else None,
            words=words,
            fits=scores.tolist(),
            weakest=np.argsort(scores, kind="stable")[:weakest].tolist(),
            unknown=[word for word in dict.fromkeys(words) if word not in self._row_by_word],
        )

    def generate(self, length: int = 8, *, seed: int = 0, commonest: int = _FREQUENT_WORD_COUNT) -> str:
        """Return a text of `length` words with a high score. `seed` and `commonest` are those of `fill`.

        Raise InputError unless `length` is from 2 to 200.
        """
        if not 2 <= length <= MAX_BLANKS:
            raise InputError(f"length must be from 2 to {MAX_BLANKS}, got {length}.")
        return self.fill(BLANK * length, seed=seed, commonest=commonest)

    def fill(self, text: str, *, seed: int = 0, commonest: int = _FREQUENT_WORD_COUNT) -> str:
        """Replace each underscore in `text` with a word, and return the tokens joined by spaces.

        Simulated annealing from the random `seed` maximizes the score over the `commonest` most frequent words.
        Raise InputError unless `text` has at least two tokens, of which 1 to 200 are underscores, `commonest` is
        positive and `seed` is non-negative.
        """
        first_segment, *segments = text.split(BLANK)
        words = list(self.tokenizer.split(first_segment))
        for segment in segments:
            words += [BLANK, *self.tokenizer.split(segment)]
        blanks = np.array([index for index, word in enumerate(words) if word == BLANK], np.intp)
        if not 1 <= len(blanks) <= MAX_BLANKS or len(words) < 2:
            raise InputError(
                f"text must have at least 2 tokens, of which 1 to {MAX_BLANKS} are {BLANK!r}, "
                f"got {len(words)} and {len(blanks)}."
            )
        if commonest < 1 or seed < 0:
            raise InputError(f"commonest must be at least 1 and seed at least 0, got {commonest} and {seed}.")
        candidate_count = min(commonest, len(self.words))
        rows, indices = np.unique([*range(candidate_count), *self._get_matrix_rows(words)], return_inverse=True)
        result_rows = fill_blanks_by_annealing(
            self.compute_unit_matrices(rows), indices[candidate_count:], blanks, candidate_count, seed
        )
        return " ".join(
            self.words[row] if word == BLANK else word for word, row in zip(words, result_rows, strict=True)
        )

    def contexts(self, text: str) -> ContextualEmbeddings:
        """Return the left, right and lossless contextual embeddings of each word of `text`.

        `ContextualEmbeddings` lists the shapes.
        """
        words = self.tokenizer.split(text)
        rows = self._get_matrix_rows(words)
        [(left, right)] = self._compute_context_vectors([rows])
        u, singular_values, v = self.matrices[rows].svd()
        from_left = (left[:-1, None] @ u)[:, 0]
        from_right = (v @ right[1:, :, None])[..., 0]
        return ContextualEmbeddings(words, left[1:], right[:-1], singular_values, from_left, from_right, u.mT, v.conj())

    def encode(self, texts: Sequence[str], layer: int | None = None) -> Iterator[Encoding]:
        """Yield the vector and the point cloud of each text. Raise InputError unless `layer` is None, 0 or -1.

        The cloud has a row for each word: its left and right contextual embeddings, as 2·dim real numbers, or 4·dim
        for complex matrices.
        """
        check_layer(layer, 1)
        dim = self.matrices.dim

        def estimate_elements(text: str) -> int:
            return len(text) // 4 * dim + dim**2

        for batch in batch_by_weight(validate_texts(texts), estimate_elements, _MAX_BATCH_ELEMENTS):
            clouds = self._iter_clouds([self.tokenizer.split(text) for text in batch])
            yield from map(Encoding, self.embed(batch), clouds, strict=True)

    def trace(self, text: str) -> Trace:
        """Return the words of `text`, and its point cloud as the only layer."""
        words = self.tokenizer.split(text)
        [cloud] = self._iter_clouds([words])
        return Trace(words, cloud[None])

    def compute_unit_matrices(self, rows: Array | slice) -> TieredMatrices:
        """Return the matrices at the ascending `rows`, scaled to Frobenius norm 1."""
        matrices = self.matrices.select(rows)
        return matrices.scale_by(1 / np.maximum(matrices.compute_norms(), 1e-30))

    def _iter_clouds(self, texts: Sequence[Sequence[str]]) -> Iterator[Array]:
        for left, right in self._compute_context_vectors([self._get_matrix_rows(words) for words in texts]):
            # An arbitrary phase accumulates along the text, so each vector's phase is aligned with a reference.
            pairs = zip((left[1:], right[:-1]), self._phase_references, strict=True)
            aligned = [vectors * np.sign(vectors @ reference).conj()[:, None] for vectors, reference in pairs]
            yield flatten_to_real(np.hstack(aligned))

    def _compute_context_vectors(self, texts: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
        """Yield (left, right) for each text. left[i] is the vector before word i, and right[i + 1] the one after it."""
        start = stop = np.full(self.matrices.dim, self.matrices.dim**-0.5, self.matrices.dtype)
        if self.basis is not None:
            start, stop = start @ adjoint(self.basis), self.basis @ stop
        backward = compute_prefix_products(
            self.matrices.map_tiers(Matrices.transpose), [rows[::-1] for rows in texts], stop
        )
        forward = compute_prefix_products(self.matrices, texts, start)
        return zip(forward, (products[::-1] for products in backward), strict=True)

    def _score_transitions(self, texts: Sequence[Sequence[str]]) -> list[Array]:
        return compute_transition_scores(self.matrices, list(map(self._get_matrix_rows, texts)))

    def _get_matrix_rows(self, words: Sequence[str]) -> Array:
        return np.array([self._row_by_word.get(word, len(self.words)) for word in words], np.intp)

    @cached_property
    def _inverse_norms(self) -> Array:
        return 1 / np.maximum(self.matrices.compute_norms(), 1e-30)

    @cached_property
    def _phase_references(self) -> tuple[Array, Array]:
        """The column vectors that project on the principal directions of frequent words' left and right embeddings."""
        matrices = self.compute_unit_matrices(slice(_PHASE_REFERENCE_WORD_COUNT))[:]
        left_reference = np.linalg.eigh(matrices.adjoint().sum_gram_matrices()).eigenvectors[:, -1]
        right_reference = np.linalg.eigh(matrices.sum_gram_matrices()).eigenvectors[:, -1]
        return left_reference, right_reference.conj()


def _get_path(directory: Path, tier_index: int, factor_index: int) -> Path:
    return directory / (f"factor-{factor_index}-{tier_index}.npy" if tier_index else f"factor-{factor_index}.npy")
