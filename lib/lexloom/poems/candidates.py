"""Selects the candidate lines of a poem: sentences of one topic that share collocations."""

import numpy as np

from lexloom.arrays import Array, normalize_rows
from lexloom.errors import InputError
from lexloom.poems.settings import MAX_LINE_WORDS, MIN_LINE_WORDS, PoemSettings
from lexloom.text.blocks import TokenBlock
from lexloom.topics.space import TopicSpace
from lexloom.topics.terms import TermVocabulary, build_count_matrix

_MAX_TOPIC_SENTENCES = 100_000
_MAX_COLLOCATIONS = 500  # each of the highest-scoring collocations defines a group of sentences
_MAX_SEED_GROUPS = 50  # the seed group is drawn from this many highest-scoring groups
_MAX_GROUP_SENTENCES = 12
_MAX_CANDIDATES = 2000
_CANDIDATES_PER_LINE = 12
_DUPLICATE_THRESHOLD = 0.6  # the Jaccard index of stems at which two sentences are near-duplicates


def select_topic_sentences(space: TopicSpace, settings: PoemSettings, rng: np.random.Generator) -> tuple[int, Array]:
    """Return a topic, and the rows of the sentences of valid length whose probability for it reaches the threshold."""
    if settings.topic is not None and settings.topic >= space.dim:
        raise InputError(f"topic must be from 0 to {space.dim - 1} for this model, got {settings.topic}.")
    word_counts = space.source_spans[:, 3]
    has_valid_length = (word_counts >= MIN_LINE_WORDS) & (word_counts <= MAX_LINE_WORDS)
    topics = rng.permutation(space.dim).tolist() if settings.topic is None else [settings.topic]
    max_sentence_count = 0
    for topic in topics:
        rows = np.flatnonzero(has_valid_length & (space.mixtures[:, topic] >= settings.threshold))
        if len(rows) >= settings.lines:
            return topic, np.sort(rng.permutation(rows)[:_MAX_TOPIC_SENTENCES])
        max_sentence_count = max(max_sentence_count, len(rows))
    raise InputError(
        f"lines is {settings.lines}, but only {max_sentence_count} sentences of {MIN_LINE_WORDS} to {MAX_LINE_WORDS} "
        f"words reach threshold={settings.threshold} in a single topic. "
        "Lower the threshold, the line count or the topic count, or use a larger corpus."
    )


def select_related_sentences(
    block: TokenBlock, terms: TermVocabulary, settings: PoemSettings, rng: np.random.Generator
) -> Array:
    """Return the rows of the candidates: the sentences of a random collocation, then those of the most similar ones."""
    distinct_rows = _find_distinct_rows(block, len(terms.stems.stems))
    block = block.select_documents(distinct_rows)
    groups = _group_by_collocation(block, settings, rng)
    # A small topic may have too few collocations, so individual sentences are ranked after the groups.
    fallback_rows = rng.permutation(len(block.offsets) - 1)[:_MAX_CANDIDATES]

    def embed_rows(rows: Array) -> Array:
        return terms.compute_second_order_vectors(block.select_documents(rows))

    centroids = normalize_rows(np.array([embed_rows(group).sum(axis=0) for group in groups or [fallback_rows[:1]]]))
    seed_centroid = centroids[rng.integers(min(len(centroids), _MAX_SEED_GROUPS))]
    ranked = [groups[index] for index in np.argsort(-centroids @ seed_centroid, kind="stable")] if groups else []
    ranked.append(fallback_rows[np.argsort(-embed_rows(fallback_rows) @ seed_centroid, kind="stable")])
    ranked_rows = np.array(list(dict.fromkeys(np.concatenate(ranked).tolist()))[:_MAX_CANDIDATES])
    retained = _filter_near_duplicates(block.select_documents(ranked_rows), _CANDIDATES_PER_LINE * settings.lines)
    if len(retained) < settings.lines:
        raise InputError(
            f"lines is {settings.lines}, but the topic has only {len(retained)} sentences after removing "
            "near-duplicates. Lower the threshold or the line count, or use a larger corpus."
        )
    return distinct_rows[ranked_rows[retained]]


def _find_distinct_rows(block: TokenBlock, stem_count: int) -> Array:
    """Return the first row for each multiset of stems. This merges sentences that differ only in a number."""
    stem_hashes = np.random.default_rng(0).integers(2**40, size=stem_count)
    sentence_hashes = np.add.reduceat(stem_hashes[block.tokens], block.offsets[:-1])
    _, first_indices = np.unique(sentence_hashes, return_index=True)
    return np.sort(first_indices)


def _group_by_collocation(block: TokenBlock, settings: PoemSettings, rng: np.random.Generator) -> list[Array]:
    """Return a sample of the rows that contain each collocation, in descending order of collocation score."""
    collocations = settings.collocations.find_collocations(block)
    is_top_ranked = collocations.ngram_indices < _MAX_COLLOCATIONS
    ngram_indices = collocations.ngram_indices[is_top_ranked]
    text_indices = collocations.text_indices[is_top_ranked]
    groups = []
    for ngram_index in np.unique(ngram_indices):
        rows = np.unique(text_indices[ngram_indices == ngram_index])
        groups.append(rng.permutation(rows)[:_MAX_GROUP_SENTENCES])
    return groups


def _filter_near_duplicates(block: TokenBlock, max_count: int) -> list[int]:
    """Greedily select up to `max_count` rows, none of which is a near-duplicate of a previously selected row."""
    text_count = len(block.offsets) - 1
    # The overlaps are quadratic in the prefix length, and a short prefix nearly always suffices.
    for prefix_length in min(2 * max_count, text_count), text_count:
        overlaps = compute_stem_overlaps(block.select_documents(np.arange(prefix_length)))
        retained: list[int] = []
        for row in range(prefix_length):
            if overlaps[row, retained].max(initial=0) < _DUPLICATE_THRESHOLD:
                retained.append(row)
            if len(retained) == max_count:
                return retained
    return retained


def compute_stem_overlaps(block: TokenBlock) -> Array:
    """Return the Jaccard index of the stems of each pair of texts."""
    indicators = build_count_matrix(block, int(block.tokens.max()) + 1).sign()
    intersections = (indicators @ indicators.T).toarray()
    set_sizes = intersections.diagonal()
    return intersections / (set_sizes[:, None] + set_sizes - intersections)
