"""What a method trains on: one dataclass for each kind of input.

A `warm_start_space` is the champion, if it has the same settings. Training then continues from it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from lexloom.arrays import Array
from lexloom.spaces import Space
from lexloom.spaces.words import WordSpace
from lexloom.text.blocks import TokenBlock, Vocabulary, WordBlock
from lexloom.text.tokenizer import Tokenizer
from lexloom.utils.parallel_map import ParallelMap, map_jobs_on_threads
from lexloom.utils.worker_group import GroupRunner, run_on_local_worker

if TYPE_CHECKING:  # these import numba or scipy
    from lexloom.counts.matrix import Band, Counts
    from lexloom.mpo.graphs import Graph
    from lexloom.mpo.optimizer import Checkpoints, Curve
    from lexloom.pretrained.subword_tokenizer import SubwordTokenizer


@dataclass(frozen=True)
class CountsInput:
    """The co-occurrence matrix. Trains on the driver."""

    counts: Counts
    tokenizer: Tokenizer


@dataclass(frozen=True)
class ContextCountsInput:
    """Counts by presence in a context and, optionally, by position. Trains on the driver."""

    read_presence_bands: Callable[[], Iterable[Band]]
    read_position_bands: Callable[[], Iterable[Band]] | None
    vocabulary: Vocabulary
    token_count: int
    tokenizer: Tokenizer


@dataclass(frozen=True)
class TokenInput:
    """The corpus as vocabulary ids. Each call of `read_blocks` streams it again. Trains on one Ray actor."""

    read_blocks: Callable[[], Iterable[TokenBlock]]
    vocabulary: Vocabulary
    tokenizer: Tokenizer


@dataclass(frozen=True)
class ParallelTokenInput[SpaceType: Space](TokenInput):
    """The same tokens. Trains on the driver, and `parallel_map` runs on Ray actors."""

    parallel_map: ParallelMap = map_jobs_on_threads
    warm_start_space: SpaceType | None = None


@dataclass(frozen=True)
class GroupTokenInput[SpaceType: Space]:
    """Tokens for a group of workers, which `run_group` starts on Ray's GPU actors. The driver only coordinates."""

    read_blocks: Callable[[], Iterable[WordBlock]]
    token_count: int
    vocabulary: Vocabulary
    tokenizer: Tokenizer
    checkpoints: Checkpoints | None = None
    warm_start_space: SpaceType | None = None
    run_group: GroupRunner = run_on_local_worker
    log_curve: Callable[[Curve], None] = lambda curve: None  # receives the curve so far, while training runs


@dataclass(frozen=True)
class LabeledTextInput:
    """Texts with labels, and the spaces that the settings name. Trains on the driver; `parallel_map` runs on Ray."""

    texts: Sequence[str]
    labels: Sequence[object]
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    parallel_map: ParallelMap = map_jobs_on_threads
    spaces: Mapping[str, Space] = field(default_factory=dict)


@dataclass(frozen=True)
class DocumentInput[SpaceType: Space]:
    """Documents, numbered from 0 if they have no `ids`. Trains on the driver, and `parallel_map` runs on Spark."""

    documents: Sequence[str]
    ids: Sequence[str] | None = None
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    parallel_map: ParallelMap = map_jobs_on_threads
    warm_start_space: SpaceType | None = None


@dataclass(frozen=True)
class PassageInput[SpaceType: Space]:
    """A bounded sample of distinct passages, and a word space of the corpus. Trains on one Ray actor."""

    passages: Sequence[str]
    word_space: WordSpace
    warm_start_space: SpaceType | None = None


@dataclass(frozen=True)
class TeacherInput:
    """The same sample, and a pretrained model. Trains on the driver, and `embed_queries` runs on Ray's GPU actors."""

    passages: Sequence[str]
    tokenizer: SubwordTokenizer
    embed_queries: Callable[[Sequence[str]], Array]


@dataclass(frozen=True)
class GraphInput[SpaceType: Space]:
    """The edge list at the settings' `path`. Trains on the driver."""

    graph: Graph
    warm_start_space: SpaceType | None = None


@dataclass(frozen=True)
class WordVectorsInput:
    """The vector file at the settings' `path`. Trains on the driver."""

    words: Sequence[str]
    vectors: Array  # (words, dim)
    tokenizer: Tokenizer = field(default_factory=Tokenizer)  # for its rules, language and `characters`


@dataclass(frozen=True)
class PretrainedInput:
    """No data: the settings name a model. It is loaded on a Ray actor, with a GPU if there is one."""


@dataclass(frozen=True)
class PublishedModelInput:
    """No data: the settings name a model that needs no torch. It is read on the driver."""
