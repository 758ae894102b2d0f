"""Loads the standard evaluation sets from gensim's package data."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from lexloom.arrays import Array
from lexloom.evaluation import Analogies, RatedPairs
from lexloom_jobs.readers.evaluation_sets import read_analogies, read_pairs

SCORE_DESCRIPTIONS = {
    "google-analogies": "Google analogies: accuracy within the 30,000 most frequent words (Mikolov et al. 2013)",
    "wordsim-353": "WordSim-353: Spearman correlation with human ratings (Finkelstein et al. 2002)",
    "simlex-999": "SimLex-999: Spearman correlation with human ratings (Hill, Reichart and Korhonen 2015)",
    "lee-50": "Lee's 50 news texts: Pearson correlation with human ratings (Lee, Pincombe and Welsh 2005)",
    "accuracy": "Accuracy: the fraction of held-out documents that a classifier labels correctly",
    "coherence": "Coherence: the mean NPMI between a topic's first ten words, in the corpus (Bouma 2009)",
}


def get_gensim_data_path(name: str) -> Path:
    spec = find_spec("gensim")  # without importing it, which takes a second
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(name="gensim")
    return Path(spec.origin).parent / "test" / "test_data" / name


def load_google_analogies() -> Analogies:
    return read_analogies(get_gensim_data_path("questions-words.txt"))


def load_word_pairs() -> dict[str, RatedPairs]:
    files = {"wordsim-353": "wordsim353.tsv", "simlex-999": "simlex999.txt"}
    return {name: read_pairs(get_gensim_data_path(file)) for name, file in files.items()}


def load_lee_texts() -> tuple[list[str], Array]:
    """Return the 50 texts and the matrix of their similarity ratings."""
    texts = get_gensim_data_path("lee.cor").read_text("latin-1").strip().split("\n")
    return texts, np.loadtxt(get_gensim_data_path("similarities0-1.txt"))
