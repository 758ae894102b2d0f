"""Human-readable summaries of topics: top words, phrases and the most typical texts."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.sparse import csr_array

from lexloom.arrays import Array, argsort_top_k
from lexloom.text.blocks import TokenBlock
from lexloom.topics.collocations import CollocationFinder
from lexloom.topics.model import TopicModel

_MAX_WORDS = 20
_MAX_BIGRAMS = 5
_MAX_TRIGRAMS = 2
_MAX_TYPICAL_TEXTS = 3
_COHERENCE_WORD_COUNT = 10
_MAX_EXCERPT_CHARACTERS = 200
_MAX_PHRASE_SEARCH_TOKENS = 1_000_000  # per topic


class Excerpt(TypedDict):
    id: str
    text: str


class TopicSummary(TypedDict):
    """An element of `TopicSpace.topics`."""

    share: float  # the fraction of the texts whose most probable topic is this one
    words: list[str]
    phrases: list[str]
    typical: list[Excerpt]
    coherence: float  # the mean NPMI of the top words, from their co-occurrence in texts


def summarize_topics(
    model: TopicModel, block: TokenBlock, mixtures: Array, texts: Sequence[str], document_ids: Sequence[str]
) -> list[TopicSummary]:
    """`document_ids` has one element per text."""
    weights = model.terms.compute_tf_idf(model.terms.count_terms(block))
    weights_by_term = weights.tocsc()
    assigned_topics = mixtures.argmax(axis=1)
    corpus_probabilities = model.topics @ mixtures.mean(axis=0) + 1e-12
    summaries = []
    for topic, probabilities in enumerate(model.topics.T):
        rows = np.flatnonzero(assigned_topics == topic)
        # Rank terms by their contribution to the KL divergence from the corpus, because the most probable terms are
        # nearly the same in all topics.
        contributions = probabilities * np.log(probabilities / corpus_probabilities + 1e-12)
        top_terms = argsort_top_k(contributions, _MAX_WORDS)
        typicality = mixtures[rows, topic] * (weights[rows] @ probabilities)
        typical_rows = rows[argsort_top_k(typicality, _MAX_TYPICAL_TEXTS)]
        summaries.append(
            TopicSummary(
                share=len(rows) / len(assigned_topics),
                words=[model.terms.names[term] for term in top_terms],
                phrases=_extract_phrases(block.select_documents(rows), model.terms.stems.surface_forms),
                typical=[Excerpt(id=document_ids[row], text=_format_excerpt(texts[row])) for row in typical_rows],
                coherence=_compute_mean_npmi(weights_by_term[:, top_terms[:_COHERENCE_WORD_COUNT]].sign()),
            )
        )
    return summaries


def _extract_phrases(block: TokenBlock, surface_forms: list[str]) -> list[str]:
    block = block.slice_tokens(range(min(len(block.tokens), _MAX_PHRASE_SEARCH_TOKENS)))
    ngrams = [
        *CollocationFinder().find_collocations(block).ngrams[:_MAX_BIGRAMS],
        *CollocationFinder(size=3).find_collocations(block).ngrams[:_MAX_TRIGRAMS],
    ]
    return [" ".join(surface_forms[stem] for stem in ngram) for ngram in ngrams]


def _format_excerpt(text: str) -> str:
    prefix = " ".join(text[: 4 * _MAX_EXCERPT_CHARACTERS].split())
    return prefix if len(prefix) <= _MAX_EXCERPT_CHARACTERS else prefix[:_MAX_EXCERPT_CHARACTERS] + "…"


def _compute_mean_npmi(indicators: csr_array) -> float:
    joint = (indicators.T @ indicators).toarray().astype(float) / indicators.shape[0] + 1e-12
    npmi = np.log(joint / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(joint.clip(0, 0.999))
    return float(npmi[np.triu_indices_from(npmi, 1)].mean())
