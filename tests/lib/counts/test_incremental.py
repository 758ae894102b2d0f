from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lexloom.counts.cooccurrence import count_bands, sum_bands
from lexloom.counts.incremental import extract_context_windows, renumber_bands
from lexloom.counts.matrix import compute_units_per_count
from tests.lib.counts.helpers import count_cells, encode_documents
from tests.support import collect_band_cells

ALL_WORDS = list("abcdefgh")
OLD_VOCABULARY = ALL_WORDS[:5]
BANDS = [range(2), range(2, 5)]


def map_word_ids(source_vocabulary, target_vocabulary):
    return encode_documents([source_vocabulary], target_vocabulary).tokens


@given(
    documents=st.lists(st.lists(st.sampled_from(ALL_WORDS), max_size=40), min_size=1, max_size=5),
    new_vocabulary=st.permutations(ALL_WORDS).map(lambda words: words[:5]),
    window=st.integers(1, 4),
)
def test_update_for_new_vocabulary_equals_full_recount(documents, new_vocabulary, window):
    old_counts = count_bands([encode_documents(documents, OLD_VOCABULARY)], BANDS, window)
    renumbered = renumber_bands(old_counts, map_word_ids(OLD_VOCABULARY, new_vocabulary), BANDS)

    is_added = np.isin(ALL_WORDS, list(set(new_vocabulary) - set(OLD_VOCABULARY)))
    contexts = extract_context_windows(encode_documents(documents, ALL_WORDS), is_added, window)
    retained_words = [word if word in OLD_VOCABULARY else None for word in new_vocabulary]
    with_added_words = count_bands([contexts.remap_ids(map_word_ids(ALL_WORDS, new_vocabulary))], BANDS, window)
    without_added_words = count_bands([contexts.remap_ids(map_word_ids(ALL_WORDS, retained_words))], BANDS, window)
    negated = (replace(band, values=-band.values) for band in without_added_words)

    updated = map(sum_bands, zip(renumbered, with_added_words, negated, strict=True))
    expected = count_cells(documents, new_vocabulary, BANDS, window)
    assert collect_band_cells(updated, new_vocabulary, compute_units_per_count(window)) == expected
