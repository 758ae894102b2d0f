"""Token vectors from any Hugging Face text model."""

from pathlib import Path
from typing import Literal

from lexloom.pretrained import PretrainedSettings, load_pretrained, open_pretrained
from lexloom.spaces import Space


class Settings(PretrainedSettings):
    method: Literal["transformer"] = "transformer"


def train(settings: Settings) -> Space:
    return load_pretrained("TransformerSpace", settings)


def open_space(folder: Path) -> Space:
    return open_pretrained("TransformerSpace", folder)


align = None
