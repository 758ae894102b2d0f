"""Converts texts to stems, and stems to weighted terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array, argsort_top_k, compute_offsets, normalize_rows
from lexloom.errors import InputError
from lexloom.text.blocks import TokenBlock
from lexloom.text.stems import stem_words
from lexloom.text.tokenized_texts import TokenizedTexts, build_word_index

_CONTEXT_DIM = 64
_CONTEXT_WINDOW = 3


@dataclass(frozen=True)
class StemVocabulary:
    """Maps words to stem ids. Stop words, numbers and single ASCII characters have no stem."""

    language: str
    stop_words: list[str]
    stems: list[str]  # in descending order of document frequency
    surface_forms: list[str]  # the most frequent word for each stem

    @classmethod
    def from_dict(cls, serialized: dict[str, Any]) -> Self:
        return cls(
            language=serialized["language"],
            stop_words=serialized["stop_words"],
            stems=serialized["stems"],
            surface_forms=serialized["spellings"],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return `stems` of topics.json."""
        return {
            "language": self.language,
            "stop_words": self.stop_words,
            "stems": self.stems,
            "spellings": self.surface_forms,
        }

    @classmethod
    def fit(
        cls, texts: TokenizedTexts, language: str, stop_words: list[str], max_stems: int, min_text_count: int
    ) -> tuple[Self, TokenBlock]:
        """Return the vocabulary, and `texts` encoded with it."""
        word_stems = stem_words(texts.words, language, stop_words)
        surface_form_by_stem: dict[str, str] = {}
        for word_id in np.argsort(-texts.frequencies, kind="stable").tolist():
            if word_stems[word_id]:
                surface_form_by_stem.setdefault(word_stems[word_id], texts.words[word_id])
        unpruned = cls(language, stop_words, list(surface_form_by_stem), list(surface_form_by_stem.values()))
        stem_count = len(unpruned.stems)
        document_frequencies = np.bincount(
            build_count_matrix(unpruned._encode_stems(texts, word_stems), stem_count).indices, minlength=stem_count
        )
        retained_count = min(max_stems, int((document_frequencies >= min_text_count).sum()))
        retained_ids = argsort_top_k(document_frequencies, retained_count).tolist()
        stems = [unpruned.stems[stem_id] for stem_id in retained_ids]
        vocabulary = cls(language, stop_words, stems, [surface_form_by_stem[stem] for stem in stems])
        return vocabulary, vocabulary._encode_stems(texts, word_stems)

    def encode_texts(self, texts: TokenizedTexts) -> TokenBlock:
        """Return the ids of the in-vocabulary stems of each text, in order."""
        return self._encode_stems(texts, stem_words(texts.words, self.language, self.stop_words))

    def _encode_stems(self, texts: TokenizedTexts, word_stems: list[str]) -> TokenBlock:
        """`word_stems` has one element for each of `texts.words`."""
        stem_ids = np.array([self._id_by_stem.get(stem, -1) for stem in word_stems], np.int32)[texts.block.tokens]
        in_vocabulary = stem_ids >= 0
        return TokenBlock(stem_ids[in_vocabulary], compute_offsets(in_vocabulary)[texts.block.offsets])

    @cached_property
    def _id_by_stem(self) -> dict[str, int]:
        return build_word_index(self.stems)


