"""Trains a topic space from documents."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.spaces import validate_texts
from lexloom.text.blocks import TokenBlock
from lexloom.text.stems import load_stop_words
from lexloom.text.tokenizer import Tokenizer
from lexloom.topics import baselines
from lexloom.topics.em import EmSolver
from lexloom.topics.graph import build_neighbor_graph
from lexloom.topics.model import TopicModel, normalize_l1
from lexloom.topics.passages import Passages
from lexloom.topics.space import Sentences, TopicSpace
from lexloom.topics.summaries import summarize_topics
from lexloom.topics.terms import StemVocabulary, TermVocabulary
from lexloom.utils.parallel_map import ParallelMap
from lexloom.utils.progress import progress_range


def fit_space(
    settings: Any,
    documents: Sequence[str],
    ids: Sequence[str],
    tokenizer: Tokenizer,
    parallel_map: ParallelMap,
    warm_start_space: TopicSpace | None,
) -> TopicSpace:
    passages = Passages.from_documents(validate_texts(documents), settings, tokenizer)
    passages, block, terms = _fit_terms(settings, passages, tokenizer)
    texts = passages.tokenized_texts.texts
    model = TopicModel(terms, settings.representation == "second-order", np.empty((len(terms.idf), 0)))
    initial_mixtures = warm_start_space.embed(texts) if warm_start_space and settings.algorithm != "lda" else None
    if settings.algorithm in ("lapplsi", "plsi"):
        model, mixtures, training = _fit_with_em(settings, model, block, initial_mixtures, parallel_map)
    else:
        model, mixtures = _fit_baseline(settings, model, block, initial_mixtures)
        training = {"curve": [], "recall": 1.0}
    # Store the ids of only those documents that contribute a text.
    source_documents, id_indices = np.unique_inverse(passages.source_spans[:, 0])
    source_ids = [ids[document] for document in source_documents.tolist()]
    space = TopicSpace(
        tokenizer,
        model,
        summarize_topics(model, block, mixtures, texts, [source_ids[index] for index in id_indices.tolist()]),
        mixtures,
        np.column_stack([id_indices, passages.source_spans[:, 1:]]).astype(np.int32),
        source_ids,
        training,
        Sentences.from_texts(texts, block) if settings.unit == "sentence" else None,
    )
    return space.reorder_topics(np.argsort([-topic["share"] for topic in space.topics], kind="stable"))


def _fit_terms(settings: Any, passages: Passages, tokenizer: Tokenizer) -> tuple[Passages, TokenBlock, TermVocabulary]:
    """Return the passages that contain a term, their stem ids, and the term vocabulary."""
    extra_stop_words = [token.lower() for entry in settings.stop_words for token in tokenizer.split(entry)]
    stop_words = sorted({*map(tokenizer.fold, load_stop_words(settings.language)), *extra_stop_words})
    stems, block = StemVocabulary.fit(
        passages.tokenized_texts, settings.language, stop_words, settings.terms, settings.min_count
    )
    max_bigrams = settings.terms if settings.representation == "first-order" else 0
    # Poems compare sentences by their context vectors.
    with_context_vectors = settings.representation == "second-order" or settings.unit == "sentence"
    terms = TermVocabulary.fit(stems, block, max_bigrams, settings.min_count, with_context_vectors)
    rows = np.flatnonzero(np.diff(terms.count_terms(block).indptr))
    if len(rows) < settings.dim:
        raise InputError(f"dim is {settings.dim}, but only {len(rows)} texts contain a term. Lower dim or min_count.")
    return passages.select_rows(rows), block.select_documents(rows), terms


def _fit_with_em(
    settings: Any, model: TopicModel, block: TokenBlock, initial_mixtures: Array | None, parallel_map: ParallelMap
) -> tuple[TopicModel, Array, dict[str, Any]]:
    weights = model.terms.compute_tf_idf(model.terms.count_terms(block))
    graph, recall = None, 1.0
    if settings.algorithm == "lapplsi" and settings.smoothing:
        with progress_range(0, 0.6):
            graph, recall = build_neighbor_graph(model.compute_features(block), settings.neighbors, parallel_map)
        if initial_mixtures is None:
            clusters = baselines.compute_graph_clusters(graph, weights, settings)
            initial_mixtures = np.eye(settings.dim, dtype=np.float32)[clusters]
    solver = EmSolver(weights, graph, settings.smoothing, settings.dim)
    with progress_range(0.6, 1):
        initial_states = (
            solver.generate_random_states(settings.seed, settings.starts)
            if initial_mixtures is None
            else [solver.create_initial_state(initial_mixtures)]
        )
        state = solver.solve(initial_states, settings.iterations)
    model = replace(model, topics=state.topics[:, : settings.dim])
    mixtures = normalize_l1(state.mixtures[:, : settings.dim], axis=1)
    return model, mixtures, {"curve": list(state.objective_history), "recall": recall}


def _fit_baseline(
    settings: Any, model: TopicModel, block: TokenBlock, initial_mixtures: Array | None
) -> tuple[TopicModel, Array]:
    counts = model.terms.count_terms(block)
    if settings.algorithm == "lda":
        mixtures, topics = baselines.fit_lda(counts, settings)
    else:
        centroids = baselines.compute_centroids(model.compute_features(block), settings, initial_mixtures)
        model = replace(model, centroids=centroids.astype(np.float32))
        mixtures = model.infer_mixtures(block)
        topics = model.terms.compute_tf_idf(counts).T @ mixtures
    return replace(model, topics=normalize_l1(topics, axis=0)), mixtures.astype(np.float32)
