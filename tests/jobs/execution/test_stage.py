from dataclasses import replace

import pytest

from lexloom.errors import InputError
from lexloom_jobs.execution.stage import Stage
from lexloom_registry.storage.store import Store

STAGE = Stage("kind", 1, {"a": 1, "b": 2}, {"in": "x"}, print)


def test_key_depends_on_kind_version_settings_and_inputs():
    changes = [{}, {"version": 2}, {"settings": {"a": 2, "b": 2}}, {"inputs": {"in": "y"}}, {"kind": "other"}]
    assert len({replace(STAGE, **change).key for change in changes}) == len(changes)


def test_key_ignores_order_of_settings_and_compute_function():
    assert replace(STAGE, settings={"b": 2, "a": 1}, compute=repr).key == STAGE.key


@pytest.mark.parametrize("root", ["local", pytest.param("s3", marks=pytest.mark.engine)], indirect=True)
def test_failed_stage_leaves_no_file(root):
    def write_and_fail(writer):
        writer.write("partial", b"data")
        raise InputError("invalid input")

    with pytest.raises(InputError):
        Stage("kind", 1, {}, {}, write_and_fail).build(Store(root))
    assert not list(root.walk(lambda directory: True))
