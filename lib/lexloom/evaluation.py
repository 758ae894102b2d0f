"""Intrinsic evaluation of a space: analogies, word similarity and text similarity."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np

from lexloom.arrays import Array, compute_pearson, normalize_rows
from lexloom.errors import LexloomError
from lexloom.spaces import Space
from lexloom.spaces.words import AnalogyRule, WordSpace, compute_analogy_scores

_QUESTION_BATCH_SIZE = 128
_MAX_REPORTED_MISSES = 10
_MIN_COVERED_ITEMS = 10

Analogies = Mapping[str, Sequence[Sequence[str]]]  # for each category, questions a, b, c with their answer d
RatedPairs = Sequence[tuple[str, str, float]]


class Score(TypedDict):
    value: float | None  # None if too few items are covered
    covered: int  # the number of items whose words are all in the vocabulary
    total: int


class Accuracy(Score):
    top5: float | None


class AnalogyMiss(TypedDict):
    question: list[str]
    given: str  # the predicted answer
    rank: int  # of the expected answer


class AnalogyScore(Accuracy):
    categories: dict[str, Accuracy]
    hardest: list[AnalogyMiss]


def analogy_accuracy(
    space: WordSpace, analogies: Analogies, commonest: int = 30_000, rule: AnalogyRule = "add"
) -> AnalogyScore:
    """Return the fraction of analogy questions whose top-ranked candidate is the expected answer.

    Args:
        space: A space with word vectors.
        analogies: For each category, questions `[a, b, c, d]`, meaning "a is to b as c is to d".
        commonest: Only this many of the most frequent words are candidates. A question with any other is skipped.
        rule: "add" for 3CosAdd, or "mul" for 3CosMul.

    Returns:
        The top-1 accuracy `value`, the `top5` accuracy, the numbers of `covered` and `total` questions, the same four
        keys for each of the `categories`, and the ten `hardest` misses. The overall accuracies are None if fewer than
        ten questions, and fewer than half of them, are covered.

    Raises:
        InputError: `rule` is invalid and a question is covered.
    """
    rows_by_category = [_lookup_question_rows(space, questions, commonest) for questions in analogies.values()]
    question_rows = np.concatenate([np.empty((0, 4), np.intp), *rows_by_category])
    ranks, predicted_rows = _answer_questions(normalize_rows(space.vectors[:commonest]), question_rows, rule)

    accuracy = _compute_accuracy(ranks, sum(map(len, analogies.values())))
    if not _has_sufficient_coverage(accuracy["covered"], accuracy["total"]):
        accuracy["value"] = accuracy["top5"] = None
    ranks_by_category = np.split(ranks, np.cumsum([len(rows) for rows in rows_by_category]))
    categories = {
        category: _compute_accuracy(category_ranks, len(questions))
        for (category, questions), category_ranks in zip(analogies.items(), ranks_by_category, strict=False)
    }
    hardest = _select_hardest_misses(space.words, question_rows, ranks, predicted_rows)
    return AnalogyScore(**accuracy, categories=categories, hardest=hardest)


def _lookup_question_rows(space: WordSpace, questions: Sequence[Sequence[str]], max_vocabulary: int) -> Array:
    """Return the row indices (questions, 4) of the questions whose words are all among the first `max_vocabulary`."""
    in_vocabulary = [question for question in questions if all(word in space for word in question)]
    question_rows = [list(map(space.row, question)) for question in in_vocabulary]
    return np.array([rows for rows in question_rows if max(rows) < max_vocabulary], np.intp).reshape(-1, 4)


def _answer_questions(candidates: Array, question_rows: Array, rule: AnalogyRule) -> tuple[Array, Array]:
    """Return the rank of each expected answer, and the row index of each predicted answer."""
    ranks, predicted_rows = np.zeros((2, len(question_rows)), np.intp)
    for start in range(0, len(question_rows), _QUESTION_BATCH_SIZE):
        batch = slice(start, start + _QUESTION_BATCH_SIZE)
        query_rows, expected_rows = question_rows[batch, :3], question_rows[batch, 3:]
        # Analogy sets repeat their words, so a batch has far fewer distinct words than questions.
        distinct_rows, inverse_indices = np.unique(query_rows, return_inverse=True)
        cosines = candidates[distinct_rows] @ candidates.T
        a, b, c = inverse_indices.reshape(-1, 3).T
        scores = compute_analogy_scores(cosines[a], cosines[b], cosines[c], rule)
        np.put_along_axis(scores, query_rows, -np.inf, axis=1)
        predicted_rows[batch] = scores.argmax(axis=1)
        higher_counts = np.count_nonzero(scores > np.take_along_axis(scores, expected_rows, axis=1), axis=1)
        is_miss = predicted_rows[batch] != expected_rows[:, 0]
        ranks[batch] = 1 + np.maximum(higher_counts, is_miss)  # a tie that argmax resolves wrongly has rank 2
    return ranks, predicted_rows


def _select_hardest_misses(
    words: list[str], question_rows: Array, ranks: Array, predicted_rows: Array
) -> list[AnalogyMiss]:
    # One miss for each expected answer, or a single badly embedded word would fill the list.
    miss_by_answer: dict[int, AnalogyMiss] = {}
    for index in np.argsort(-ranks, kind="stable"):
        if ranks[index] == 1 or len(miss_by_answer) == _MAX_REPORTED_MISSES:
            break
        question = [words[row] for row in question_rows[index]]
        miss = AnalogyMiss(question=question, given=words[predicted_rows[index]], rank=int(ranks[index]))
        miss_by_answer.setdefault(question_rows[index, 3], miss)
    return list(miss_by_answer.values())


def _compute_accuracy(ranks: Array, total_count: int) -> Accuracy:
    top1 = float((ranks <= 1).mean()) if len(ranks) else None
    top5 = float((ranks <= 5).mean()) if len(ranks) else None
    return Accuracy(value=top1, top5=top5, covered=len(ranks), total=total_count)


def word_similarity(space: WordSpace, pairs: RatedPairs) -> Score:
    """Return the Spearman correlation between the similarities of word pairs and their ratings.

    Args:
        space: A space with word vectors.
        pairs: Tuples `(word, word, rating)`. A pair with an out-of-vocabulary word is skipped.

    Returns:
        The correlation `value`, and the numbers of `covered` and `total` pairs. `value` is None if it is undefined,
        or if fewer than ten pairs, and fewer than half of them, are covered.
    """
    covered_pairs = [(left, right, rating) for left, right, rating in pairs if left in space and right in space]
    left_rows = [space.row(left) for left, _, _ in covered_pairs]
    right_rows = [space.row(right) for _, right, _ in covered_pairs]
    ratings = np.array([rating for _, _, rating in covered_pairs])
    similarities = space.compute_similarities(left_rows, right_rows)
    correlation = compute_pearson(_compute_ranks(similarities), _compute_ranks(ratings))
    is_defined = _has_sufficient_coverage(len(covered_pairs), len(pairs))
    return Score(value=correlation if is_defined else None, covered=len(covered_pairs), total=len(pairs))


def _has_sufficient_coverage(covered_count: int, total_count: int) -> bool:
    """A few items of a large set give a score that is noise. A small set only needs half of its items covered."""
    return covered_count >= min(_MIN_COVERED_ITEMS, total_count / 2)


def _compute_ranks(values: Array) -> Array:
    """Return average ranks, up to an affine map. scipy's `rankdata` takes a second to import."""
    sorted_values = np.sort(values)
    return np.searchsorted(sorted_values, values) + np.searchsorted(sorted_values, values, side="right")


def evaluate_text_similarity(space: Space, texts: Sequence[str], ratings: Array) -> Score:
    """Return the Pearson correlation between the texts' cosines and the upper triangle of `ratings` (texts, texts)."""
    embeddings = space.embed(texts)
    if not np.isfinite(embeddings).all():
        raise LexloomError("The space returned vectors that are not finite.")
    vectors = normalize_rows(embeddings.astype(np.float64))
    is_covered = vectors.any(axis=1)
    pair_mask = np.triu(np.outer(is_covered, is_covered), 1)
    # A space for another language still covers a few texts, through numbers or names. Their score would be noise.
    is_defined = is_covered.mean() > 0.9
    correlation = compute_pearson((vectors @ vectors.T)[pair_mask], ratings[pair_mask]) if is_defined else None
    return Score(value=correlation, covered=int(pair_mask.sum()), total=len(texts) * (len(texts) - 1) // 2)