@dataclass(frozen=True)
class TermVocabulary:
    """A term is a stem or, in the first-order representation, a bigram of stems."""

    stems: StemVocabulary
    idf: Array
    bigrams: Array | None = None  # sorted keys
    context_vectors: Array | None = None  # one row per stem

    @classmethod
    def fit(
        cls, stems: StemVocabulary, block: TokenBlock, max_bigrams: int, min_count: int, with_context_vectors: bool
    ) -> Self:
        """With `max_bigrams=0`, the terms are the stems."""
        stem_count = len(stems.stems)
        bigrams = None
        if max_bigrams:
            keys, bigram_counts = np.unique(_encode_bigrams(block, stem_count).tokens, return_counts=True)
            retained_count = min(max_bigrams, int((bigram_counts >= min_count).sum()))
            bigrams = np.sort(keys[argsort_top_k(bigram_counts, retained_count)])
        term_count = stem_count if bigrams is None else len(bigrams)
        if term_count < 2:
            raise InputError(
                f"Fewer than two terms occur in at least min_count={min_count} texts. "
                "Use a larger corpus, or lower min_count."
            )
        counts = cls(stems, np.ones(term_count), bigrams).count_terms(block)
        document_frequencies = np.bincount(counts.indices, minlength=term_count)
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + document_frequencies))
        context_vectors = _compute_context_vectors(block, stem_count) if with_context_vectors else None
        return cls(stems, idf.astype(np.float32), bigrams, context_vectors)

    @cached_property
    def keys(self) -> list[str]:
        """The terms as stems, which identify them across versions."""
        return self._format_terms(self.stems.stems)

    @cached_property
    def names(self) -> list[str]:
        """The terms as surface forms, for display."""
        return self._format_terms(self.stems.surface_forms)

    def _format_terms(self, words: list[str]) -> list[str]:
        if self.bigrams is None:
            return words
        return [f"{words[key // len(words)]} {words[key % len(words)]}" for key in self.bigrams.tolist()]

    def count_terms(self, block: TokenBlock) -> csr_array:
        if self.bigrams is not None:
            pairs = _encode_bigrams(block, len(self.stems.stems))
            in_vocabulary = np.isin(pairs.tokens, self.bigrams)
            term_ids = self.bigrams.searchsorted(pairs.tokens[in_vocabulary])
            block = TokenBlock(term_ids, compute_offsets(in_vocabulary)[pairs.offsets])
        return build_count_matrix(block, len(self.idf))

    def compute_tf_idf(self, counts: csr_array) -> csr_array:
        """Return (1 + ln tf)·idf, with L2-normalized rows."""
        weights = counts.copy()
        weights.data = (1 + np.log(weights.data)) * self.idf[weights.indices]
        weights.data /= np.sqrt(weights.power(2).sum(axis=1)).repeat(np.diff(weights.indptr))
        return weights

    def compute_second_order_vectors(self, block: TokenBlock) -> Array:
        """Return the L2-normalized sum of each text's context vectors, weighted by √tf."""
        assert self.context_vectors is not None
        return normalize_rows(build_count_matrix(block, len(self.context_vectors)).sqrt() @ self.context_vectors)


def build_count_matrix(block: TokenBlock, term_count: int) -> csr_array:
    cells = np.ones(len(block.tokens), np.float32), block.tokens.astype(np.int32), block.offsets.astype(np.int32)
    counts = csr_array(cells, (len(block.offsets) - 1, term_count))
    counts.sum_duplicates()
    return counts


def _encode_bigrams(block: TokenBlock, stem_count: int, distance: int = 1) -> TokenBlock:
    """Return the key of each pair of stems that are `distance` apart within a text."""
    remaining_lengths = block.offsets[1:].repeat(np.diff(block.offsets)) - np.arange(len(block.tokens))
    positions = np.flatnonzero(remaining_lengths > distance)
    keys = block.tokens[positions].astype(np.int64) * stem_count + block.tokens[positions + distance]
    return TokenBlock(keys, positions.searchsorted(block.offsets))


def _compute_context_vectors(block: TokenBlock, stem_count: int) -> Array:
    """Return the rows of the stem-by-stem PPMI matrix, reduced by SVD."""
    from sklearn.utils.extmath import randomized_svd

    distances = range(1, _CONTEXT_WINDOW + 1)
    keys = np.concatenate([_encode_bigrams(block, stem_count, distance).tokens for distance in distances])
    matrix = csr_array((np.ones(len(keys), np.float32), np.divmod(keys, stem_count)), (stem_count, stem_count))
    matrix = (matrix + matrix.T).tocsr()
    row_sums = matrix.sum(axis=1)
    context_probabilities = row_sums**0.75 / max(1, (row_sums**0.75).sum())
    ratios = matrix.data / row_sums.repeat(np.diff(matrix.indptr)) / context_probabilities[matrix.indices]
    matrix.data = np.log(ratios).clip(0)
    matrix.eliminate_zeros()
    left_vectors, singular_values, _ = randomized_svd(matrix, min(_CONTEXT_DIM, stem_count), n_iter=3, random_state=0)
    has_contexts = np.diff(matrix.indptr) > 0
    return normalize_rows(left_vectors * np.sqrt(singular_values) * has_contexts[:, None]).astype(np.float32)
