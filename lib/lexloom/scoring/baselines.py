"""The lexical baselines that a space has to beat: BM25 and tf-idf, on stems without stop words."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array, argsort_top_k, compute_offsets
from lexloom.scoring.retrieval import NO_DOCUMENT, RANKING_DEPTH
from lexloom.text.stems import load_stop_words, stem_words
from lexloom.text.tokenized_texts import TokenizedTexts, build_word_index
from lexloom.text.tokenizer import Tokenizer, has_unsegmented_letter

_WORD_TOKENIZER = Tokenizer(characters=False)
_CHARACTER_TOKENIZER = Tokenizer(characters=True)  # only affects the scripts without spaces
_K1, _B = 1.5, 0.75
_SCORE_BATCH_VALUES = 1 << 22


def count_terms(texts: Sequence[str], language: str) -> tuple[list[str], Any]:
    """Return the sorted stems, and their counts as CSR (texts, stems). Numbers stay, since queries name years."""
    tokenized = TokenizedTexts.from_texts(texts, _WORD_TOKENIZER)
    # Separating characters in the distinct words is several times as fast as doing so in the texts.
    parts = [_CHARACTER_TOKENIZER.split(word) if has_unsegmented_letter(word) else [word] for word in tokenized.words]
    stems = stem_words([*chain.from_iterable(parts)], language, load_stop_words(language), keep_symbols=True)
    terms = sorted({"", *stems})  # the first one stands for every stop word
    term_ids = np.fromiter(map(build_word_index(terms).__getitem__, stems), np.int32, len(stems))
    word_counts = _count_ids(tokenized.block.tokens, tokenized.block.offsets, len(parts))
    term_counts = _count_ids(term_ids, compute_offsets(list(map(len, parts))), len(terms))
    return terms[1:], word_counts @ term_counts[:, 1:]


def rank_by_bm25(queries: Sequence[str], texts: Sequence[str], document_indices: Array, language: str) -> Array:
    """Return rankings as `rank_by_cosine` does. A document that shares no term with a query is not retrieved.

    `document_indices` (texts,) must be sorted, and have every index from 0.
    """
    _, counts = count_terms([*queries, *texts], language)
    weights = _compute_bm25_weights(counts[len(queries) :])
    first_rows = np.flatnonzero(np.diff(document_indices, prepend=-1))
    rankings = np.full((len(queries), RANKING_DEPTH), NO_DOCUMENT, np.int32)
    batch_size = max(1, _SCORE_BATCH_VALUES // len(texts))
    for start in range(0, len(queries), batch_size):
        text_scores = (counts[start : min(start + batch_size, len(queries))] @ weights).toarray()
        # In float32, sums that differ only in the order of their terms tie.
        for index, scores in enumerate(np.maximum.reduceat(text_scores.astype(np.float32), first_rows, axis=1), start):
            documents = argsort_top_k(scores, RANKING_DEPTH)
            documents = documents[scores[documents] > 0]
            rankings[index, : len(documents)] = documents
    return rankings


def compute_tf_idf(texts: Sequence[str], language: str, max_terms: int | None = None) -> Any:
    """Return L2-normalized CSR rows of (1 + ln tf)·idf, over the `max_terms` most frequent terms."""
    from sklearn.feature_extraction.text import TfidfTransformer

    terms, counts = count_terms(texts, language)
    if not terms:
        return csr_array((len(texts), 1))
    counts = counts.astype(np.float64)
    columns = np.sort(np.argsort(-counts.sum(axis=0))[:max_terms])
    return csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts[:, columns].sorted_indices()))


def _count_ids(ids: Array, offsets: Array, id_count: int) -> Any:
    """Return CSR (rows, id_count). A repeated id stays a separate entry, which a product adds up."""
    arrays = np.ones(len(ids), np.int32), ids.astype(np.int32), offsets.astype(np.int32)
    return csr_array(arrays, (len(offsets) - 1, id_count))


def _compute_bm25_weights(counts: Any) -> Any:
    """Return Lucene's weights as CSR (terms, texts). bm25s takes several times as long, in a loop over tokens."""
    lengths, weights = counts.sum(axis=1), counts.T.tocsr()
    text_counts = np.diff(weights.indptr)
    idf = np.log1p((len(lengths) - text_counts + 0.5) / (text_counts + 0.5))
    saturations = _K1 * (1 - _B + _B * lengths / (lengths.mean() or 1))
    weights.data = idf.repeat(text_counts) * weights.data / (weights.data + saturations[weights.indices])
    return weights
