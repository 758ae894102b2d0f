"""The three claims of the MPO paper, on 4 million tokens of Wikipedia, with 10,000 words and dense 16 × 16 matrices."""

import numpy as np
from corpora import SyntheticCorpus
from measure import get_data_directory

from lexloom.arrays import normalize_rows
from lexloom.methods import mpo
from lexloom.mpo.space import MpoSpace
from lexloom.text.blocks import Vocabulary
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import GroupTokenInput

VOCABULARY_SIZE = 10_000
BANDS = {"the 1,000 most frequent": slice(1000), "the 1,000 rarest": slice(VOCABULARY_SIZE - 1000, VOCABULARY_SIZE)}


def main() -> None:
    block = SyntheticCorpus(get_data_directory("enwiki")).block.slice_tokens(range(4_000_000))
    counts = np.bincount(block.tokens)
    order = np.argsort(-counts, kind="stable")
    words = list(map(str, np.argsort(order)))
    vocabulary = Vocabulary(list(map(str, range(VOCABULARY_SIZE))), counts[order[:VOCABULARY_SIZE]])
    for potential in "N1", "N0":  # the post's, and the default
        settings_by_seed = (mpo.Settings(dim=16, potential=potential, seed=seed) for seed in (0, 1))
        print(potential)
        measure_claims(
            [
                mpo.train(
                    settings, GroupTokenInput(lambda: [(words, block)], len(block.tokens), vocabulary, Tokenizer())
                )
                for settings in settings_by_seed
            ]
        )


def measure_claims(spaces: list[MpoSpace]) -> None:
    curves = [space.curve["training"] for space in spaces]
    print("Steps and objectives:", *(f"{len(curve)} {curve[-1]:.4f}," for curve in curves))
    for name, band in BANDS.items():
        flattened = [
            normalize_rows(space.matrices[band].to_dense().reshape(1000, -1).view(np.float32)).view(np.complex64)
            for space in spaces
        ]
        first, second = ((vectors @ vectors.conj().T)[np.triu_indices(1000, 1)] for vectors in flattened)
        energy = np.cumsum(normalize_rows(spaces[0].matrices[band].svd()[1]) ** 2, axis=1).mean(axis=0)
        print(f"Among {name}:")
        print(f"  correlation of similarities between two seeds {np.corrcoef(abs(first), abs(second))[0, 1]:.3f}")
        # Matrices that are real in some basis have real inner products, and no basis changes those.
        print(
            f"  imaginary fraction of the inner products' energy {(first.imag**2).sum() / (abs(first) ** 2).sum():.4f}"
        )
        print(f"  energy in the first 1, 2 and 4 singular values {energy[[0, 1, 3]].round(3)}")


if __name__ == "__main__":
    main()
