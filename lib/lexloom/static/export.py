"""Converts a space that pools table rows to a sentence-transformers model."""

from typing import Any

import numpy as np

from lexloom.arrays import Array
from lexloom.errors import InputError
from lexloom.spaces.token_table import dequantize_rows
from lexloom.spaces.words import WordSpace
from lexloom.static.space import SubwordTableSpace, WordTableSpace
from lexloom.text.tokenizer_export import build_word_level_tokenizer


def build_sentence_transformer(space: WordSpace | WordTableSpace | SubwordTableSpace) -> Any:
    """Return a model with the vectors of `space` for texts of known tokens.

    An unknown token gets a zero row, which changes the norm of a mean but not its direction.
    """
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, StaticEmbedding

    if isinstance(space, SubwordTableSpace):
        (tokenizer, rows), normalize, prompts = _convert_subwords(space), space.normalize, space.prompts
    else:
        (tokenizer, rows), prompts = _convert_words(space), {}
        normalize = isinstance(space, WordTableSpace) or space.pooling == "weighted"
    modules = [StaticEmbedding(tokenizer, rows), *[Normalize()] * normalize]
    return SentenceTransformer(modules=modules, prompts=prompts, device="cpu")


def _convert_subwords(space: SubwordTableSpace) -> tuple[Any, Array]:
    from tokenizers import Tokenizer

    tokenizer, rows = Tokenizer.from_buffer(space.subword_tokenizer.tokenizer_json), space.get_rows(slice(None)).copy()
    if space.max_tokens is None:
        tokenizer.no_truncation()
    else:
        tokenizer.enable_truncation(space.max_tokens)
    if space.skipped_token_id is not None:
        rows[space.skipped_token_id] = 0
    return tokenizer, rows


def _convert_words(space: WordSpace | WordTableSpace) -> tuple[Any, Array]:
    settings = space.tokenizer
    if isinstance(space, WordTableSpace):
        words, rows = space.list_tokens_and_rows()
    else:
        words, rows = space.words, dequantize_rows(space.text_table.rows if space.text_table else space.vectors)
        if space.lowercase_fallback:
            _check_lowercase(space)
            settings = settings.model_copy(update={"lowercase": True})
    return build_word_level_tokenizer(words, settings), np.pad(rows, ((0, 1), (0, 0)))


def _check_lowercase(space: WordSpace) -> None:
    """Lowercasing all input is equivalent to the fallback if no cased word can be a token, as `<UNK>` cannot."""
    for word in space.words:
        if word != word.lower() and space.tokenizer.split(word) == [word]:
            raise InputError(
                f"Format sentence-transformers cannot represent a space with cased words such as {word!r}: its "
                "tokenizer has no fallback from the exact to the lowercase spelling. Use another format."
            )
