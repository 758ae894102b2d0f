"""A word space whose vectors are weights on shared clauses. Using it requires only numpy."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from lexloom.arrays import Array, load_memory_mapped
from lexloom.spaces import ReportTable, SpaceDescription
from lexloom.spaces.words import WordSpace
from lexloom.tsetlin.clause_bank import LiteralLayout
from lexloom.tsetlin.rules import Rule, extract_top_rules


@dataclass(frozen=True, eq=False, kw_only=True)
class TsetlinSpace(WordSpace):
    """Word vectors with one dimension per clause. A clause is a conjunction of context words."""

    included: Array = field(repr=False)  # a row of uint64 per clause: the bit mask of the words that it requires
    weights: Array = field(repr=False)  # (words, clauses)

    @classmethod
    def open(cls, directory: Path) -> Self:
        included = load_memory_mapped(directory / "included.npy")
        weights = load_memory_mapped(directory / "weights.npy")
        return cls(**vars(WordSpace.open(directory)), included=included, weights=weights)

    def save(self, directory: Path) -> None:
        super().save(directory)
        np.save(directory / "included.npy", self.included)
        np.save(directory / "weights.npy", self.weights)

    def remap_to_vocabulary(self, words: list[str]) -> dict[str, Array]:
        """Return the clauses and weights reindexed for `words`. A new word is in no clause and has zero weights."""
        rows = np.array([self._row_by_word.get(word, -1) for word in words])
        in_vocabulary = rows >= 0
        present, _ = LiteralLayout(len(self.words), "present").unpack_literals(self.included)
        included = LiteralLayout(len(words), "present").pack_literals(present[:, rows] & in_vocabulary)
        return {"included": included, "weights": self.weights[rows] * in_vocabulary[:, None]}

    def rules(self, word: str, k: int = 10) -> list[Rule]:
        """Return at most `k` clauses that predict `word` in a context, in descending order of their positive weights.

        Raises:
            InputError: `word` is not in the vocabulary, or `k` is out of range.
        """
        layout = LiteralLayout(len(self.words), "present")
        return extract_top_rules(layout, self.included, self.weights[self.row(word)], self.words, k)

    def describe(self) -> SpaceDescription:
        rows = [[word, "; ".join(rule["text"] for rule in self.rules(word, 5))] for word in self.select_probe_words()]
        return SpaceDescription(
            exhibits=[ReportTable(title="Rules that predict each word in a context", columns=[], rows=rows)]
        )
