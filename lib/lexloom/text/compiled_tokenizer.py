"""Tokenizes many documents in compiled passes over their bytes.

Words are interned by their surface form. Only the distinct surface forms are then normalized, which costs far less
than normalizing the text.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import regex
from numba import njit, uint64

from lexloom.arrays import Array, compute_offsets
from lexloom.numerics.numba_adapter import njit_without_refcounts
from lexloom.text.blocks import MatchedTexts, TokenBlock
from lexloom.text.compiled_terms import match_terms
from lexloom.text.interning import KEY_BYTES, build_span_table, intern_spans, join_spans, look_up_spans
from lexloom.text.packed_texts import PackedTexts
from lexloom.text.patterns import PATTERNS_BY_RULES, SPACE_PATTERN
from lexloom.text.terms import AFTER_SPACE, ATTACHED, INSIDE_TERM, NO_TERM, NUMBER, TEXT_START, classify_piece
from lexloom.text.tokenizer import Tokenizer

_SPACE, _SYMBOL, _APOSTROPHE, _IGNORABLE, _COMBINING_MARK, _WORD_START = range(6)  # character classes
# Complete words. Most short batches take a fast path of the folding, since they are ASCII or in NFC.
_FOLDING_BATCH = re.compile(rb".{0,2048} |[^ ]+ ", re.DOTALL)


def tokenize_compiled(texts: Sequence[str], tokenizer: Tokenizer) -> tuple[list[str], TokenBlock]:
    """Return the distinct words, and the texts as indices into them. The tokens equal those of `Tokenizer.split`."""
    if tokenizer.terms:
        return tokenize_with_adjacency(texts, tokenizer)[:2]
    data, spans, offsets = _find_words(texts, tokenizer)
    tokens, normalized_forms = _intern_and_fold(data, spans, tokenizer)
    return _merge_equal_words(normalized_forms, " ", TokenBlock(tokens, offsets))


def count_tokens_compiled(texts: Sequence[str], tokenizer: Tokenizer) -> Array:
    """Return the length of `Tokenizer.split` for each text. Without terms, no word is interned or normalized."""
    return np.diff(
        tokenize_compiled(texts, tokenizer)[1].offsets if tokenizer.terms else _find_words(texts, tokenizer)[2]
    )


class VocabularyMatcher:
    """Finds most tokens in a vocabulary by their bytes, so that only the others become Python strings."""

    def __init__(self, row_by_word: Mapping[str, int], tokenizer: Tokenizer) -> None:
        assert not tokenizer.terms
        self._tokenizer, self._lowercases_ascii = tokenizer, tokenizer.fold("I") == "i"
        words = [word for word in row_by_word if word.replace("'", "").isalnum()]
        words = [
            word for word, form in zip(words, tokenizer.fold(" ".join(words)).split(" "), strict=False) if word == form
        ]
        packed = PackedTexts.from_texts(words)
        is_short = np.diff(packed.offsets) < KEY_BYTES
        spans = np.stack([packed.offsets[:-1], packed.offsets[1:]], axis=1, dtype=np.uint32, casting="unsafe")
        rows = np.fromiter(map(row_by_word.__getitem__, words), np.int64, len(words))
        self._table = build_span_table(np.pad(packed.data, (0, KEY_BYTES)), spans[is_short], rows[is_short])

    def match(self, texts: Sequence[str]) -> MatchedTexts:
        data, spans, offsets = _find_words(texts, self._tokenizer)
        rows = look_up_spans(data, spans, self._table, self._lowercases_ascii)
        other_indices = np.flatnonzero(rows < 0)
        word_ids, forms = _intern_and_fold(data, spans.take(other_indices, axis=0), self._tokenizer)
        return MatchedTexts(rows, offsets, other_indices, word_ids, forms.split(" ")[:-1])


def tokenize_with_adjacency(texts: Sequence[str], tokenizer: Tokenizer) -> tuple[list[str], TokenBlock, Array]:
    """Like `tokenize_compiled`, and also return whether only space separates each token from the one before it."""
    data, text_starts, word_mask = _mask_words(texts, tokenizer)
    spans, gaps = np.empty((len(data), 2), np.uint32), np.empty(len(data), np.uint8)
    piece_count = _find_pieces(data, _build_character_classes(tokenizer.rules), word_mask, spans, gaps)
    spans, gaps = spans[:piece_count], gaps[:piece_count]
    piece_offsets = np.searchsorted(spans[:, 0], text_starts)
    gaps[piece_offsets[piece_offsets < piece_count]] = TEXT_START

    pieces, joined_forms = _intern_and_fold(data, spans, tokenizer)
    forms = joined_forms.split(" ")[:-1]
    kinds = np.fromiter(map(classify_piece, forms), np.uint8, len(forms))[pieces]
    term_tokens = tokenizer.trie.tokens
    marks = match_terms(tokenizer.trie, tokenizer.list_case_variants(forms), pieces, kinds, gaps)
    tokens, offsets, is_adjacent, form_ids = _select_tokens(
        pieces, kinds, gaps, marks, piece_offsets, len(forms), len(term_tokens)
    )
    token_forms = "\n".join([*map((forms + term_tokens).__getitem__, form_ids.tolist()), ""])
    return *_merge_equal_words(token_forms, "\n", TokenBlock(tokens, offsets)), is_adjacent


def _find_words(texts: Sequence[str], tokenizer: Tokenizer) -> tuple[Array, Array, Array]:
    """Return the joined bytes of `texts`, the span of each word, and the index of each text's first span."""
    data, text_starts, word_mask = _mask_words(texts, tokenizer)
    boundaries = np.empty(len(data) + 1, np.uint32)
    boundaries = boundaries[: _find_word_boundaries(word_mask, boundaries)]
    return data, boundaries.reshape(-1, 2), boundaries.searchsorted(text_starts) // 2


