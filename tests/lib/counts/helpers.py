import numpy as np

from lexloom.arrays import compute_offsets
from lexloom.counts.cooccurrence import count_bands, sum_bands
from lexloom.counts.matrix import compute_units_per_count
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock
from tests.support import collect_band_cells


def encode_documents(documents, vocabulary):
    word_ids = {word: index for index, word in enumerate(vocabulary)}
    tokens = np.array([word_ids.get(word, UNKNOWN_TOKEN_ID) for words in documents for word in words], np.uint32)
    return TokenBlock(tokens, compute_offsets([len(words) for words in documents]))


def count_cells(documents, vocabulary, bands, window, partition_count=1):
    """Count in partitions, sum them, assert that the sum is sorted and lower triangular, and return its cells."""
    partial_counts = [
        count_bands([encode_documents(documents[index::partition_count], vocabulary)], bands, window)
        for index in range(partition_count)
    ]
    summed_bands = list(map(sum_bands, zip(*partial_counts, strict=True)))
    for band in summed_bands:
        assert (np.diff(band.rows.astype(np.int64) * len(vocabulary) + band.columns) > 0).all()
        assert (band.columns <= band.rows).all()
    return collect_band_cells(summed_bands, vocabulary, compute_units_per_count(window))
