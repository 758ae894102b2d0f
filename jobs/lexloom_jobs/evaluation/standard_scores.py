"""Scores on the standard evaluation sets. They are English, so a word space of another language covers no item.

Vocabulary look-up does not show that: such a space has English words too, as names, quotations and homographs
("die", "war"), and the larger its corpus, the more it has.
"""

from functools import cache
from itertools import chain

import numpy as np

from lexloom.evaluation import (
    Accuracy,
    AnalogyScore,
    Score,
    analogy_accuracy,
    evaluate_text_similarity,
    word_similarity,
)
from lexloom.spaces import Space
from lexloom.spaces.words import AnalogyRule, WordSpace
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.evaluation import datasets

# Of a corpus's tokens, the words of the standard sets are at least 0.45 in English and under 0.1 in nine other
# languages. The limit is low, so that English without stop words, and mixed corpora, are still scored.
_MIN_ENGLISH_TOKEN_FRACTION = 0.2
_MIN_TEXT_COVERAGE = 0.5  # of the tokens of Lee's texts


def score_standard_texts(space: Space) -> Score:
    score = evaluate_text_similarity(space, *datasets.load_lee_texts())
    return _clear_score(score) if isinstance(space, WordSpace) and not _is_english(space) else score


def score_standard_words(
    space: WordSpace, max_vocabulary: int = 30_000, rule: AnalogyRule = "add"
) -> tuple[AnalogyScore, dict[str, Score]]:
    """Return the score on the Google analogies, and the score on each set of word pairs."""
    analogies = analogy_accuracy(space, datasets.load_google_analogies(), max_vocabulary, rule)
    pair_scores = {name: word_similarity(space, pairs) for name, pairs in datasets.load_word_pairs().items()}
    if _is_english(space):
        return analogies, pair_scores
    categories = {name: _clear_accuracy(accuracy) for name, accuracy in analogies["categories"].items()}
    return (
        AnalogyScore(**_clear_accuracy(analogies), categories=categories, hardest=[]),
        {name: _clear_score(score) for name, score in pair_scores.items()},
    )


def _clear_score(score: Score) -> Score:
    return Score(value=None, covered=0, total=score["total"])


def _clear_accuracy(accuracy: Accuracy) -> Accuracy:
    return Accuracy(**_clear_score(accuracy), top5=None)


def _is_english(space: WordSpace) -> bool:
    english_words = _collect_english_words()
    is_english_word = np.array([word.lower() in english_words for word in space.words])
    if space.frequencies.any():
        return bool(np.average(is_english_word, weights=space.frequencies) >= _MIN_ENGLISH_TOKEN_FRACTION)
    # Imported vectors have no frequencies. A small vocabulary passes the first test, and a large one the second.
    text_coverage = np.mean([token in space for token in _tokenize_lee_texts()])
    return bool(is_english_word.mean() >= _MIN_ENGLISH_TOKEN_FRACTION or text_coverage >= _MIN_TEXT_COVERAGE)


@cache
def _collect_english_words() -> frozenset[str]:
    """Return the lower-case words of the standard sets, without numbers, which every language has."""
    questions = chain.from_iterable(datasets.load_google_analogies().values())
    pairs = (pair[:2] for pair in chain.from_iterable(datasets.load_word_pairs().values()))
    words = chain(_tokenize_lee_texts(), *questions, *pairs)
    return frozenset(word.lower() for word in words if word.isalpha())


def _tokenize_lee_texts() -> list[str]:
    return Tokenizer().split(" ".join(datasets.load_lee_texts()[0]))
