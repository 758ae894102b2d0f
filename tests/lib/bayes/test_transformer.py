import numpy as np
import pytest

from tests.lib.bayes.helpers import (
    DOCUMENTS,
    ROW_BY_WORD,
    SLOT_OFFSETS,
    clip_offset,
    compute_reference_representation,
)


@pytest.mark.parametrize("positions", [False, True])
def test_text_representation_matches_reference(space, positions):
    def list_window(position):
        return [(position + offset, clip_offset(offset) if positions else 0) for offset in range(-20, 21) if offset]

    def shift_slot(offset, slot):
        if not positions:
            return 0
        # The outermost slots span several offsets, and are not shifted.
        target = offset if slot is None else SLOT_OFFSETS[slot] + offset * (abs(SLOT_OFFSETS[slot]) < 10)
        return SLOT_OFFSETS.index(clip_offset(target)) if target else None

    scores = space.profiles(positions).toarray().reshape(300, 300, -1)
    documents = [DOCUMENTS[1][:70], [], DOCUMENTS[5][:30]]
    expected = []
    for words in documents:
        tokens = {position: ROW_BY_WORD[word] for position, word in enumerate(words) if word in ROW_BY_WORD}
        expected.append(compute_reference_representation(scores, tokens, list_window, shift_slot))
    actual = space.represent(list(map(" ".join, documents)), positions)
    np.testing.assert_allclose(actual.toarray(), expected, atol=1e-5)
