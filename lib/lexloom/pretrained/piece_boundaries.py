"""Derives from a tokenizer's pipeline where a text can be split without changing its tokens.

A boundary between `left` and `right` is exact if the ids of `left + right` are those of `left`, then those of `right`.
A model tokenizes each pre-token separately, so it suffices that the pre-tokenizer splits there in any context, that
the normalizer treats the two sides independently, and that no added token matches across the boundary.

A boundary never follows whitespace. A run of whitespace therefore stays with the text after it, as byte-level BPE and
`lstrip` tokens require.
"""

import base64
import json
import string
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import regex

from lexloom.arrays import Array

# An ASCII character's class is its code. These are the classes of the other characters.
NON_ASCII_CLASS, NO_BOUNDARY_CLASS = 128, 129

_ALPHANUMERIC = list((string.ascii_letters + string.digits).encode())
_PUNCTUATION = list(string.punctuation.encode())
_VISIBLE = [*_ALPHANUMERIC, *_PUNCTUATION, NON_ASCII_CLASS]
_SPACE, _LINE_FEED, _APOSTROPHE = b" \n'"

# These map each character separately, apart from reordering combining marks, and keep ASCII punctuation.
_CHARACTER_NORMALIZERS = {"BertNormalizer", "Lowercase", "NFD", "StripAccents"}
# Unicode composition does not cross whitespace, and neither does a grapheme cluster of Precompiled.
_WORD_NORMALIZERS = _CHARACTER_NORMALIZERS | {"NFC", "NFKC", "NFKD", "Precompiled"}
# These neither delete a character nor convert it to whitespace, which would change the runs that a regex matches.
_LOSSLESS_NORMALIZERS = {"Lowercase", "NFC", "NFD"}
_WHITESPACE_SPLITTERS = {"BertPreTokenizer", "Whitespace", "WhitespaceSplit"}
# These depend on the pre-token alone, and not on its position in the text.
_LOCAL_PRE_TOKENIZERS = _WHITESPACE_SPLITTERS | {"ByteLevel", "Digits", "Metaspace", "Punctuation", "Split"}
# The patterns of Qwen 2 and Llama 3. A match has a space only at its start, or within a run of whitespace.
_SPLIT_PATTERNS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
    + digits
    + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    for digits in (r"\p{N}", r"\p{N}{1,3}")
]

type _Step = dict[str, Any]  # a normalizer or pre-tokenizer, as in tokenizer.json


