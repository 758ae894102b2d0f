"""The gates that look at the corpus itself, and so also work for a pretrained model and for a first version."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from lexloom.text.profile import compute_unfamiliar_fraction, estimate_shared_fraction
from lexloom_registry.catalog.gates import GateCheck, Gates, VersionMetadata, compute_noise_margin, format_limit
from lexloom_registry.formats.embedding_files import get_row_count

_MIN_REPEATED_COUNT = 10  # without a reference, fewer documents are no evidence
_REPETITION_MEASURES = {"duplicate": "copies of a repeated text", "boilerplate": "mostly boilerplate"}


def check_without_reference(candidate: VersionMetadata, champion: VersionMetadata, gates: Gates) -> list[GateCheck]:
    """Check the limits that are absolute. `champion` is empty for a first version."""
    checks = list(_check_zero_vectors(candidate, champion, gates))
    if "profile" in candidate and "profile" not in champion:
        checks += _keep_first_message(_check_repetition_from_zero(candidate, gates, has_champion=bool(champion)))
    return checks


def check_profile_drift(
    candidate: VersionMetadata, reference: VersionMetadata, sample_texts: Sequence[str], gates: Gates
) -> list[GateCheck]:
    """Check a corpus profile against that of the champion or a baseline. `sample_texts` sample the candidate."""
    if "profile" not in candidate or "profile" not in reference:
        return []
    new, old = candidate["profile"], reference["profile"]
    noise_margin = compute_noise_margin(new["sample_size"], old["sample_size"])

    def check_increase(gate: str, key: str, value: float, margin: float, description: str) -> GateCheck:
        setting = gate.partition(".")[0]
        increase, limit = value - old[key], max(getattr(gates, setting), margin)
        message = (
            f"{value:.0%} of the documents {description}, up by {increase:.3f} from {old[key]:.0%}, "
            f"which exceeds {format_limit(setting, getattr(gates, setting), limit)}"
        )
        return GateCheck(gate, increase, limit, increase <= limit, message)

    repetition_checks = [
        check_increase(
            f"max_repeated_increase.{measure}",
            f"{measure}_fraction",
            new[f"{measure}_fraction"],
            noise_margin if measure == "boilerplate" else 0,
            f"are {description}, such as an error page",
        )
        for measure, description in _REPETITION_MEASURES.items()
    ]
    vocabulary_check = check_increase(
        "max_unfamiliar_increase",
        "unfamiliar_fraction",
        compute_unfamiliar_fraction(sample_texts, old),
        noise_margin,
        "have an unfamiliar vocabulary, such as another language",
    )
    return list(_keep_first_message([*repetition_checks, vocabulary_check]))


def check_corpus_identity(candidate: VersionMetadata, champion: VersionMetadata, gates: Gates) -> Iterator[GateCheck]:
    """A rolling corpus keeps its path, and a moved one keeps its documents."""
    new_path, old_path = (metadata.get("corpus", {}).get("path") for metadata in (candidate, champion))
    if "profile" not in candidate or old_path in (None, new_path):
        return
    if "profile" in champion:
        shared_fraction = estimate_shared_fraction(candidate["profile"], champion["profile"])
        evidence = f"{shared_fraction:.0%} of the documents are shared"
    else:
        shared_fraction, evidence = 0.0, "the champion has no record of its documents"
    limit = gates.min_shared_documents
    message = (
        f"gates.min_shared_documents={limit:g} is not met: {evidence}, "
        f"and corpus.path changed from {old_path} to {new_path}"
    )
    yield GateCheck("min_shared_documents", shared_fraction, limit, shared_fraction >= limit, message)


def _keep_first_message(checks: Iterable[GateCheck]) -> Iterator[GateCheck]:
    """Copies of an error page are also boilerplate, and usually unfamiliar, so only one failure is described."""
    has_failed = False
    for check in checks:
        yield replace(check, message="") if has_failed else check
        has_failed |= not check.passed


def _check_repetition_from_zero(candidate: VersionMetadata, gates: Gates, has_champion: bool) -> Iterator[GateCheck]:
    """A first corpus may well follow a template. With a champion in service, that is worth a user's confirmation."""
    profile, limit = candidate["profile"], gates.max_repeated_increase
    for measure, description in list(_REPETITION_MEASURES.items())[: 2 if has_champion else 1]:
        value = profile[f"{measure}_fraction"]
        message = (
            f"{value:.0%} of the documents are {description}, such as an error page, "
            f"which exceeds gates.max_repeated_increase={limit:g}"
        )
        passed = value <= limit or value * profile["sample_size"] < _MIN_REPEATED_COUNT
        yield GateCheck(f"max_repeated_increase.{measure}", value, limit, passed, message)


def _check_zero_vectors(candidate: VersionMetadata, champion: VersionMetadata, gates: Gates) -> Iterator[GateCheck]:
    fraction, limit = _get_zero_fraction(candidate), gates.max_zero_vectors
    # A champion above the limit was accepted by a user, and the vocabulary gate watches any further rise.
    if fraction is not None and (_get_zero_fraction(champion) or 0) <= limit:
        message = f"{fraction:.0%} of the vectors are zero, which exceeds gates.max_zero_vectors={limit:g}"
        yield GateCheck("max_zero_vectors", fraction, limit, fraction <= limit, message)


def _get_zero_fraction(metadata: VersionMetadata) -> float | None:
    return metadata["empty"] / get_row_count(metadata) if "empty" in metadata else metadata.get("zero_vector_fraction")
