"""Selects the training texts of a topic model, and records their source spans."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.text.sentences import iter_sentence_spans
from lexloom.text.tokenized_texts import TokenizedTexts
from lexloom.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Passages:
    tokenized_texts: TokenizedTexts
    source_spans: Array  # (texts, 4): document index, start and stop character offsets, and word count

    @classmethod
    def from_documents(cls, documents: Sequence[str], settings: Any, tokenizer: Tokenizer) -> Self:
        if settings.unit == "sentence":
            texts, spans = _extract_sentences(documents)
        else:
            texts = documents
            spans = np.array([(index, 0, len(text)) for index, text in enumerate(documents)]).reshape(-1, 3)
        tokenized = TokenizedTexts.from_texts(texts, tokenizer)
        word_counts = np.diff(tokenized.block.offsets)
        rows = np.flatnonzero((settings.min_words <= word_counts) & (word_counts <= (settings.max_words or np.inf)))
        if len(rows) < settings.dim:
            raise InputError(
                f"dim is {settings.dim}, but only {len(rows)} of the {len(texts):,} {settings.unit}s have a length "
                "between min_words and max_words. Use a larger corpus, or lower dim."
            )
        if len(rows) > settings.texts:  # sample by hash, so that the sample is stable between runs
            hashes = np.array([zlib.crc32(texts[row].encode()) for row in rows.tolist()])
            rows = np.sort(rows[np.argsort(hashes, kind="stable")[: settings.texts]])
        return cls(tokenized, np.column_stack([spans, word_counts])).select_rows(rows)

    def select_rows(self, rows: Array) -> Self:
        """`rows` must be sorted and distinct."""
        if len(rows) == len(self.source_spans):
            return self
        tokenized = self.tokenized_texts
        texts = [tokenized.texts[row] for row in rows.tolist()]
        selected = TokenizedTexts(texts, tokenized.words, tokenized.block.select_documents(rows))
        return type(self)(selected, self.source_spans[rows])


def _extract_sentences(documents: Sequence[str]) -> tuple[Sequence[str], Array]:
    """Return the distinct sentences and their first spans. Duplicates would fill each other's neighbor lists."""
    span_by_sentence: dict[str, tuple[int, int, int]] = {}
    for index, document in enumerate(documents):
        for start, stop in iter_sentence_spans(document):
            span_by_sentence.setdefault(document[start:stop], (index, start, stop))
    return list(span_by_sentence), np.array(list(span_by_sentence.values())).reshape(-1, 3)
