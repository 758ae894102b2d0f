"""The differences between two versions."""

from typing import Any

from lexloom.drift import compute_drift
from lexloom.errors import InputError
from lexloom.methods import has_word_vectors
from lexloom_registry.catalog.names import PathOrUri
from lexloom_registry.catalog.version import Version
from lexloom_registry.client.changes import changes
from lexloom_registry.client.load import open_word_space
from lexloom_registry.client.resolve import Reference, resolve
from lexloom_registry.formats.embeddings import EMBEDDINGS_KIND

_MAX_SCORE_HISTORY_LENGTH = 100


def diff_versions(old: Reference, new: Reference, store: PathOrUri | None = None, *, k: int = 10) -> dict[str, Any]:
    """Return the result that `lexloom diff --json` prints. Each list of words has at most `k` items."""
    if k < 1:
        raise InputError(f"k must be at least 1, got {k}.")
    old_version, new_version = resolve(old, store), resolve(new, store)
    old_metadata, new_metadata = old_version.artifact.metadata, new_version.artifact.metadata
    settings = _pair_values(old_metadata.get("recipe", {}), new_metadata.get("recipe", {}))
    corpus_sizes = _pair_values(old_metadata.get("corpus", {}), new_metadata.get("corpus", {}))
    drift, kinds = None, {version.artifact.manifest.kind for version in (old_version, new_version)}
    if all(map(has_word_vectors, kinds)):
        drift = compute_drift(open_word_space(old_version), open_word_space(new_version), k)
    return {
        "old": old_version.reference,
        "new": new_version.reference,
        "compatible": old_version.compatibility is not None and old_version.compatibility == new_version.compatibility,
        "settings": {key: pair for key, pair in settings.items() if pair[0] != pair[1]},
        "corpus": {key: corpus_sizes[key] for key in ("files", "documents", "tokens") if key in corpus_sizes},
        "scores": _pair_values(get_scores(old_version), get_scores(new_version)),
        "nights": get_score_history(new_version),
        "words": drift,
        "rows": changes(old_version, new_version).counts if kinds == {EMBEDDINGS_KIND} else None,
    }


def get_scores(version: Version) -> dict[str, float | None]:
    metadata = version.artifact.metadata
    return {name: score["value"] for key in ("scores", "evaluations") for name, score in metadata.get(key, {}).items()}


def get_score_history(version: Version) -> list[dict[str, Any]]:
    """Return the scores up to `version`. Each version stores those of its predecessors, so `gc` loses none."""
    history = list(version.artifact.metadata.get("earlier", ()))
    if scores := get_scores(version):
        history.append({"version": version.number, "scores": scores})
    return history[-_MAX_SCORE_HISTORY_LENGTH:]


def _pair_values(old_values: dict[str, Any], new_values: dict[str, Any]) -> dict[str, list[Any]]:
    return {key: [old_values.get(key), new_values.get(key)] for key in old_values | new_values}
