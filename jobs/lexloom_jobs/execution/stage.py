"""A stage: a function from named inputs to one immutable artifact in the store."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from lexloom.errors import LexloomError
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter
from lexloom_registry.storage.manifest import Manifest, compute_digest
from lexloom_registry.storage.store import Store

Metadata = dict[str, Any]  # JSON with no fixed keys


@dataclass(frozen=True)
class Stage[StageMetadata: Mapping[str, Any] | None = Any]:
    """`compute` writes the artifact's files and returns its metadata, a TypedDict that the manifest stores as `facts`.

    The key must cover whatever changes the result, and nothing else. Inputs are digests of contents, not keys, so a
    stage that is recomputed with the same result leaves every later stage cached.
    """

    kind: str
    version: int  # raise it when the same inputs and settings start to give another result
    settings: Mapping[str, Any]
    inputs: Mapping[str, str]
    compute: Callable[[ArtifactWriter], StageMetadata]
    precheck: Callable[[], None] | None = None  # a quick test for bad input, before an engine starts
    weight: float = 1  # its work relative to the other stages of its step
    compute_distributed: Callable[[ArtifactWriter], StageMetadata] | None = None  # the same result from many tasks

    @cached_property
    def key(self) -> str:
        return compute_digest([self.kind, self.version, self.settings, self.inputs])

    @property
    def path(self) -> str:
        """Relative to the store's `stages` directory."""
        return f"{self.kind}/{self.key}"

    def has_same_definition(self, artifact: Artifact) -> bool:
        """Return whether a stage of this kind, version and settings made the artifact, from whatever inputs."""
        return replace(self, inputs=artifact.manifest.inputs).key == artifact.manifest.key

    def create_task(self, store: Store) -> Callable[[], Artifact[StageMetadata]]:
        """Return a picklable call of `build`, without the fields that only the driver needs."""
        return partial(Stage(self.kind, self.version, self.settings, self.inputs, self.compute).build, store)

    def find(self, store: Store) -> Artifact[StageMetadata] | None:
        return Artifact.find(store.stages / self.path)

    def build(self, store: Store) -> Artifact[StageMetadata]:
        """Compute and commit the artifact. Concurrent calls are safe, on any machine that reaches the store."""
        writer = ArtifactWriter(store.stages / self.path)
        try:
            metadata: Any = self.compute(writer) or {}
        except BaseException:
            with suppress(LexloomError):  # the first error is the one to report
                writer.discard()
            raise
        manifest = Manifest(
            kind=self.kind,
            key=self.key,
            settings=dict(self.settings),
            inputs=dict(self.inputs),
            facts=dict(metadata),
        )
        return writer.commit(manifest)
