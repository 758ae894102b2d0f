"""Composes poems from a topic model of sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lexloom.arrays import normalize_rows
from lexloom.errors import InputError
from lexloom.methods import topics
from lexloom.poems import candidates, fitness, formatting
from lexloom.poems.settings import MAX_LINE_WORDS, MIN_LINE_WORDS, PoemSettings
from lexloom.settings import validate_settings
from lexloom.spaces import Space
from lexloom.topics.space import Source, TopicSpace
from lexloom.training_inputs import DocumentInput


@dataclass(frozen=True)
class Poem:
    """The result of `compose`. `str(poem)` formats the title, the byline and the stanzas."""

    title: str
    pen_name: str
    stanzas: list[list[str]]
    topic: int
    goals: dict[str, float]  # the unweighted score for each goal
    sources: list[Source]  # one per line

    @property
    def lines(self) -> list[str]:
        return [line for stanza in self.stanzas for line in stanza]

    def __str__(self) -> str:
        return "\n\n".join([f"{self.title}\nby {self.pen_name}", *map("\n".join, self.stanzas)])


def sentence_topics(documents: Sequence[str], ids: Sequence[str] | None = None, **settings: Any) -> TopicSpace:
    """Fit a topic model to the sentences of `documents`, for use with `compose`.

    Args:
        documents: The texts to split into sentences.
        ids: One id per document. Defaults to the indices, as strings.
        settings: Settings of the `topics` method. The defaults here are 5 topics, and sentences of 3 to 12 words.

    Raises:
        InputError: A setting is invalid, `ids` has the wrong length, or there are too few sentences or terms.
    """
    defaults = {"dim": 5, "unit": "sentence", "min_words": MIN_LINE_WORDS, "max_words": MAX_LINE_WORDS}
    return topics.train(validate_settings(topics.Settings, defaults | settings), DocumentInput(documents, ids))


def compose(space: TopicSpace, *, words: Space | None = None, grammar: Any = None, **options: Any) -> Poem:
    """Compose a poem from the sentences of one topic. Equal arguments give the same poem.

    Args:
        space: A topics space that was trained with `unit: sentence`.
        words: A space whose text vectors measure coherence. Defaults to the context vectors of `space`.
        grammar: An MPO space, which scores the goal `grammar`.
        options: The fields of `PoemSettings`: `topic`, `threshold`, `lines`, `stanza`, `line_length`, `reading_level`,
            `goals`, `collocations` and `seed`.

    Raises:
        InputError: An option is invalid, `space` stores no sentences, the topic has fewer than `lines` candidates,
            `words` covers none of their words, or `goals` weights `grammar` without an MPO space.
        TypeError: `space` is not a topics space, or `words` or `grammar` is a string.
    """
    if not isinstance(space, TopicSpace) or isinstance(words, str) or isinstance(grammar, str):
        raise TypeError("space must be a topics space, and words and grammar must be spaces. Open them with `load`.")
    settings = validate_settings(PoemSettings, options)
    sentences = space.sentences
    terms = space.model.terms
    if grammar is None and "grammar" in settings.goals.model_fields_set:
        raise InputError("The goal grammar has a weight, but no MPO space was provided to score it (--grammar).")
    if sentences is None:
        raise InputError("This topics space stores no sentences. Poems require one trained with `unit: sentence`.")

    rng = np.random.default_rng(settings.seed)
    topic, rows = candidates.select_topic_sentences(space, settings, rng)
    rows = rows[candidates.select_related_sentences(sentences.block.select_documents(rows), terms, settings, rng)]
    texts = [sentences[row] for row in rows]
    block = sentences.block.select_documents(rows)

    vectors = normalize_rows(words.embed(texts)) if words else terms.compute_second_order_vectors(block)
    if words and not vectors.any():
        raise InputError("None of the words in the candidate sentences is in the vocabulary of the word space.")
    tokenized = list(map(space.tokenizer.split, texts))
    grammar_scores = grammar.score(texts) if grammar else None
    goals = fitness.build_goals(tokenized, vectors, candidates.compute_stem_overlaps(block), grammar_scores, settings)
    selected = fitness.search_best_poem(goals, settings, rng)

    lines = [texts[index] for index in selected]
    adjacent_cosines = goals["coherence"].scores[selected[:-1], selected[1:]]
    return Poem(
        title=formatting.generate_title(lines, terms, space.tokenizer),
        pen_name=formatting.generate_pen_name(space.topics[topic]["words"], rng),
        stanzas=formatting.format_stanzas(lines, adjacent_cosines, settings.stanza),
        topic=topic,
        goals={name: goal.compute_score(selected) for name, goal in goals.items()},
        sources=[space.source(row) for row in rows[selected]],
    )
