"""The plan's step that completes the corpus's health with the words that its spaces do not know."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from lexloom.methods import has_word_vectors
from lexloom.spaces.words import WordSpace
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.execution.cost_model import ResourceEstimate
from lexloom_jobs.execution.plan import CachedArtifacts, Estimate, PlanContext, Step, Work
from lexloom_jobs.execution.stage import Metadata, Stage
from lexloom_jobs.preprocessing.corpus_profile import PREFIX_CHARACTERS, ProfileStep, read_sample_texts
from lexloom_jobs.training.stage import SpaceStep
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.artifact_writer import ArtifactWriter


@dataclass(frozen=True, eq=False)
class HealthStep(Step[Metadata, None]):
    """Its result is `health` of a run's JSON. It has a stage for each word space."""

    profile: ProfileStep
    spaces: Sequence[SpaceStep]

    def prepare(self, context: PlanContext) -> Work[Metadata]:
        profile, spaces = context.get_result(self.profile), [context.get_result(step).space for step in self.spaces]
        stages = [
            Stage(
                "unknown-words",
                1,
                {},
                {"space": space.artifact.digest, "profile": profile.digest},
                partial(_measure_unknown_words, space, profile),
            )
            for space in spaces
            if has_word_vectors(space.method)
        ]

        def collect(artifacts: list[Artifact]) -> Metadata:
            fraction = max((artifact.metadata["fraction"] for artifact in artifacts), default=None)
            return {**profile.metadata["health"], "unknown_words": fraction}

        return Work(stages, collect)

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        sizes = map(context.get_size, self.spaces)
        resources = [ResourceEstimate(2 * size.stored_bytes) for size in sizes if has_word_vectors(size.method)]
        return Estimate(resources, None, may_use_spark=False)


def _measure_unknown_words(stored_space: StoredSpace, profile: Artifact, writer: ArtifactWriter) -> dict[str, float]:
    space = stored_space.open()
    assert isinstance(space, WordSpace)
    word_counts = Counter[str]()
    for text in read_sample_texts(profile):
        words = space.tokenizer.split(text)
        word_counts.update(words[:-1] if len(text) == PREFIX_CHARACTERS else words)  # a prefix may end inside a word
    known_count = sum(count for word, count in word_counts.items() if word in space)
    return {"fraction": 1 - known_count / max(1, word_counts.total())}
