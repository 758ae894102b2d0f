from importlib.util import find_spec

import pytest

from lexloom.errors import LexloomError
from lexloom_jobs.engines import spark_engine


@pytest.mark.parametrize(
    ("version_output", "reason"), [(None, "none was found"), ('java version "1.8.0"', "Java 8 is too old")]
)
def test_missing_or_old_java_is_rejected(tmp_path, monkeypatch, version_output, reason):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    if version_output:
        (tmp_path / "java").write_text(f"#!/bin/sh\necho '{version_output}' >&2\n")
        (tmp_path / "java").chmod(0o755)
    with pytest.raises(LexloomError, match=rf"^Spark needs Java 17 or later, and {reason}\. Install it with: .*$"):
        spark_engine.check_java()


def test_configured_daemon_module_exists(tmp_path):
    conf = spark_engine._build_conf(None, 1, tmp_path)
    assert find_spec(conf.get("spark.python.daemon.module"))