@cache
def build_character_classes() -> Array:
    """Return the class of each code point up to 0xFFFF. Higher code points share the last entry."""
    classes = np.arange(0x10000).clip(max=NON_ASCII_CLASS).astype(np.uint8)
    characters = np.arange(len(classes), dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    # A Prepend character forms one grapheme cluster with a space after it.
    for match in regex.finditer(r"[\s\p{Format}\p{Grapheme_Cluster_Break=Prepend}]", characters, pos=NON_ASCII_CLASS):
        classes[match.start()] = NO_BOUNDARY_CLASS
    classes[-1] = NO_BOUNDARY_CLASS
    return classes


def build_boundary_table(backend: Any) -> Array | None:
    """Return whether a boundary is exact, by the class of the character before it and the byte after it.

    Return None for a `tokenizers.Tokenizer` whose pipeline has a step that these rules do not cover.
    """
    steps = _read_steps(backend)
    is_random = getattr(backend.model, "dropout", None) or getattr(backend.model, "alpha", None)
    if steps is None or is_random:
        return None
    table = np.zeros((NO_BOUNDARY_CLASS + 1, 256), bool)
    for left_classes, right_bytes in _list_boundaries(*steps):
        table[np.ix_(left_classes, right_bytes)] = True
    for whitespace in " \n":
        if _normalize(backend, whitespace) not in (" ", whitespace):
            table[:, ord(whitespace)] = False
    is_lossless = {step["type"] for step in steps[0]} <= _LOSSLESS_NORMALIZERS
    for token in backend.get_added_tokens_decoder().values():
        _protect_added_token(table, token, backend, is_lossless=is_lossless)
    return table if table[:, _SPACE].any() else None


def _read_steps(backend: Any) -> tuple[list[_Step], list[_Step]] | None:
    """Return the normalizers and the pre-tokenizers, or None if one is implemented in Python."""
    from tokenizers import Tokenizer, models

    pipeline = Tokenizer(models.WordLevel())  # without the vocabulary, which is slow to serialize
    pipeline.normalizer, pipeline.pre_tokenizer = backend.normalizer, backend.pre_tokenizer
    try:
        config = json.loads(pipeline.to_str())
    except Exception:  # the library raises no narrower type
        return None
    return _flatten_steps(config["normalizer"], "normalizers"), _flatten_steps(config["pre_tokenizer"], "pretokenizers")


def _flatten_steps(step: _Step | None, key: str) -> list[_Step]:
    if step is None:
        return []
    return [leaf for child in step[key] for leaf in _flatten_steps(child, key)] if key in step else [step]


def _list_boundaries(normalizers: list[_Step], pre_tokenizers: list[_Step]) -> Iterable[tuple[list[int], list[int]]]:
    """Yield character classes and bytes, such that the pipeline splits between any of the former and the latter."""
    normalizer_types = {step["type"] for step in normalizers}
    if (
        not pre_tokenizers
        or not normalizer_types <= _WORD_NORMALIZERS
        or not _precompiled_preserves_spaces(normalizers)
        or any(step["type"] not in _LOCAL_PRE_TOKENIZERS for step in pre_tokenizers)
        or any(step.get("prepend_scheme") == "first" for step in pre_tokenizers)
    ):
        return
    first_step = pre_tokenizers[0]
    if first_step["type"] in _WHITESPACE_SPLITTERS:
        yield _VISIBLE, [_SPACE, _LINE_FEED]
        if first_step["type"] == "BertPreTokenizer" and normalizer_types <= _CHARACTER_NORMALIZERS:
            yield _VISIBLE, _PUNCTUATION
            yield _PUNCTUATION, _ALPHANUMERIC
    elif first_step["type"] == "Metaspace" and first_step["split"]:
        yield _VISIBLE, [_SPACE]
    elif normalizer_types <= _LOSSLESS_NORMALIZERS:
        yield from _list_regex_boundaries(first_step)


def _list_regex_boundaries(step: _Step) -> Iterable[tuple[list[int], list[int]]]:
    if step["type"] == "ByteLevel" and step["use_regex"]:
        yield _VISIBLE, [_SPACE]
        if not step["add_prefix_space"]:  # which would add a space to each piece that starts without one
            yield _VISIBLE, [_LINE_FEED]
            yield _ALPHANUMERIC, _PUNCTUATION
            yield [code for code in _PUNCTUATION if code != _APOSTROPHE], _ALPHANUMERIC  # 's is one match
    elif (
        step["type"] == "Split"
        and step["pattern"].get("Regex") in _SPLIT_PATTERNS
        and (step["behavior"], step["invert"]) == ("Isolated", False)
    ):
        yield _VISIBLE, [_SPACE]
        yield _ALPHANUMERIC, [*_PUNCTUATION, _LINE_FEED]


def _precompiled_preserves_spaces(normalizers: list[_Step]) -> bool:
    """A SentencePiece rule replaces a whole grapheme cluster, so it must not match one that has a space.

    The space is first in its cluster, unless an earlier normalizer moves a Prepend character next to it.
    """
    steps = [step for step in normalizers if step["type"] != "Lowercase"]
    return all(
        index == 0 and not _has_rule_for_byte(step, _SPACE)
        for index, step in enumerate(steps)
        if step["type"] == "Precompiled"
    )


def _has_rule_for_byte(precompiled: _Step, first_byte: int) -> bool:
    """The map holds the size of a Darts double-array trie, then the trie. This follows one edge from the root."""
    charsmap = base64.b64decode(precompiled["precompiled_charsmap"])
    units = np.frombuffer(charsmap, "<u4", int.from_bytes(charsmap[:4], "little") // 4, 4)
    root = int(units[0])
    child_index = ((root >> 10) << ((root & 0x200) >> 6)) ^ first_byte
    return int(units[child_index]) & 0x800000FF == first_byte


def _protect_added_token(table: Array, token: Any, backend: Any, *, is_lossless: bool) -> None:
    """Remove the boundaries that could change a match of `token`, or the whitespace that it strips."""
    is_normalized = token.normalized and backend.normalizer is not None
    content = _normalize(backend, token.content) if is_normalized else token.content
    if is_normalized or token.single_word:
        # The match depends on other characters than those of `content`, which could be whitespace.
        is_word = content.split() == [content]
        is_whitespace_run = content.isspace() and is_lossless and not token.single_word
        if token.rstrip or not (is_word or is_whitespace_run) or (token.lstrip and is_normalized and not is_lossless):
            table[:] = False
        elif token.single_word or not content.isascii():
            table[:, _SPACE + 1 :] = False
        elif is_word:
            # A normalizer changes only the case of visible ASCII, but can convert or delete any other character.
            for left, right in pairwise(content):
                left_classes = [ord(left), ord(left.upper()), NON_ASCII_CLASS]
                table[np.ix_(left_classes, [ord(right), ord(right.upper())])] = False
        return
    for left, right in pairwise(content):
        table[min(ord(left), NON_ASCII_CLASS), right.encode()[0]] = False
    if token.rstrip:
        table[min(ord(content[-1]), NON_ASCII_CLASS), [_SPACE, _LINE_FEED]] = False


def _normalize(backend: Any, text: str) -> str:
    return text if backend.normalizer is None else backend.normalizer.normalize_str(text)
