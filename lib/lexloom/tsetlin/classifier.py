"""A Tsetlin classifier as a space. A text's vector is its score for each label."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count, takewhile
from pathlib import Path
from typing import Any, Self, TypedDict

import numpy as np

from lexloom.arrays import Array, argsort_top_k
from lexloom.bayes.space import BayesSpace
from lexloom.errors import InputError, format_suggestion
from lexloom.spaces import ReportTable, SpaceDescription, check_k, validate_texts
from lexloom.spaces.texts import TextSpace
from lexloom.text.stored_format import write_format_file
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.text.tokenizer import Tokenizer
from lexloom.tsetlin.member import EnsembleMember
from lexloom.tsetlin.rules import Rule

_MAX_REPORT_LABELS = 30


class Explanation(TypedDict):
    """The result of `ClassifierSpace.explain`."""

    label: str | None
    rival: str | None  # the label with the second highest score
    scores: dict[str, float]
    evidence: list[tuple[str, float]]  # the features with the largest absolute effect on the margin over `rival`
    rules: list[Rule]  # the label's highest-weighted clauses that fired


@dataclass(frozen=True, eq=False)
class ClassifierSpace(TextSpace):
    """A trained classifier. `embed` returns scores of shape (texts, labels), with columns in the order of `labels`."""

    tokenizer: Tokenizer
    labels: list[str]
    members: list[EnsembleMember] = field(repr=False)
    training: dict[str, Any] = field(repr=False)  # per label, the counts of all, held-out and correctly predicted texts

    @classmethod
    def open(cls, directory: Path) -> Self:
        metadata = json.loads((directory / "classifier.json").read_bytes())
        space_directories = takewhile(Path.exists, (directory / f"space-{index}" for index in count()))
        spaces = list(map(BayesSpace.open, space_directories))
        members = [EnsembleMember.open(directory / f"member-{index}", spaces) for index in range(metadata["members"])]
        return cls(Tokenizer.from_stored(metadata["tokenizer"]), metadata["labels"], members, metadata["training"])

    def save(self, directory: Path) -> None:
        spaces: list[BayesSpace] = []
        for index, member in enumerate(self.members):
            member.save(directory / f"member-{index}", spaces)
        for index, space in enumerate(spaces):
            (directory / f"space-{index}").mkdir()
            space.save(directory / f"space-{index}")
        metadata = {
            "tokenizer": self.tokenizer.to_stored(),
            "labels": self.labels,
            "members": len(self.members),
            "training": self.training,
        }
        (directory / "classifier.json").write_text(json.dumps(metadata))
        write_format_file(directory, [self.tokenizer, *(space.tokenizer for space in spaces)])

    @property
    def dim(self) -> int:
        return len(self.labels)

    def predict(self, texts: Sequence[str]) -> list[str | None]:
        """Return the highest-scoring label for each of `texts`, or None for a text with none of the features."""
        return [self.labels[scores.argmax()] if scores.any() else None for scores in self.embed(texts)]

    def explain(self, text: str, k: int = 5) -> Explanation:
        """Return the prediction for `text`, with at most `k` features and `k` clauses that account for it.

        For a text with none of the classifier's features, `label` and `rival` are None and both lists are empty.

        Raises:
            InputError: `k` is out of range.
        """
        [scores] = self.embed([text])
        tokenized = TokenizedTexts.from_texts(validate_texts([text]), self.tokenizer)
        score_by_label = dict(zip(self.labels, scores.tolist(), strict=True))
        if not scores.any():
            return Explanation(label=None, rival=None, scores=score_by_label, evidence=[], rules=[])
        best_class, second_class = argsort_top_k(scores, 2).tolist()
        evidence = Counter[str]()
        rules = []
        for member in self.members:
            encoded = member.encoder.encode(tokenized)
            evidence.update(member.compute_evidence(encoded, best_class, second_class))
            rules += member.extract_rules(best_class, k, encoded)
        contributions: list[tuple[str, float]] = [(feature, value) for feature, value in evidence.items() if value]
        return Explanation(
            label=self.labels[best_class],
            rival=self.labels[second_class],
            scores=score_by_label,
            evidence=sorted(contributions, key=lambda pair: -abs(pair[1]))[:k],
            rules=_select_top_rules(rules, k),
        )

    def rules(self, label: str, k: int = 10) -> list[Rule]:
        """Return at most `k` clauses with a positive weight for `label`, in descending order of weight.

        Raises:
            InputError: `label` is not in `labels`, or `k` is out of range.
        """
        check_k(k)
        label = str(label)
        if label not in self.labels:
            raise InputError(f"This classifier has no label {label!r}. {format_suggestion(label, self.labels)}")
        class_index = self.labels.index(label)
        return _select_top_rules([rule for member in self.members for rule in member.extract_rules(class_index, k)], k)

    def describe(self) -> SpaceDescription:
        text_counts = np.array(self.training["texts"])
        held_out_counts = np.array(self.training["held_out"])
        correct_counts = np.array(self.training["right"])
        rows = [
            [
                self.labels[index],
                f"{text_counts[index]:,}",
                f"{correct_counts[index]:,} of {held_out_counts[index]:,}",
                "\n".join(rule["text"] for rule in self.rules(self.labels[index], 3)),
            ]
            for index in argsort_top_k(text_counts, _MAX_REPORT_LABELS)
        ]
        title = "Labels"
        if unlabeled_count := self.training["unlabelled"]:
            title += f" ({unlabeled_count:,} documents had none)"
        table = ReportTable(title=title, columns=["Label", "Texts", "Held-out correct", "Top rules"], rows=rows)
        description = SpaceDescription(scores={}, exhibits=[table])
        if total := int(held_out_counts.sum()):
            accuracy = float(correct_counts.sum() / total)
            description["scores"] = {"accuracy": {"value": accuracy, "covered": total, "total": total}}
        return description

    def _embed_batch(self, texts: Sequence[str]) -> Array:
        tokenized = TokenizedTexts.from_texts(texts, self.tokenizer)
        scores = np.zeros((len(texts), self.dim))
        has_features = np.zeros(len(texts), bool)
        for member in self.members:
            encoded = member.encoder.encode(tokenized)
            scores += member.compute_votes(encoded, encoded.has_features)
            has_features |= encoded.has_features
        # The zero vector is reserved for a text with no features.
        scores[has_features & ~scores.any(axis=1), 0] = np.finfo(np.float32).tiny
        return scores


def _select_top_rules(rules: list[Rule], k: int) -> list[Rule]:
    return sorted(rules, key=lambda rule: -rule["weight"])[:k]
