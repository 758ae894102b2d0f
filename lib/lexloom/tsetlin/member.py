"""An ensemble member of a classifier: one input encoder, and the machines of each class."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from lexloom.arrays import Array, argsort_top_k, compute_offsets
from lexloom.tsetlin.clause_bank import ClauseBank, Examples, LiteralLayout
from lexloom.tsetlin.inputs import INPUT_ENCODERS
from lexloom.tsetlin.inputs.base import EncodedTexts, InputEncoder
from lexloom.tsetlin.rules import Rule, extract_top_rules
from lexloom.utils.threads import map_threads


@dataclass
class EnsembleMember:
    input_kind: str
    encoder: InputEncoder
    layout: LiteralLayout
    included: Array  # (classes, machines, clauses, words)
    weights: Array  # (classes, machines, clauses)
    scale: float  # the reciprocal of the range of its votes on training texts

    @classmethod
    def open(cls, path: Path, spaces: Sequence[Any]) -> Self:
        metadata = json.loads(path.with_suffix(".json").read_bytes())
        encoder_state = metadata["input"]
        if "space" in encoder_state:
            encoder_state["space"] = spaces[encoder_state["space"]]
        encoder = INPUT_ENCODERS[metadata["kind"]].from_dict(encoder_state)
        layout = LiteralLayout(len(encoder.feature_names), metadata["literals"])
        with np.load(path.with_suffix(".npz")) as arrays:
            return cls(metadata["kind"], encoder, layout, arrays["included"], arrays["weights"], metadata["scale"])

    def save(self, path: Path, spaces: list[Any]) -> None:
        """Write the member. If the encoder depends on a space, append it to `spaces` for the caller to save."""
        encoder_state = self.encoder.to_dict()
        if "space" in encoder_state:
            if encoder_state["space"] not in spaces:
                spaces.append(encoder_state["space"])
            encoder_state["space"] = spaces.index(encoder_state["space"])
        metadata = {
            "kind": self.input_kind,
            "literals": self.layout.literal_kind,
            "scale": self.scale,
            "input": encoder_state,
        }
        path.with_suffix(".json").write_text(json.dumps(metadata))
        np.savez_compressed(path.with_suffix(".npz"), included=self.included, weights=self.weights)

    def compute_votes(self, encoded: EncodedTexts, text_mask: Array) -> Array:
        """Return the scaled votes, of shape (texts, classes). They are zero where `text_mask` is false."""
        examples_by_machine = _group_examples_by_machine(encoded, text_mask)

        def compute_class_votes(class_index: int) -> Array:
            votes = np.zeros(len(encoded.document_indices))
            for machine, indices in examples_by_machine.items():
                votes[indices] = self._get_bank(class_index, machine).compute_votes(encoded.examples, indices)
            return np.bincount(encoded.document_indices, votes, len(text_mask))

        return self.scale * np.column_stack(list(map_threads(compute_class_votes, range(len(self.weights)))))

    def extract_rules(self, class_index: int, k: int, encoded: EncodedTexts | None = None) -> list[Rule]:
        """Return the top `k` clauses of each of the class's top `k` machines, with weights scaled like the votes.

        If `encoded` holds a text, only the clauses that fire on it count.
        """
        weights = self.weights[class_index] * (self._count_firings(class_index, encoded) if encoded else 1.0)
        rules = []
        for machine in argsort_top_k(weights.max(axis=1), k):
            included = self.included[class_index, machine]
            for rule in extract_top_rules(self.layout, included, weights[machine], self.encoder.feature_names, k):
                rule["weight"] *= self.scale
                if self.encoder.machine_tokens:
                    rule["text"] = f"{self.encoder.machine_tokens[machine]}: {rule['text']}"
                rules.append(rule)
        return rules

    def compute_evidence(self, encoded: EncodedTexts, best_class: int, second_class: int) -> Counter[str]:
        """Return each feature's contribution to the margin of `best_class` over `second_class`, for one text."""
        evidence: Any = Counter()
        for machine, indices in _group_examples_by_machine(encoded, encoded.has_features).items():
            for class_index, scale in (best_class, self.scale), (second_class, -self.scale):
                bank = self._get_bank(class_index, machine)
                if self.encoder.machine_tokens:
                    vote = bank.compute_votes(encoded.examples, indices).sum().item()
                    evidence[self.encoder.machine_tokens[machine]] += scale * vote
                else:
                    self._add_feature_contributions(evidence, bank, encoded.examples, indices, scale)
        return evidence

    def _add_feature_contributions(
        self, evidence: Counter[str], bank: ClauseBank, examples: Examples, example_indices: Array, scale: float
    ) -> None:
        """Attribute the clause weights to the features of one text.

        A clause that fires divides its weight equally among its required features. A clause that fails only because
        of negated features divides its negated weight among those.
        """
        features = np.unique(examples.features)
        feature_names = [self.encoder.feature_names[feature] for feature in features]
        fired = bank.evaluate_clauses(examples, example_indices)[0]
        required, negated = (literals[:, features] for literals in self.layout.unpack_literals(bank.included))
        required_counts = np.bitwise_count(bank.included[:, : self.layout.present_word_count]).sum(axis=1)
        blocked = (required_counts == required.sum(axis=1)) & ~fired
        for literals, signs in (required, fired), (negated, -1 * blocked):
            contributions = scale * signs * bank.weights[0] / np.maximum(1, literals.sum(axis=1)) @ literals
            evidence.update(dict(zip(feature_names, contributions.tolist(), strict=True)))

    def _count_firings(self, class_index: int, encoded: EncodedTexts) -> Array:
        firing_counts = np.zeros(self.weights[class_index].shape)
        for machine, indices in _group_examples_by_machine(encoded, encoded.has_features).items():
            bank = self._get_bank(class_index, machine)
            firing_counts[machine] = bank.evaluate_clauses(encoded.examples, indices).sum(axis=0)
        return firing_counts

    def _get_bank(self, class_index: int, machine: int) -> ClauseBank:
        weights = self.weights[class_index, machine : machine + 1]
        return ClauseBank(self.layout, self.included[class_index, machine], weights)


def _group_examples_by_machine(encoded: EncodedTexts, text_mask: Array) -> dict[int, Array]:
    """Map each machine index to the indices of its examples, for the texts in `text_mask`."""
    indices = np.flatnonzero(text_mask[encoded.document_indices])
    indices = indices[np.argsort(encoded.machine_indices[indices], kind="stable")]
    machines, counts = np.unique(encoded.machine_indices[indices], return_counts=True)
    return dict(zip(machines.tolist(), np.split(indices, compute_offsets(counts)[1:-1]), strict=False))
