"""Compares a trained space with a registered one: aligns it to the champion, and measures its drift."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypedDict

import numpy as np

from lexloom.alignment import Anchor, Mismatch
from lexloom.drift import DriftReport, compute_drift
from lexloom.methods import get_method
from lexloom.spaces.words import WordSpace
from lexloom_jobs.artifacts.stored_space import StoredSpace
from lexloom_jobs.config.pipeline import AlignmentSettings
from lexloom_jobs.execution.stage import Stage
from lexloom_jobs.utils.arrow_io import read_npy
from lexloom_registry.catalog.version import Version
from lexloom_registry.storage.artifact import StoredFile
from lexloom_registry.storage.artifact_writer import ArtifactWriter

_ANCHOR_WORDS_FILE, _ANCHOR_VECTORS_FILE = "anchor.json", "anchor.npy"
_PROBE_TEXTS_FILE, _PROBE_VECTORS_FILE = "anchor_texts.json", "anchor_texts.npy"
_MIN_LISTED_WORD_FREQUENCY = 20


class AlignmentMetadata(TypedDict, total=False):
    """Empty, like the artifact, if the two spaces cannot be aligned."""

    alignment: dict[str, Mismatch]  # against the `champion`, and against the `first` version of its compatibility id
    problem: str | None  # set if the compatibility id must change


def create_alignment_stage(
    space: StoredSpace, champion: StoredSpace, limits: AlignmentSettings
) -> Stage[AlignmentMetadata]:
    inputs = {"space": space.artifact.digest, "champion": champion.artifact.digest}
    return Stage("alignment", 2, limits.model_dump(), inputs, partial(_align_space, space, champion, limits))


def create_changes_stage(reference: StoredSpace, candidate: StoredSpace) -> Stage[DriftReport]:
    def compute(writer: ArtifactWriter) -> DriftReport:
        old_space = _open_word_space(reference)
        report = compute_drift(old_space, _open_word_space(candidate))
        # The new version stores this list, and a rare word may identify a document that was erased.
        frequencies = dict(zip(old_space.words, old_space.frequencies.tolist(), strict=True))
        report["lost_words"] = [
            word for word in report["lost_words"] if not 0 < frequencies[word] < _MIN_LISTED_WORD_FREQUENCY
        ]
        return report

    return Stage("changes", 2, {}, {"old": reference.artifact.digest, "new": candidate.artifact.digest}, compute)


def _align_space(
    stored_space: StoredSpace, champion: StoredSpace, limits: AlignmentSettings, writer: ArtifactWriter
) -> AlignmentMetadata:
    reference, aligner = champion.open(), get_method(stored_space.method).aligner
    assert aligner, "the step checks that the method has one"
    aligned_space = aligner.align(stored_space.open(), reference)
    if aligned_space is None:
        return {}
    # Each version stores the anchor of the first version with its compatibility id, which bounds accumulated error.
    anchor = aligner.build_anchor(reference)
    mismatches = dict.fromkeys(("champion", "first"), aligner.measure_mismatch(anchor, aligned_space))
    champion_files = champion.artifact.files
    if _ANCHOR_WORDS_FILE in champion_files:
        anchor = _read_anchor(champion_files, anchor)
        mismatches["first"] = aligner.measure_mismatch(anchor, aligned_space)
    violation = find_limit_violation(mismatches, limits)
    with writer.open_staging_directory() as directory:
        aligned_space.save(directory)
        if not violation:
            _write_anchor(anchor, directory)
    return {"alignment": mismatches, "problem": violation}


def _write_anchor(anchor: Anchor, directory: Path) -> None:
    (directory / _ANCHOR_WORDS_FILE).write_text(json.dumps(anchor.words))
    np.save(directory / _ANCHOR_VECTORS_FILE, anchor.vectors)
    if anchor.text_vectors is not None:
        (directory / _PROBE_TEXTS_FILE).write_text(json.dumps(anchor.texts))
        np.save(directory / _PROBE_VECTORS_FILE, anchor.text_vectors)


def _read_anchor(files: Mapping[str, StoredFile], champion_anchor: Anchor) -> Anchor:
    """Release 0.1.0 stored no probe texts, so the champion's take their place."""
    words, vectors = json.loads(files[_ANCHOR_WORDS_FILE].read()), read_npy(files[_ANCHOR_VECTORS_FILE])
    if _PROBE_TEXTS_FILE not in files:
        return replace(champion_anchor, words=words, vectors=vectors)
    return Anchor(words, vectors, json.loads(files[_PROBE_TEXTS_FILE].read()), read_npy(files[_PROBE_VECTORS_FILE]))


def find_limit_violation(mismatches: Mapping[str, Mismatch], limits: AlignmentSettings) -> str | None:
    """Return the reason for a new compatibility id. The keys of `mismatches` name what each was measured against."""
    word_errors = {name: mismatch["error"] for name, mismatch in mismatches.items()}
    text_errors = {name: mismatch.get("text_error", 0) for name, mismatch in mismatches.items()}
    for label, errors in ("alignment error", word_errors), ("alignment error for texts", text_errors):
        name = max(errors, key=errors.__getitem__)
        if errors[name] > limits.max_error:
            return f"its {label} of {errors[name]:.3f} against {name} exceeds alignment.max_error={limits.max_error:g}"
    # Nearly parallel vectors have a small error under any permutation, so top-1 recall is checked too.
    name = min(mismatches, key=lambda name: mismatches[name]["found"])
    if (recall := mismatches[name]["found"]) < limits.min_found:
        limit = f"alignment.min_found={limits.min_found:g}"
        return f"only {recall:.1%} of the vectors of {name} find their word, which is under {limit}"
    return None


def describe_first_version(champion: Version) -> str:
    """Name the first version of the champion's compatibility id. Release 0.1.0 did not record it."""
    if _ANCHOR_WORDS_FILE not in champion.artifact.files:
        return champion.reference
    return champion.artifact.metadata.get("first_compatible", f"the first version with id {champion.compatibility}")


def _open_word_space(stored_space: StoredSpace) -> WordSpace:
    space = stored_space.open()
    assert isinstance(space, WordSpace)
    return space
