"""The artifacts that each pipeline used last. The next run updates or reuses them, and `gc` retains them."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from lexloom.errors import InputError, format_suggestion
from lexloom.text.tokenizer import Tokenizer
from lexloom_jobs.artifacts.token_blocks import StoredBlock, list_blocks
from lexloom_jobs.execution.plan import PlanContext
from lexloom_registry.storage.artifact import Artifact
from lexloom_registry.storage.location import Location
from lexloom_registry.storage.store import Store

COUNTING_VERSION = 2  # of the vocabulary and counts stages; artifacts of another version are not updated incrementally
SUBSTAGES_KEY = "pieces"  # the metadata key for the paths of a stage's nested stages, which the next run can reuse

Command = Literal["run", "embed", "compare"]
_StateName = Literal["counts", "run", "part"]  # "part" is the state of a run of only some spaces


@dataclass(frozen=True)
class CorpusChange:
    """How the corpus differs from the one that `vocabulary` and `counts` were computed from."""

    vocabulary: Artifact
    counts: Artifact
    added: list[StoredBlock]
    removed: list[StoredBlock]
    retained: list[StoredBlock]


@dataclass(frozen=True)
class _CountsState:
    vocabulary: Artifact
    counts: Artifact
    shards: list[Artifact]
    tokenizer: Tokenizer


@dataclass(frozen=True)
class PipelineState:
    store: Store
    pipeline_name: str
    claim: Callable[[Sequence[str]], None] = lambda paths: None  # protects stage paths from `gc`

    @classmethod
    def from_context(cls, context: PlanContext) -> Self:
        return cls(context.runner.store, context.pipeline.name, context.runner.claim)

    def save_counts(
        self, vocabulary: Artifact, counts: Artifact, shards: Sequence[Artifact], tokenizer: Tokenizer
    ) -> None:
        artifacts = [vocabulary, counts, *shards]
        self._write_state("counts", artifacts, version=COUNTING_VERSION, tokenizer=tokenizer.to_stored())

    def save_run(
        self,
        artifacts: Iterable[Artifact],
        versions: Iterable[str],
        settings: dict[str, Any],
        command: Command,
        is_full_run: bool,
    ) -> None:
        """Save a partial run separately, since the next full run needs the other artifacts of the last one."""
        name: _StateName = "run" if is_full_run else "part"
        self._write_state(name, list(artifacts), versions=list(versions), settings=settings, command=command)
        if is_full_run:
            self._get_state_location("part").remove()

    def check_command(self, command: Command) -> None:
        """Raise InputError if the name belongs to another command, whose report and state a run would replace."""
        for state in filter(None, [self._read_state("run"), self._read_state("part")]):
            owner = state.get("command") or _infer_command(state["settings"], command)
            if owner != command:
                raise InputError(
                    f"The name {self.pipeline_name!r} belongs to `lexloom {owner}` in this store. Choose another "
                    f"name, or delete {self.store.pipelines / self.pipeline_name} to use it with `lexloom {command}`."
                )

    def load_last_settings(self) -> dict[str, Any]:
        """Return the settings of the last full run, with absolute paths for the corpus and the models."""
        return self._read_state("run").get("settings", {})

    def load_latest_counts(self) -> tuple[Artifact, Artifact, Tokenizer]:
        """Return the vocabulary, the counts and their tokenizer. Raise InputError if the store has none."""
        state = self._load_counts_state()
        if not state:
            paths = [path for path, _ in self.store.pipelines.walk(bool) if path.endswith("/counts.json")]
            valid_names = {path.partition("/")[0] for path in paths} - {self.pipeline_name}
            hint = format_suggestion(self.pipeline_name, sorted(valid_names))
            raise InputError(f"{self.store.root} holds no counts of a pipeline named {self.pipeline_name!r}. {hint}")
        return state.vocabulary, state.counts, state.tokenizer

    def compute_change(self, blocks: Sequence[StoredBlock]) -> CorpusChange | None:
        """Return None if the previous counts are missing, or if so much was removed that recounting is cheaper."""
        state = self._load_counts_state()
        if not state:
            return None
        previous_blocks = list_blocks(state.shards)
        retained, added = _match_blocks(blocks, previous_blocks)
        _, removed = _match_blocks(previous_blocks, blocks)
        if sum(block.token_count for block in removed) * 2 >= sum(block.token_count for block in retained):
            return None
        return CorpusChange(state.vocabulary, state.counts, added, removed, retained)

    def list_previous_artifacts(self, kind: str, excluded_keys: Collection[str]) -> list[Artifact]:
        """Return the artifacts of `kind` that the last counting and the last full run used."""
        paths = {*self._read_state("counts").get("stages", ()), *self._read_state("run").get("stages", ())}
        keys = sorted(path.removeprefix(f"{kind}/") for path in paths if path.startswith(f"{kind}/"))
        return self._claim_artifacts([f"{kind}/{key}" for key in keys if key not in excluded_keys])

    def _claim_artifacts(self, paths: Sequence[str]) -> list[Artifact]:
        """Protect `paths` from `gc`, and return the artifacts that still exist."""
        self.claim(paths)
        return list(filter(None, Artifact.find_all([self.store.stages / path for path in paths])))

    def _load_counts_state(self) -> _CountsState | None:
        state = self._read_state("counts")
        if not state:
            return None
        artifacts = self._claim_artifacts(state["stages"])
        if state["version"] != COUNTING_VERSION or len(artifacts) != len(state["stages"]):
            return None
        vocabulary, counts, *shards = artifacts
        return _CountsState(vocabulary, counts, shards, Tokenizer.from_stored(state["tokenizer"]))

    def _read_state(self, name: _StateName) -> dict[str, Any]:
        """Return an empty dict if the file does not exist."""
        location = self._get_state_location(name)
        return json.loads(location.read()) if location.get_stat() else {}

    def _write_state(self, name: _StateName, artifacts: Sequence[Artifact], **fields: Any) -> None:
        paths = [f"{artifact.manifest.kind}/{artifact.manifest.key}" for artifact in artifacts]
        paths += [path for artifact in artifacts for path in artifact.metadata.get(SUBSTAGES_KEY, ())]
        self._get_state_location(name).write(json.dumps({"stages": paths, **fields}).encode())

    def _get_state_location(self, name: _StateName) -> Location:
        return self.store.pipelines / f"{self.pipeline_name}/{name}.json"


def iter_saved_states(store: Store) -> Iterator[dict[str, Any]]:
    for name, _ in store.pipelines.walk(lambda directory: True):
        if name.endswith(".json"):
            yield json.loads((store.pipelines / name).read())


def _infer_command(settings: dict[str, Any], command: Command) -> Command:
    """Release 0.1.0 did not record the command. A pipeline file can have any settings, and the shortcuts cannot."""
    has_trained_space = any("model" not in space for space in settings["spaces"].values())
    expected_sections = {"embed": (["vectors"], False), "compare": ([], True)}.get(command)
    is_possible = not has_trained_space and (list(settings["embeddings"]), bool(settings["study"])) == expected_sections
    return command if is_possible else "run"


def _match_blocks(
    blocks: Iterable[StoredBlock], reference_blocks: Iterable[StoredBlock]
) -> tuple[list[StoredBlock], list[StoredBlock]]:
    """Return the multiset intersection and difference, by checksum. A corpus may contain a block twice."""
    remaining_counts = Counter(block.checksums for block in reference_blocks)
    matched: list[StoredBlock] = []
    unmatched: list[StoredBlock] = []
    for block in blocks:
        if remaining_counts[block.checksums] > 0:
            remaining_counts[block.checksums] -= 1
            matched.append(block)
        else:
            unmatched.append(block)
    return matched, unmatched
