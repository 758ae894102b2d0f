"""Low-rank approximations of an image file or a matrix file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from lexloom.arrays import Array
from lexloom.errors import translate_file_errors
from lexloom.low_rank import approximate
from lexloom_jobs.corpus.discovery import find_text_file
from lexloom_jobs.corpus.shards import Split
from lexloom_jobs.readers.matrices import read_matrix

_DEFAULT_RANKS = (1, 3, 10, 20, 50, 100, 150, 200, 400, 800)


def approximate_file(path: Path, ranks: Sequence[int], output_directory: Path | None) -> dict[str, Any]:
    """Return the error and parameter count at each rank, and save the approximations in `output_directory`, if set."""
    with translate_file_errors(path):
        array, is_image = _read_array(path)
    matrix = array.reshape(len(array), -1) if is_image else array  # each colour channel gets a column
    ranks = ranks or [rank for rank in _DEFAULT_RANKS if rank <= min(matrix.shape, default=0)] or [1]
    rows = []
    for approximation in approximate(matrix, ranks):
        rows.append(
            {
                "rank": approximation.rank,
                "error": approximation.error,
                "numbers": approximation.parameter_count,
                "share": approximation.parameter_count / matrix.size,
            }
        )
        if output_directory:
            output_directory.mkdir(parents=True, exist_ok=True)
            if is_image:
                pixels = approximation.matrix.reshape(array.shape).round().clip(0, 255).astype(np.uint8)
                Image.fromarray(pixels).save(output_directory / f"rank-{approximation.rank}.png")
            else:
                np.save(output_directory / f"rank-{approximation.rank}.npy", approximation.matrix)
    return {"shape": matrix.shape, "approximations": rows}


def _read_array(path: Path) -> tuple[Array, bool]:
    """Return the file's values, and whether it is an image."""
    if path.suffix.lower() == ".npy":
        return np.load(path).astype(np.float64), False
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return read_matrix(Split.from_file(find_text_file(str(path), Path()))), False
    with Image.open(path) as image_file:
        image = ImageOps.exif_transpose(image_file)
    if image.mode.startswith("I;16"):  # Image.convert would clip 16-bit values instead of scaling them
        return np.asarray(image) / 257, True
    background = Image.new("RGBA", image.size, "white")
    pixels = np.asarray(Image.alpha_composite(background, image.convert("RGBA")))[..., :3]
    is_grayscale = (pixels == pixels[..., :1]).all()
    return (pixels[..., 0] if is_grayscale else pixels), True
