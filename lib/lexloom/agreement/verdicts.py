"""Classifies pairs of distance matrices by their agreement statistics."""

from collections.abc import Mapping, Sequence
from typing import Any

from scipy.stats import false_discovery_control

SIGNIFICANCE_LEVEL = 0.05
_IDENTICAL_THRESHOLD = 0.995
_STRONG_THRESHOLD = 0.7
_MODERATE_THRESHOLD = 0.4
_WEAK_THRESHOLD = 0.1


def compute_verdicts(pairs: Sequence[Mapping[str, Any]]) -> list[str]:
    """Return a verdict for each pair, which is a mapping with the fields of `Agreement`.

    To correct for multiple comparisons, the p-values are adjusted to a false discovery rate of 5% (Benjamini and
    Hochberg 1995).
    """
    mantel_flags = _flag_significant([pair["p_value"] for pair in pairs])
    partial_flags = _flag_significant([pair["partial_p_value"] for pair in pairs])
    return list(map(_classify_pair, pairs, mantel_flags, partial_flags, strict=True))


def _flag_significant(p_values: Sequence[float | None]) -> list[bool]:
    defined_p_values = [p_value for p_value in p_values if p_value is not None]
    adjusted_p_values = iter(false_discovery_control(defined_p_values or [1]))
    return [p_value is not None and bool(next(adjusted_p_values) <= SIGNIFICANCE_LEVEL) for p_value in p_values]


def _classify_pair(pair: Mapping[str, Any], mantel_is_significant: bool, partial_is_significant: bool) -> str:
    mantel, partial = pair["mantel"], pair["partial"]
    if mantel is None:
        return "undefined"
    if min(mantel, 1 if partial is None else partial) >= _IDENTICAL_THRESHOLD and pair["p_value"] <= SIGNIFICANCE_LEVEL:
        return "identical"
    min_partial, max_partial = sorted((partial or 0, pair["beyond_length"] or 0))
    if partial_is_significant:
        if min_partial >= _STRONG_THRESHOLD:
            return "strong"
        if min_partial >= _MODERATE_THRESHOLD:
            return "moderate"
        if min_partial >= _WEAK_THRESHOLD:
            return "weak"
        if max_partial <= -_WEAK_THRESHOLD:
            return "opposed"
    if abs(mantel) < _WEAK_THRESHOLD or (abs(mantel) < _MODERATE_THRESHOLD and pair["p_value"] > SIGNIFICANCE_LEVEL):
        return "unrelated"
    has_interval = pair["low"] is not None
    if mantel_is_significant and has_interval and mantel > 0 and min_partial < mantel / 2:
        return "length only"
    return "weak" if mantel_is_significant and partial_is_significant and min_partial > 0 else "unclear"