def _mask_words(texts: Sequence[str], tokenizer: Tokenizer) -> tuple[Array, Array, Array]:
    """Return the joined bytes of `texts`, the offset of each text, and which bytes belong to words."""
    if tokenizer.characters:
        texts = list(map(tokenizer.separate_characters, texts))
    packed_texts = PackedTexts.from_texts(texts)
    data = _join_lines(packed_texts.data, packed_texts.offsets)
    if len(data) >= 2**32:
        raise ValueError(f"texts must total less than 4 GiB of UTF-8, got {len(data):,} bytes.")
    text_starts = compute_offsets(np.diff(packed_texts.offsets) + 1).astype(np.uint32)
    del packed_texts

    word_mask = np.empty(len(data), np.uint8)
    _fill_word_mask(data, _build_character_classes(tokenizer.rules), word_mask)
    return data, text_starts, word_mask


def _intern_and_fold(data: Array, spans: Array, tokenizer: Tokenizer) -> tuple[Array, str]:
    """Return the id of each span's surface form, and the normalized form for each id, followed by a space."""
    ids, first_indices = intern_spans(data, spans)
    batches = _FOLDING_BATCH.findall(join_spans(data, spans[first_indices], ord(" ")).tobytes())
    return ids, "".join(tokenizer.fold(batch.decode()) for batch in batches)


def _merge_equal_words(forms: str, terminator: str, block: TokenBlock) -> tuple[list[str], TokenBlock]:
    """Renumber `block`, whose tokens are indices into `forms`, in which each form is followed by `terminator`."""
    data = np.frombuffer(forms.encode() + bytes(KEY_BYTES), np.uint8).copy()  # writable, to share compiled code
    stops = np.flatnonzero(data == ord(terminator)).astype(np.uint32)
    spans = np.zeros((len(stops), 2), np.uint32)
    spans[1:, 0], spans[:, 1] = stops[:-1] + 1, stops
    word_ids, first_indices = intern_spans(data, spans, len(spans))
    words = join_spans(data, spans[first_indices], ord(terminator)).tobytes().decode().split(terminator)
    words.pop()
    return words, block.remap_ids(word_ids)


