"""All use of the private API of transformers."""

from typing import Any


def get_backend_tokenizer(tokenizer: Any) -> Any:
    """Return the `tokenizers.Tokenizer` to which a call of `tokenizer` passes its texts unchanged, or None."""
    from transformers import PreTrainedTokenizerFast

    is_stock_call = all(
        getattr(type(tokenizer), name, None) is getattr(PreTrainedTokenizerFast, name)
        for name in ("__call__", "_encode_plus")
    )
    return tokenizer.backend_tokenizer if is_stock_call else None
