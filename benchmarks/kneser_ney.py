"""An interpolated Kneser–Ney model with three discounts per order (Chen and Goodman 1998), as a baseline."""

import numpy as np


class KneserNey:
    """Trained on one stream of ids below `vocabulary_size`. Lower-order models score a text's first words."""

    def __init__(self, tokens: np.ndarray, vocabulary_size: int, order: int) -> None:
        self._vocabulary_size, self._order, self._count_tables, self._continuation_tables = (
            vocabulary_size,
            order,
            {},
            {},
        )
        for length in range(order, 0, -1):
            ngrams, counts = np.unique(self._encode_ngrams(tokens, length), return_counts=True)
            self._count_tables[length] = self._build_table(ngrams, counts)
            if length > 1:  # the number of distinct predecessors of each shorter n-gram
                self._continuation_tables[length - 1] = self._build_table(
                    *np.unique(ngrams % vocabulary_size ** (length - 1), return_counts=True)
                )

    def score(self, texts: list[np.ndarray], order: int) -> np.ndarray:
        """Return each text's log probability under the model of `order`."""
        lengths = np.array([len(text) for text in texts])
        tokens, text_indices = np.concatenate(texts), np.repeat(np.arange(len(texts)), lengths)
        available_orders = np.minimum(order, 1 + np.arange(len(tokens)) - (np.cumsum(lengths) - lengths)[text_indices])
        lower_order, probabilities = np.full(len(tokens), 1 / self._vocabulary_size), np.zeros(len(tokens))
        for length in range(1, order + 1):
            keys = self._encode_ngrams(np.append(np.zeros(length - 1, int), tokens), length)
            probabilities = np.where(
                available_orders == length,
                self._interpolate(self._count_tables[length], keys, lower_order),
                probabilities,
            )
            if length < order:
                lower_order = self._interpolate(self._continuation_tables[length], keys, lower_order)
        return np.bincount(text_indices, np.log(probabilities), len(texts))

    def _encode_ngrams(self, tokens: np.ndarray, length: int) -> np.ndarray:
        keys = np.zeros(len(tokens) - length + 1, np.int64)
        for offset in range(length):
            keys *= self._vocabulary_size
            keys += tokens[offset : offset + len(keys)]
        return keys

    def _build_table(self, ngrams: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
        count_of_counts = np.bincount(np.minimum(counts, 5), minlength=5)[1:5] + 1
        discounts = (
            np.arange(1, 4)
            - np.arange(2, 5)
            * count_of_counts[0]
            / (count_of_counts[0] + 2 * count_of_counts[1])
            * count_of_counts[1:]
            / count_of_counts[:3]
        ).clip(0.1)
        ngram_discounts = discounts[np.minimum(counts, 3) - 1]
        starts = np.flatnonzero(np.diff(ngrams // self._vocabulary_size, prepend=-1))
        totals, backoff_mass = np.add.reduceat(counts, starts), np.add.reduceat(ngram_discounts, starts)
        return ngrams, counts - ngram_discounts, ngrams[starts] // self._vocabulary_size, totals, backoff_mass

    def _interpolate(self, table: tuple[np.ndarray, ...], keys: np.ndarray, lower_order: np.ndarray) -> np.ndarray:
        ngrams, discounted_counts, contexts, totals, backoff_mass = table
        ngram_index = ngrams.searchsorted(keys).clip(max=len(ngrams) - 1)
        context_index = contexts.searchsorted(keys // self._vocabulary_size).clip(max=len(contexts) - 1)
        interpolated = (
            discounted_counts[ngram_index] * (ngrams[ngram_index] == keys) + backoff_mass[context_index] * lower_order
        ) / totals[context_index]
        return np.where(contexts[context_index] == keys // self._vocabulary_size, interpolated, lower_order)
