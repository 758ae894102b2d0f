import inspect

import pytest

from lexloom_jobs.engines.patching import replace_attribute


def test_missing_attribute_is_not_patched():
    with pytest.raises(AttributeError, match="renamed_function"), replace_attribute(inspect, "renamed_function", None):
        pass
