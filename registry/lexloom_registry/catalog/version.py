"""A registered or pulled version."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.store import Store

# The tags of a model version in MLflow.
KEY_TAG = "lexloom_key"
KIND_TAG = "lexloom_kind"
DIRECTORY_TAG = "lexloom_folder"
BLOCKED_REASONS_TAG = "lexloom_held"
REJECTED_TAG = "lexloom_rejected"
VERDICT_TAG = "lexloom_verdict"  # the flags of a later verdict than the manifest's


@dataclass(frozen=True)
class Version:
    """One version of a model, as `resolve` returns it. It holds the manifest, but none of the data."""

    name: str
    number: int
    artifact: Artifact
    aliases: tuple[str, ...] = ()
    run_id: str | None = None
    blocked_reasons: tuple[str, ...] = ()  # the reasons for which a run did not promote it
    is_pinned: bool = False  # whether the caller requested its compatibility id
    # Where it was resolved. A pulled directory has only the store that the caller named, if any.
    store: Store | None = field(default=None, compare=False)
    is_rejected: bool = False  # by `lexloom reject`
    later_verdict: Mapping[str, bool] = field(default_factory=dict, compare=False)

    @classmethod
    def from_tags(
        cls, name: str, number: int, artifact: Artifact, aliases: Iterable[str], run_id: str, tags: Mapping[str, str]
    ) -> Self:
        blocked_reasons = json.loads(tags.get(BLOCKED_REASONS_TAG, "[]"))
        return cls(
            name,
            number,
            artifact,
            tuple(sorted(aliases)),
            run_id,
            tuple(blocked_reasons),
            is_rejected=REJECTED_TAG in tags,
            later_verdict=json.loads(tags.get(VERDICT_TAG, "{}")),
        )

    @property
    def compatibility(self) -> str | None:
        """The compatibility id, or None for a study. Vectors of versions with the same id are comparable."""
        return self.artifact.metadata.get("compatibility")

    def get_verdict_flag(self, key: Literal["drifted", "spoilt"]) -> bool:
        """Return that field of the verdict with which a run last held it, or else of the stored one."""
        return self.later_verdict.get(key, self.artifact.metadata.get("verdict", {}).get(key, False))

    @property
    def reference(self) -> str:
        """The name and the number, as in `news-words/3`."""
        return f"{self.name}/{self.number}"