@cache
def _build_character_classes(rules: int) -> Array:
    """Return the character class of every code point."""
    patterns = PATTERNS_BY_RULES[rules]
    classes = np.full(sys.maxunicode + 1, _SYMBOL, np.uint8)
    # Planes 4 to 13 are unassigned, and 15 and 16 are for private use.
    for start, stop in (0, 0x40000), (0xE0000, 0xE1000):
        characters = np.arange(start, stop, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
        for pattern, character_class in (
            (SPACE_PATTERN, _SPACE),
            (patterns.apostrophe, _APOSTROPHE),
            (patterns.mark, _COMBINING_MARK),
            (patterns.ignorable, _IGNORABLE),
            (patterns.word_start, _WORD_START),
        ):
            for match in regex.finditer(f"{pattern}+", characters, regex.V1) if pattern else ():
                classes[start + match.start() : start + match.end()] = character_class
    return classes


@njit_without_refcounts
def _classify_character(data: Array, offset: int, classes: Array) -> tuple[int, int]:
    """Return the class of the UTF-8 character at `offset`, and its length in bytes."""
    lead_byte = np.int64(data[uint64(offset)])
    if lead_byte < 0x80:
        return classes[uint64(lead_byte)], 1
    length = 2 if lead_byte < 0xE0 else 3 if lead_byte < 0xF0 else 4
    code_point = lead_byte & (0x7F >> length)
    for byte_index in range(1, length):
        code_point = (code_point << 6) | (data[uint64(offset + byte_index)] & 0x3F)
    return classes[uint64(code_point)], length


@njit_without_refcounts(cache=True, nogil=True)
def _fill_word_mask(data: Array, classes: Array, word_mask: Array) -> None:
    """Set `word_mask` to 1 for the bytes of words, and to 0 elsewhere."""
    # ASCII letters and digits first, in a loop that vectorizes.
    for offset in range(len(data)):
        is_letter = np.uint8((data[offset] | 0x20) - ord("a")) < 26
        is_digit = np.uint8(data[offset] - ord("0")) < 10
        word_mask[offset] = is_letter | is_digit
    for offset in range(len(data)):
        if data[offset] >= 0xC0 or data[offset] == ord("'"):
            character_class, length = _classify_character(data, offset, classes)
            extends_word = offset > 0 and word_mask[offset - 1] == 1
            if character_class == _APOSTROPHE and extends_word:
                next_class, next_offset = _IGNORABLE, offset + length
                while next_class == _IGNORABLE:
                    next_class, next_length = _classify_character(data, next_offset, classes)
                    next_offset += next_length
                extends_word = next_class == _WORD_START
            for index in range(offset, offset + length):
                word_mask[index] = character_class == _WORD_START or (character_class > _SYMBOL and extends_word)


@njit(cache=True, nogil=True)
def _find_word_boundaries(word_mask: Array, boundaries: Array) -> int:
    """Write the start and stop offset of each word to `boundaries`, without branching, and return their count."""
    boundary_count = uint64(0)
    previous = np.uint8(0)
    for offset in range(len(word_mask)):
        boundaries[boundary_count] = offset
        boundary_count += uint64(word_mask[offset] ^ previous)
        previous = word_mask[offset]
    return boundary_count


@njit_without_refcounts(cache=True, nogil=True)
def _find_pieces(data: Array, classes: Array, word_mask: Array, spans: Array, gaps: Array) -> int:
    """Write the span of each word and symbol, and the gap before it. Return their count."""
    piece_count, offset, gap = 0, 0, AFTER_SPACE
    while offset < len(data):
        start = offset
        if word_mask[uint64(offset)]:
            while word_mask[uint64(offset)]:
                offset += 1
        else:
            character_class, length = _classify_character(data, offset, classes)
            offset += length
            joins_words = data[start] == ord("_") and start > 0 and word_mask[start - 1] and word_mask[offset]
            if character_class == _SPACE or joins_words:
                gap = AFTER_SPACE
                continue
            if character_class == _IGNORABLE:
                continue
        spans[piece_count, 0], spans[piece_count, 1], gaps[piece_count] = start, offset, gap
        piece_count, gap = piece_count + 1, ATTACHED
    return piece_count


@njit(cache=True, nogil=True)
def _select_tokens(
    pieces: Array, kinds: Array, gaps: Array, marks: Array, piece_offsets: Array, form_count: int, term_count: int
) -> tuple[Array, Array, Array, Array]:
    """Return the terms and the other words, numbered by first appearance, with their offsets and adjacency.

    The last array has the form of each number: an index into the pieces' forms, followed by the terms.
    """
    tokens, is_adjacent = np.empty(len(pieces), np.uint32), np.empty(len(pieces), np.bool_)
    offsets = np.zeros(len(piece_offsets), np.int64)
    numbers, form_ids = np.full(form_count + term_count, -1, np.int32), np.empty(form_count + term_count, np.int32)
    token_count = number_count = 0
    for text_index in range(len(piece_offsets) - 1):
        follows_token = False
        for index in range(piece_offsets[text_index], piece_offsets[text_index + 1]):
            if marks[index] == NO_TERM and kinds[index] < NUMBER:
                follows_token = False
            elif marks[index] != INSIDE_TERM:
                form_id = np.int64(pieces[index]) if marks[index] == NO_TERM else form_count + marks[index]
                if numbers[form_id] < 0:
                    numbers[form_id], form_ids[number_count] = number_count, form_id
                    number_count += 1
                tokens[token_count] = numbers[form_id]
                is_adjacent[token_count] = follows_token and gaps[index] == AFTER_SPACE
                token_count, follows_token = token_count + 1, True
        offsets[text_index + 1] = token_count
    return tokens[:token_count], offsets, is_adjacent[:token_count], form_ids[:number_count]


@njit(cache=True, nogil=True)
def _join_lines(data: Array, offsets: Array) -> Array:
    """Return the texts, each followed by a line break, and then the padding that `intern_spans` requires."""
    output = np.full(offsets[-1] - offsets[0] + len(offsets) + KEY_BYTES, ord("\n"), np.uint8)
    for index in range(len(offsets) - 1):
        text = data[offsets[index] : offsets[index + 1]]
        target = output[offsets[index] - offsets[0] + index :]
        for offset in range(len(text)):
            target[offset] = text[offset]
    return output
