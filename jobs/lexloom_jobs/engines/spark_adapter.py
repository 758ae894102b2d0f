"""The only module that uses pyspark's private API.

Each function imports pyspark itself, since the worker daemon must change `sys.path` before the first import.
"""

import runpy
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, BinaryIO

from lexloom_jobs.engines.patching import replace_attribute

if TYPE_CHECKING:
    from py4j.java_gateway import JavaGateway
    from pyspark import SparkConf, SparkContext


def start_context(conf: SparkConf, temporary_directory: Path, log_file: BinaryIO) -> SparkContext:
    """Start a JVM that writes its output to `log_file`, in a new session, which a terminal's signals do not reach."""
    from pyspark import SparkContext, java_gateway

    # The launcher creates a directory, which would remain in TMPDIR if the driver were killed meanwhile.
    redirected = SimpleNamespace(**vars(tempfile) | {"mkdtemp": partial(tempfile.mkdtemp, dir=temporary_directory)})
    with replace_attribute(java_gateway, "tempfile", redirected):
        gateway = java_gateway.launch_gateway(conf, {"stdout": log_file, "stderr": log_file, "start_new_session": True})
    try:
        return SparkContext(conf=conf, gateway=gateway)
    except BaseException:
        _stop_gateway(gateway)
        raise


def stop_context(context: SparkContext) -> None:
    """Stop `context` and its JVM, which pyspark would keep until the process exits."""
    from py4j.protocol import Py4JError

    with suppress(Py4JError, OSError):  # the JVM may have died
        context.stop()
    _stop_gateway(context._gateway)


def run_worker_daemon() -> None:
    runpy.run_module("pyspark.daemon", run_name="__main__")


def _stop_gateway(gateway: JavaGateway) -> None:
    from pyspark import SparkContext

    gateway.shutdown()
    gateway.proc.kill()
    gateway.proc.communicate()
    if SparkContext._gateway is gateway:
        SparkContext._gateway = SparkContext._jvm = None  # or the next start in this process would reuse them
