"""What the adapter assumes of pyspark's private API. No test here starts Spark."""

import ast
import inspect
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import pytest
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext, java_gateway
from pyspark.errors import PySparkRuntimeError

from lexloom_jobs.engines import spark_adapter


def test_spark_launcher_uses_given_directory_and_log_file(tmp_path, monkeypatch):
    launcher = tmp_path / "bin" / "spark-submit"
    launcher.parent.mkdir()
    launcher.write_text('#!/bin/sh\necho "$_PYSPARK_DRIVER_CONN_INFO_PATH"\nexit 1\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    with open("spark.log", "wb") as log_file, pytest.raises(PySparkRuntimeError):
        spark_adapter.start_context(SparkConf(loadDefaults=False), tmp_path, log_file)
    assert Path(Path("spark.log").read_text().strip()).parents[1] == tmp_path


def test_spark_gateway_exposes_jvm_process():
    assert "gateway.proc = proc" in inspect.getsource(java_gateway.launch_gateway)


def test_failed_spark_start_releases_cached_gateway(tmp_path, monkeypatch):
    gateway = mock.MagicMock()
    gateway.jvm.SparkConf.side_effect = Py4JError("the JVM died")
    monkeypatch.setattr(java_gateway, "launch_gateway", lambda *_: gateway)
    for name in ("_gateway", "_jvm", "_active_spark_context"):
        monkeypatch.setattr(SparkContext, name, None)
    with pytest.raises(Py4JError, match="the JVM died"):
        spark_adapter.start_context(SparkConf(loadDefaults=False), tmp_path, None)
    gateway.proc.kill.assert_called_once()
    assert (SparkContext._gateway, SparkContext._jvm) == (None, None)


def test_spark_daemon_module_is_executable():
    module = ast.parse(Path(find_spec("pyspark.daemon").origin).read_text())
    assert "__name__ == '__main__'" in [ast.unparse(node.test) for node in module.body if isinstance(node, ast.If)]
