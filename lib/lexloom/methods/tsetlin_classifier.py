"""A text classifier of weighted clauses, or a composite of several (Granmo 2023)."""

import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from lexloom.alignment import Anchor, Mismatch
from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.methods import Method, bayes
from lexloom.settings import Footprint, MethodSettings
from lexloom.spaces import Space, validate_texts
from lexloom.text.labels import check_labels, normalize_label
from lexloom.text.tokenized_texts import TokenizedTexts, build_word_index
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import LabeledTextInput
from lexloom.tsetlin.settings import EnsembleSettings
from lexloom.utils.parallel_map import ParallelMap, map_jobs_on_threads
from lexloom.utils.progress import progress_range

if TYPE_CHECKING:
    from lexloom.tsetlin.classifier import ClassifierSpace

_MAX_HELD_OUT_TEXTS = 20_000


class Settings(MethodSettings, EnsembleSettings):
    """The settings of `train`, which are also the keys of a `tsetlin-classifier` space in a pipeline file.

    `held_out` is the fraction of the texts that is reserved for measuring accuracy, limited to about 20,000 texts.
    docs/tsetlin.md describes the inherited keys. An invalid key or value raises `pydantic.ValidationError`.
    """

    method: Literal["tsetlin-classifier"] = "tsetlin-classifier"
    held_out: float = Field(0.1, ge=0, le=0.5)
    seed: int = Field(0, ge=0, lt=2**32)

    def get_dependency_names(self) -> list[str]:
        return [member.space for member in self.resolve_members() if member.space]

    def check_dependencies(self, spaces: Mapping[str, MethodSettings]) -> None:
        for member in self.resolve_members():
            if member.input == "bayes" and (dependency := spaces.get(member.space or "")):
                if not isinstance(dependency, bayes.Settings):
                    raise InputError(
                        f"the input bayes requires a bayes space, but {member.space} has method {dependency.method}"
                    )
                if member.positions and not dependency.positions:
                    raise InputError(f"`positions: true` requires `positions: true` in spaces.{member.space}")

    def estimate_footprint(self, words: int) -> Footprint:
        """Estimate the footprint of one label."""
        automaton_counts = []  # of one machine, at one byte each
        stored_bytes = []
        for member in self.resolve_members():
            resolved = member.apply_defaults()
            if resolved.input == "tokens":
                literal_count = 1000 * resolved.window
                machine_count = min(resolved.features, words)
            else:
                literal_count = min(resolved.bits or resolved.features, 20 * words)
                machine_count = 1
            if resolved.input == "windows":
                literal_count *= resolved.window
            if resolved.literals == "both":
                literal_count *= 2
            automaton_counts.append(resolved.clauses * literal_count)
            stored_bytes.append(machine_count * resolved.clauses * literal_count / 8)
        return Footprint(memory_bytes=max(automaton_counts), storage_bytes=sum(stored_bytes))


class _LabelAligner:
    """Two versions with equal labels have the same columns, so they need no rotation."""

    def align(self, space: Any, reference: Any) -> Space | None:
        return space if space.labels == reference.labels else None

    def build_anchor(self, space: Any) -> Anchor:
        return Anchor([], np.empty((0, space.dim)))

    def measure_mismatch(self, anchor: Anchor, space: Any) -> Mismatch:
        return Mismatch(error=0.0, found=1.0, words=0)


def open_space(directory: Path) -> ClassifierSpace:
    from lexloom.tsetlin.classifier import ClassifierSpace

    return ClassifierSpace.open(directory)


def train(
    settings: Settings,
    texts: Sequence[str],
    labels: Sequence[object],
    tokenizer: Tokenizer | None = None,
    workers: ParallelMap = map_jobs_on_threads,
    spaces: Mapping[str, Space] | None = None,
) -> ClassifierSpace:
    """Train a classifier, and measure its accuracy on the held-out texts.

    Args:
        settings: The ensemble members and their hyperparameters.
        texts: The training texts.
        labels: One label per text, converted to a string. A text whose label is None, NaN or empty is skipped.
        tokenizer: Defaults to `Tokenizer()`.
        workers: The parallel map that runs one training job per label. Defaults to threads.
        spaces: The spaces that `settings` refers to, by name.

    Raises:
        InputError: `texts` and `labels` differ in length, the number of distinct labels is out of range, the labeled
            texts contain no words, or a required space is missing from `spaces` or has the wrong kind.
    """
    from lexloom.tsetlin.classifier import ClassifierSpace
    from lexloom.tsetlin.training import train_member

    texts = validate_texts(texts)
    tokenizer = tokenizer or Tokenizer()
    spaces = spaces or {}
    if len(texts) != len(labels):
        raise InputError(f"texts and labels must have the same length, got {len(texts):,} and {len(labels):,}.")
    if missing := [name for name in settings.get_dependency_names() if name not in spaces]:
        raise InputError(f"The settings refer to the space {missing[0]!r}, which is missing from `spaces`.")

    labeled = [(text, label) for text, label in zip(texts, map(normalize_label, labels), strict=True) if label]
    label_names = sorted({label for _, label in labeled})
    check_labels(label_names)
    class_by_label = build_word_index(label_names)
    labeled_texts = np.array([text for text, _ in labeled], object)
    classes = np.array([class_by_label[label] for _, label in labeled])
    is_held_out = _select_held_out(labeled_texts, classes, len(label_names), settings.held_out)
    training_texts = TokenizedTexts.from_texts(labeled_texts[~is_held_out].tolist(), tokenizer)
    training_classes = classes[~is_held_out]
    if not training_texts.words:
        raise InputError("The labeled texts contain no words.")

    member_settings = settings.resolve_members()
    members = []
    for index, member in enumerate(member_settings):
        with progress_range(index / len(member_settings), (index + 1) / len(member_settings)):
            space = spaces[member.space] if member.space else None
            seed = settings.seed + index
            members.append(
                train_member(member.apply_defaults(), training_texts, training_classes, space, seed, workers)
            )
    classifier = ClassifierSpace(tokenizer, label_names, members, {"unlabelled": len(texts) - len(labeled_texts)})

    held_out_classes = classes[is_held_out]
    predictions = classifier.predict(labeled_texts[is_held_out].tolist())
    is_correct = np.array([class_by_label.get(label or "", -1) for label in predictions]) == held_out_classes
    for key, subset in ("texts", classes), ("held_out", held_out_classes), ("right", held_out_classes[is_correct]):
        classifier.training[key] = np.bincount(subset, minlength=len(label_names)).tolist()
    return classifier


def _select_held_out(texts: Array, classes: Array, class_count: int, fraction: float) -> Array:
    """Return the mask of the held-out texts. A class that would have no training text is not held out.

    The split depends on a text's hash, so that duplicates are in the same split, and stay there in every run.
    """
    fraction = min(fraction, _MAX_HELD_OUT_TEXTS / len(texts))
    is_held_out = np.array([zlib.crc32(text.encode()) for text in texts]) < fraction * 2**32
    has_training_text = np.bincount(classes[~is_held_out], minlength=class_count) > 0
    return is_held_out & has_training_text[classes]


def _train_on_input(settings: Settings, data: LabeledTextInput) -> ClassifierSpace:
    return train(settings, data.texts, data.labels, data.tokenizer, data.parallel_map, data.spaces)


METHOD = Method(
    Settings, LabeledTextInput, _train_on_input, open_space, aligner=_LabelAligner(), has_word_vectors=False
)
