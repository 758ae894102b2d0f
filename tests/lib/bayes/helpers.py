"""A small bayes space, and a reference implementation of the transformer."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np

from lexloom.arrays import compute_offsets
from lexloom.counts.context_counts import count_positions, count_presence
from lexloom.methods import bayes
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock, Vocabulary, partition_range
from lexloom.text.positions import PositionSlots
from lexloom.text.tokenizer import Tokenizer
from lexloom.training_inputs import ContextCountsInput
from tests.support import load_news_documents, tokenize_reference

DOCUMENTS = [tokenize_reference(text) for text in load_news_documents()[:80]] + [[]]
WORD_COUNTS = Counter(word for words in DOCUMENTS for word in words)
WORDS = [word for word, _ in WORD_COUNTS.most_common(300)]
ROW_BY_WORD = {word: row for row, word in enumerate(WORDS)}
SLOT_OFFSETS = [*range(-10, 0), *range(1, 11)]


@cache
def train_bayes_space(**settings):
    token_ids = [ROW_BY_WORD.get(word, UNKNOWN_TOKEN_ID) for words in DOCUMENTS for word in words]
    blocks = [TokenBlock(np.array(token_ids, np.uint32), compute_offsets(list(map(len, DOCUMENTS))))]
    bands = partition_range(len(WORDS), 3)
    data = ContextCountsInput(
        read_presence_bands=lambda: count_presence(blocks, bands, 24),
        read_position_bands=lambda: count_positions(blocks, bands, PositionSlots.from_text_window()),
        vocabulary=Vocabulary(WORDS, np.array([WORD_COUNTS[word] for word in WORDS])),
        token_count=len(token_ids),
        tokenizer=Tokenizer(),
    )
    return bayes.train(bayes.Settings(positions=True, dim=10, **settings), data)


def clip_offset(offset):
    return max(-10, min(10, offset))


def compute_reference_representation(scores, token_by_position, list_window, shift_slot):
    """Follow the paper's description. `scores[t, c, s]` is the score of context c in slot s for target t.

    `list_window(position)` returns (position, offset) pairs. `shift_slot(offset, slot)` returns the slot at the sum of
    both offsets, or the slot of `offset` if `slot` is None.
    """
    token_count, _, slot_count = scores.shape
    total = np.zeros((token_count, slot_count))
    for position, token in token_by_position.items():
        relevances = {}
        for neighbor_position, offset in list_window(position):
            if neighbor_position in token_by_position:
                neighbor = token_by_position[neighbor_position]
                relevances.setdefault((neighbor, offset), scores[token, neighbor, shift_slot(offset, None)])
        refined = scores[token].copy()
        for (neighbor, offset), relevance in sorted(relevances.items(), key=lambda item: -item[1])[:2]:
            if relevance > 0.25:
                columns_by_slot = defaultdict(list)
                for slot in range(slot_count):
                    columns_by_slot[shift_slot(offset, slot)].append(scores[neighbor, :, slot])
                for slot in range(slot_count):
                    refined[:, slot] *= np.max(columns_by_slot[slot], axis=0) if columns_by_slot[slot] else 0
        refined.ravel()[np.argsort(-refined.ravel(), kind="stable")[10:]] = 0
        total += refined / (np.linalg.norm(refined) or 1)
    return np.append(total, np.isin(range(token_count), list(token_by_position.values())))
