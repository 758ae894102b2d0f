"""Formats clauses as human-readable rules."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from lexloom.arrays import Array
from lexloom.spaces import check_k
from lexloom.tsetlin.clause_bank import LiteralLayout

_MAX_DISPLAYED_LITERALS = 6  # of each kind


class Rule(TypedDict):
    """A weighted clause. It fires if all features in `present` occur and none in `absent` does."""

    weight: float
    present: list[str]
    absent: list[str]
    text: str  # for display; long lists of literals are truncated


def extract_top_rules(
    layout: LiteralLayout, included: Array, weights: Array, feature_names: Sequence[str], k: int
) -> list[Rule]:
    """Return the `k` clauses with the largest positive weights. The weights of identical clauses are summed."""
    check_k(k)
    clauses_by_literals: dict[bytes, list[int]] = {}
    for clause in np.flatnonzero(weights).tolist():
        clauses_by_literals.setdefault(included[clause].tobytes(), []).append(clause)
    merged = [(weights[clauses].sum().item(), clauses[0]) for clauses in clauses_by_literals.values()]
    merged.sort(key=lambda pair: -pair[0])
    return [
        _build_rule(weight, *layout.unpack_literals(included[[clause]]), feature_names)
        for weight, clause in merged[:k]
        if weight > 0
    ]


def _build_rule(weight: float, present_mask: Array, absent_mask: Array, feature_names: Sequence[str]) -> Rule:
    present = [feature_names[feature] for feature in np.flatnonzero(present_mask).tolist()]
    absent = [feature_names[feature] for feature in np.flatnonzero(absent_mask).tolist()]
    conditions = []
    if present:
        conditions.append(_format_literals(present, " and "))
    if absent:
        conditions.append("none of " + _format_literals(absent, ", "))
    return Rule(weight=weight, present=present, absent=absent, text=" and ".join(conditions) or "(always)")


def _format_literals(literals: list[str], separator: str) -> str:
    text = separator.join(literals[:_MAX_DISPLAYED_LITERALS])
    omitted_count = len(literals) - _MAX_DISPLAYED_LITERALS
    return f"{text} (+{omitted_count})" if omitted_count > 0 else text
