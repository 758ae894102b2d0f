"""The checks that a new version must pass, against the champion and the baseline, to become champion.

The failure messages are stored in manifests and model cards, so rewording one changes the checksums of a version.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

from lexloom.settings import StrictSettings
from lexloom_registry.formats.embedding_files import get_row_count

VersionMetadata = Mapping[str, Any]

_MAX_LISTED_SETTINGS = 5
_NOISE_STANDARD_ERRORS = 1.5
# Three standard errors of a difference between two scores, since a dozen such checks in every run must rarely fail.
_WIDE_NOISE_STANDARD_ERRORS = 3 * 2**0.5


class Gates(StrictSettings):
    """The `gates` section of a pipeline file."""

    score_drop: float = Field(0.05, ge=0, le=2)
    corpus_drop: float = Field(0.2, ge=0, le=1)
    vocabulary_kept: float = Field(0.9, ge=0, le=1)
    neighbor_overlap: float = Field(0.3, ge=0, le=1)
    max_repeated_increase: float = Field(0.25, ge=0, le=1)
    max_unfamiliar_increase: float = Field(0.3, ge=0, le=1)
    min_shared_documents: float = Field(0.05, ge=0, le=1)
    max_zero_vectors: float = Field(0.5, ge=0, le=1)
    min_scores: dict[str, Annotated[float, Field(ge=-1, le=1)]] = Field({})
    on_incompatible: Literal["hold", "promote"] = "hold"


@dataclass(frozen=True)
class GateCheck:
    """One measurement and its limit."""

    gate: str  # the setting's name, and after a dot what it is applied to
    value: float | None
    limit: float
    passed: bool
    message: str  # describes the failure; empty if another check's message covers it


class GateResult(TypedDict):
    """A check, as a version stores it and `run --json` prints it."""

    gate: str
    value: float | None
    limit: float
    passed: bool
    against: str | None  # NAME/version
    alias: str | None  # under which that version was compared


class Verdict(TypedDict):
    """The result of the gates, as stored in the metadata of a version."""

    champion: int | None  # the version that it was compared with
    reasons: list[str]
    drifted: bool  # whether it fails against the baseline
    spoilt: bool  # whether the corpus is the cause: a corpus gate fails, or another with unchanged settings
    gates: NotRequired[list[GateResult]]  # release 0.1.0 stored only the reasons
    provisional: NotRequired[bool]  # whether a later run evaluates the gates again, even with the same champion


def compute_noise_margin(*item_counts: int, has_wide_margin: bool = False) -> float:
    """Return how far a fraction or a correlation on that many items may move by chance."""
    return (_WIDE_NOISE_STANDARD_ERRORS if has_wide_margin else _NOISE_STANDARD_ERRORS) * min(item_counts) ** -0.5


def format_limit(setting: str, configured_limit: float, effective_limit: float) -> str:
    margin = f" and the noise margin of {effective_limit:.3f}" if effective_limit > configured_limit else ""
    return f"gates.{setting}={configured_limit:g}{margin}"


def check_compatibility(candidate: VersionMetadata, reference: VersionMetadata, gates: Gates) -> Iterator[GateCheck]:
    """Check the number of changed settings, and whether the compatibility id has changed (1) or not (0)."""
    setting_changes = _list_setting_changes(candidate, reference)
    omitted_count = len(setting_changes) - _MAX_LISTED_SETTINGS
    suffix = f", and {omitted_count} more" if omitted_count > 0 else ""
    message = f"settings changed: {', '.join(setting_changes[:_MAX_LISTED_SETTINGS])}{suffix}"
    yield GateCheck("settings", len(setting_changes), 0, not setting_changes, message)

    new_id, old_id = candidate.get("compatibility"), reference.get("compatibility")
    cause = f", because {candidate['incompatible']}" if candidate.get("incompatible") else ""
    hint = "" if setting_changes else ". To let runs accept a new id, set gates.on_incompatible: promote"
    value, limit = int(new_id != old_id), int(gates.on_incompatible == "promote")
    message = f"the compatibility id changed from {old_id} to {new_id}{cause}{hint}"
    yield GateCheck("compatibility", value, limit, value <= limit, message)


def has_new_compatibility_id(verdict: Verdict) -> bool:
    return any(result["gate"] == "compatibility" and result["value"] for result in verdict.get("gates", ()))


def is_compatible(candidate: VersionMetadata, reference: VersionMetadata) -> bool:
    """Return whether both have the same settings and compatibility id."""
    return all(check.passed for check in check_compatibility(candidate, reference, Gates()))


def check_word_drift(changes: VersionMetadata, gates: Gates) -> Iterator[GateCheck]:
    """`changes` is the drift between two word spaces, or else empty."""
    for key, gate, description in (
        ("kept", "vocabulary_kept", "of the frequent words are kept"),
        ("overlap", "neighbor_overlap", "of the frequent words' neighbours are kept"),
    ):
        if (value := changes.get(key)) is not None:
            limit = getattr(gates, gate)
            message = f"only {value:.1%} {description}, which is under gates.{gate}={limit:g}"
            yield GateCheck(gate, value, limit, value >= limit, message)


def check_quality(candidate: VersionMetadata, reference: VersionMetadata, gates: Gates) -> Iterator[GateCheck]:
    """Check what the metadata shows to be worse, and not merely different."""
    yield from _check_corpus_size(candidate, reference, gates)
    yield from _check_coverage(candidate, reference, gates)
    yield from _check_standard_scores(candidate, reference, gates)


def check_min_scores(scores: Mapping[str, float | None], gates: Gates) -> Iterator[GateCheck]:
    """A limit applies only to a result that has such a score. An undefined score fails."""
    for name, limit in gates.min_scores.items():
        if name in scores:
            value, gate = scores[name], f"min_scores.{name}"
            description = "undefined" if value is None else f"{value:.3f}"
            message = f"{name} is {description}, which does not reach gates.{gate}={limit:g}"
            yield GateCheck(gate, value, limit, value is not None and value >= limit, message)


def _list_setting_changes(candidate: VersionMetadata, reference: VersionMetadata) -> list[str]:
    new_settings, old_settings = candidate.get("recipe", {}), reference.get("recipe", {})
    return [
        f"{key} from {old_settings.get(key, 'none')} to {new_settings.get(key, 'none')}"
        for key in dict.fromkeys([*old_settings, *new_settings])
        if new_settings.get(key) != old_settings.get(key)
    ]


def _check_corpus_size(candidate: VersionMetadata, reference: VersionMetadata, gates: Gates) -> Iterator[GateCheck]:
    new_sizes, old_sizes = candidate.get("corpus", {}), reference.get("corpus", {})
    if unit := next((unit for unit in ("tokens", "documents") if unit in new_sizes and old_sizes.get(unit)), None):
        new_size, old_size, limit = new_sizes[unit], old_sizes[unit], gates.corpus_drop
        drop = (old_size - new_size) / old_size
        message = (
            f"the corpus shrank from {old_size:,} to {new_size:,} {unit}, by {drop:.1%}, "
            f"which exceeds gates.corpus_drop={limit:g}"
        )
        yield GateCheck("corpus_drop", drop, limit, drop <= limit, message)


def _check_coverage(candidate: VersionMetadata, reference: VersionMetadata, gates: Gates) -> Iterator[GateCheck]:
    """For embeddings, compare the fractions of documents that have an in-vocabulary word."""
    if "empty" not in candidate or "empty" not in reference:
        return
    new_coverage, old_coverage = (
        1 - metadata["empty"] / get_row_count(metadata) for metadata in (candidate, reference)
    )
    ratio, limit = new_coverage / old_coverage if old_coverage else 1.0, gates.vocabulary_kept
    message = (
        f"the documents with a known word fell from {old_coverage:.1%} to {new_coverage:.1%}, a ratio of {ratio:.3f}, "
        f"which is under gates.vocabulary_kept={limit:g}"
    )
    yield GateCheck("vocabulary_kept", ratio, limit, ratio >= limit, message)


def _check_standard_scores(candidate: VersionMetadata, reference: VersionMetadata, gates: Gates) -> Iterator[GateCheck]:
    """With the narrow margin, a champion whose score is high by chance would hold every later version."""
    has_wide_margin = gates.on_incompatible == "promote" or "evaluations" in candidate
    for name, old_score in reference.get("scores", {}).items():
        new_score = candidate.get("scores", {}).get(name, {"value": None})
        old_value, new_value = old_score["value"], new_score["value"]
        if old_value is None or new_value is None:  # the vocabulary gate covers a score that has become undefined
            continue
        drop = old_value - new_value
        limit = max(
            gates.score_drop,
            compute_noise_margin(old_score["covered"], new_score["covered"], has_wide_margin=has_wide_margin),
        )
        message = (
            f"{name} fell from {old_value:.3f} to {new_value:.3f}, by {drop:.3f}, "
            f"which exceeds {format_limit('score_drop', gates.score_drop, limit)}"
        )
        yield GateCheck(f"score_drop.{name}", drop, limit, drop <= limit, message)
