"""Word2vec (Mikolov et al. 2013), trained by gensim on Lexloom's tokens and vocabulary."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal

import numpy as np
from pydantic import Field

from lexloom.alignment import PROCRUSTES_ALIGNER
from lexloom.methods import Method
from lexloom.settings import Footprint, WordSpaceSettings
from lexloom.spaces.words import MAX_DIM, WordSpace
from lexloom.text.blocks import UNKNOWN_TOKEN_ID, TokenBlock
from lexloom.training_inputs import TokenInput
from lexloom.utils.progress import report_progress
from lexloom.utils.threads import get_thread_count

_MAX_SENTENCE_WORDS = 10_000  # gensim silently truncates longer sentences


class Settings(WordSpaceSettings):
    method: Literal["word2vec"] = "word2vec"
    dim: int = Field(100, ge=1, le=MAX_DIM)
    algorithm: Literal["cbow", "skip-gram"] = "cbow"
    window: int = Field(5, ge=1, le=100)
    epochs: int = Field(5, ge=1, le=10_000)
    negative: int = Field(5, ge=1, le=100)
    subsample: float = Field(1e-3, ge=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    repeatable: bool = False

    def estimate_footprint(self, word_count: int) -> Footprint:
        storage_bytes = 4 * self.dim * word_count + self.estimate_text_table_bytes(word_count, self.dim)
        return Footprint((12 * self.dim + 500) * word_count + 2 * storage_bytes, storage_bytes)


def train(settings: Settings, data: TokenInput) -> WordSpace:
    """Train gensim's Word2Vec, streaming the corpus once per epoch."""
    from gensim.models import Word2Vec

    vocabulary = data.vocabulary
    model = Word2Vec(
        vector_size=settings.dim,
        sg=settings.algorithm == "skip-gram",
        window=settings.window,
        negative=settings.negative,
        sample=settings.subsample,
        seed=settings.seed,
        min_count=1,
        sorted_vocab=False,
        workers=1 if settings.repeatable else get_thread_count(),
    )
    model.build_vocab_from_freq(dict(zip(vocabulary.words, vocabulary.frequencies.tolist(), strict=True)))
    sentences = _SentenceStream(data, settings.epochs)
    model.train(sentences, total_words=sentences.words_per_epoch, epochs=settings.epochs)
    if sentences.error:
        raise sentences.error
    space = WordSpace(vocabulary.words, model.wv[vocabulary.words], vocabulary.frequencies, data.tokenizer)
    return space.with_pooling(settings.pooling)


class _SentenceStream:
    """A restartable iterable of sentences for gensim. It stores an exception in `error` instead of raising it."""

    def __init__(self, data: TokenInput, epoch_count: int) -> None:
        self._read_blocks = data.read_blocks
        self._words = np.array(data.vocabulary.words, object)
        self._epoch_count = epoch_count
        self._yielded_word_count = 0
        self.words_per_epoch = int(data.vocabulary.frequencies.sum())
        self.error: Exception | None = None

    def __iter__(self) -> Iterator[list[str]]:
        if self.error:
            return
        # gensim iterates on a separate thread, and blocks indefinitely if that thread raises.
        try:
            for block in self._read_blocks():
                yield from self._iter_sentences(block)
        except Exception as error:
            self.error = error

    def _iter_sentences(self, block: TokenBlock) -> Iterator[list[str]]:
        in_vocabulary_positions = np.flatnonzero(block.tokens != UNKNOWN_TOKEN_ID)
        words = self._words[block.tokens[in_vocabulary_positions]]
        document_offsets = np.searchsorted(in_vocabulary_positions, block.offsets).tolist()
        for document_start, document_stop in pairwise(document_offsets):
            for start in range(document_start, document_stop, _MAX_SENTENCE_WORDS):
                sentence = words[start : min(document_stop, start + _MAX_SENTENCE_WORDS)].tolist()
                self._yielded_word_count += len(sentence)
                yield sentence
            report_progress(self._yielded_word_count / (self.words_per_epoch * self._epoch_count))


METHOD = Method(Settings, TokenInput, train, WordSpace.open, aligner=PROCRUSTES_ALIGNER)
