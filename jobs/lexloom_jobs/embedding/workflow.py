"""The plan's steps that embed a whole corpus."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from lexloom.errors import InputError
from lexloom_jobs.config.embeddings import EmbeddingSettings
from lexloom_jobs.embedding.chunks import ChunksStep
from lexloom_jobs.embedding.columns import ColumnsStep
from lexloom_jobs.embedding.history import EmbeddingHistory
from lexloom_jobs.embedding.listing import ListingStep
from lexloom_jobs.embedding.resources import estimate_version
from lexloom_jobs.embedding.sources import RowSources
from lexloom_jobs.embedding.version_builder import EmbeddedCorpus, VersionBuilder
from lexloom_jobs.execution.plan import CachedArtifacts, DerivedStep, Estimate, PlanContext, Step, Work
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.training.stage import SpaceStep


@dataclass(frozen=True, eq=False)
class DimCheckStep(DerivedStep[None]):
    """A space's dimension is known only once it exists, so `dim` is checked here and not with the other settings."""

    space: SpaceStep
    settings: EmbeddingSettings

    def compute_result(self, context: PlanContext) -> None:
        dim, space_dim = self.settings.dim, context.get_result(self.space).space.size.dim
        if dim and dim > space_dim:
            raise InputError(f"{dim} exceeds the {space_dim} dimensions of the space {self.settings.space!r}.")


@dataclass(frozen=True, eq=False)
class EmbeddingsStep(Step[EmbeddedCorpus, None]):
    embeddings_name: str
    settings: EmbeddingSettings
    columns: ColumnsStep | None
    space: SpaceStep
    dim_check: DimCheckStep
    listing: ListingStep
    chunks: ChunksStep | None
    drops_all_dead_rows: bool

    @property
    def sources(self) -> RowSources:
        return RowSources(self.embeddings_name, self.settings, self.space, self.listing, self.chunks, self.columns)

    def prepare(self, context: PlanContext) -> Work[EmbeddedCorpus]:
        history = EmbeddingHistory.load(context, self.embeddings_name)
        builder = VersionBuilder(self.sources, context, history, self.drops_all_dead_rows)
        if version := builder.find_equal_version():
            return Work.from_result(builder.reuse_version(version), [version.artifact])
        # The registered version is the cache, so this stage only gives the tasks a directory, and is never reused.
        stage = Stage(builder.staging_kind, 1, {}, {"attempt": uuid.uuid4().hex}, builder.assemble_tables)
        return Work([stage], lambda artifacts: builder.collect_result())

    def estimate(self, context: PlanContext, cached_artifacts: CachedArtifacts) -> Estimate[None]:
        return estimate_version(self.sources, context)


def plan_embeddings(
    entries: Mapping[str, EmbeddingSettings], spaces: Mapping[str, SpaceStep], *, compact: bool
) -> dict[str, EmbeddingsStep]:
    listing, steps = ListingStep("documents"), {}
    for name, settings in entries.items():
        space, keys = spaces[settings.space], ("embeddings", name)
        columns = ColumnsStep(f"columns.{name}", settings, setting_keys=(*keys, "columns"))
        dim_check = DimCheckStep(f"dim.{name}", space, settings, setting_keys=(*keys, "dim"))
        chunks = None
        if settings.chunks:
            chunks = ChunksStep(f"chunks.{name}", space, listing, settings.chunks, setting_keys=(*keys, "chunks"))
        steps[name] = EmbeddingsStep(
            f"embeddings.{name}",
            name,
            settings,
            columns if settings.columns else None,
            space,
            dim_check,
            listing,
            chunks,
            compact,
        )
    return steps
