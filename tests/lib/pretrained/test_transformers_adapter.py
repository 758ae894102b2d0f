"""The contract of the private API of transformers. A failure here means that a release has changed it."""

import pytest

from lexloom.pretrained.transformers_adapter import get_backend_tokenizer

pytestmark = pytest.mark.slow


def test_stock_tokenizer_has_a_backend():
    from transformers import BertTokenizer

    tokenizer = BertTokenizer()
    assert get_backend_tokenizer(tokenizer) is tokenizer.backend_tokenizer


@pytest.mark.parametrize("class_name", ["ByT5Tokenizer", "CodeLlamaTokenizer"])
def test_tokenizer_that_processes_texts_in_python_has_no_backend(class_name):
    import transformers

    assert get_backend_tokenizer(getattr(transformers, class_name)()) is None
