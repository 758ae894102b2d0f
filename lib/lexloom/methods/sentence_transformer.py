"""Text vectors from a sentence-transformers model (Reimers and Gurevych 2019)."""

from pathlib import Path
from typing import Literal

from lexloom.methods import Method
from lexloom.pretrained.loader import PretrainedSettings, load_pretrained, open_pretrained
from lexloom.spaces import Space
from lexloom.training_inputs import PretrainedInput


class Settings(PretrainedSettings):
    method: Literal["sentence-transformer"] = "sentence-transformer"


def train(settings: Settings, data: PretrainedInput | None = None) -> Space:
    return load_pretrained("SentenceTransformerSpace", settings)


def open_space(directory: Path) -> Space:
    return open_pretrained("SentenceTransformerSpace", directory)


METHOD = Method(Settings, PretrainedInput, train, open_space, aligner=None, has_word_vectors=False, version=2)
