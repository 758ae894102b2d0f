import pytest
from pydantic import ValidationError

from lexloom.methods.tsetlin_classifier import Settings


@pytest.mark.parametrize("values", [{"input": "bayes"}, {"bits": 64}, {"members": [{"input": "joint", "window": 0}]}])
def test_settings_reject_keys_incompatible_with_input(values):
    with pytest.raises(ValidationError, match="the input"):
        Settings(**values)
