"""Runs tasks on Spark. They read and write the store themselves; Spark schedules and retries."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JError
from pyspark import SparkConf
from pyspark.errors import PySparkRuntimeError

from lexloom.errors import InputError, LexloomError
from lexloom.utils.progress import report_progress
from lexloom_jobs.engines.base import Task
from lexloom_jobs.engines.directories import open_engine_directory
from lexloom_jobs.engines.processes import make_thread_limit_variables, override_environment
from lexloom_jobs.engines.shuffle import ShuffleTask, extract_results, run_shuffle_task
from lexloom_jobs.engines.signals import defer_signals
from lexloom_jobs.engines.spark_adapter import start_context, stop_context

_MIN_JAVA_VERSION = 17
_MAX_TASK_ATTEMPTS = 2
_EXECUTOR_TIMEOUT_SECONDS = 300
_POLL_INTERVAL_SECONDS = 0.5
_ENCODED_ERROR_PATTERN = re.compile(r"lexloom-error<([\w+/=]+)>")


@dataclass(frozen=True)
class SparkEngine:
    context: Any
    is_remote: bool

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        return self._collect(lambda: self.context.parallelize(tasks, len(tasks)).map(_run_task), len(tasks))

    def run_shuffle(self, rounds: Sequence[Sequence[ShuffleTask]]) -> list[Any]:
        """A `ShuffleEngine`. Each round is a stage of one job, so Spark reruns the senders of a lost message."""

        def build_rdd() -> Any:
            # A worker unpickles a broadcast once, and a closure for each task.
            broadcast, rdd = self.context.broadcast(rounds), self.context.parallelize([], len(rounds[0]))
            for round_index, tasks in enumerate(rounds):
                if round_index:
                    rdd = rdd.partitionBy(len(tasks), int)
                rdd = rdd.mapPartitionsWithIndex(partial(_run_shuffle_task, broadcast, round_index))
            return rdd

        return extract_results(self._collect(build_rdd, sum(map(len, rounds))))

    def _collect(self, build_rdd: Callable[[], Any], task_count: int) -> list[Any]:
        job_group = uuid.uuid4().hex

        def collect_results() -> list[Any]:
            self.context.setJobGroup(job_group, "lexloom", interruptOnCancel=True)
            return build_rdd().collect()

        # Another thread blocks on the job, so that this one can report progress and handle Ctrl-C.
        pool = ThreadPoolExecutor(1)
        future = pool.submit(collect_results)
        pool.shutdown(wait=False)
        try:
            last_executor_seen_at = time.monotonic()
            while not wait([future], timeout=_POLL_INTERVAL_SECONDS).done:
                with defer_signals():
                    completed_count = self._count_completed_tasks(job_group)
                    if self._has_executor():
                        last_executor_seen_at = time.monotonic()
                if time.monotonic() - last_executor_seen_at > _EXECUTOR_TIMEOUT_SECONDS:  # Spark has no such timeout
                    raise LexloomError(
                        f"Spark has had no executor for {_EXECUTOR_TIMEOUT_SECONDS} s. "
                        "Its workers may be down, or in use by another job."
                    )
                report_progress(completed_count / task_count)
            return future.result()
        except Py4JError as error:
            raise _decode_error(str(error)) from None

    def _has_executor(self) -> bool:
        # The list of executors includes the driver.
        return not self.is_remote or len(self.context.statusTracker().getExecutorInfos()) > 1

    def _count_completed_tasks(self, job_group: str) -> int:
        tracker = self.context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(job_group)))
        stage_ids = [stage_id for job in jobs for stage_id in job.stageIds]
        stages = filter(None, map(tracker.getStageInfo, stage_ids))
        return sum(stage.numCompletedTasks for stage in stages)


def _run_task(task: Task) -> Any:
    with _encode_errors():
        return task()


def _run_shuffle_task(broadcast: Any, round_index: int, task_index: int, envelopes: Iterator[Any]) -> Iterator[Any]:
    with _encode_errors():
        yield from run_shuffle_task(broadcast.value[round_index][task_index], task_index, envelopes)


@contextmanager
def _encode_errors() -> Iterator[None]:
    try:
        yield
    except (LexloomError, OSError) as error:
        # The JVM returns only the text of a traceback, so the error is encoded in the message for `_decode_error`.
        serialized = error.to_dict() if isinstance(error, InputError) else str(error)
        encoded = base64.b64encode(json.dumps(serialized).encode())
        raise RuntimeError(f"lexloom-error<{encoded.decode()}>") from None


def _decode_error(jvm_message: str) -> LexloomError:
    if match := _ENCODED_ERROR_PATTERN.search(jvm_message):
        serialized = json.loads(base64.b64decode(match[1]))
        return LexloomError(serialized) if isinstance(serialized, str) else InputError.from_dict(serialized)
    return LexloomError("A Spark job failed: " + jvm_message.partition("\n\tat ")[0])


@contextmanager
def open_spark(master_uri: str | None, slot_count: int | None) -> Iterator[SparkEngine]:
    """Start a driver that has no web UI and logs to a file. Without `master_uri`, it listens on loopback.

    For a cluster, the secret and the driver's address come from Spark's configuration, in SPARK_CONF_DIR.
    """
    check_java()
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # no task uses pandas
    with open_engine_directory("spark") as directory, (directory.path / "spark.log").open("wb") as log_file:
        conf = _build_conf(master_uri, slot_count, directory.path)
        context = None
        try:
            with (
                defer_signals(),
                directory.mark_child_processes(),
                override_environment(**_build_environment(master_uri)),
            ):
                try:
                    context = start_context(conf, directory.path, log_file)
                except (PySparkRuntimeError, Py4JError) as error:
                    log_tail = Path(log_file.name).read_text(errors="replace")[-2000:]
                    raise LexloomError(f"Spark did not start: {str(error).splitlines()[0]}\n{log_tail}") from error
            yield SparkEngine(context, bool(master_uri))
        finally:
            if context:
                with defer_signals():
                    stop_context(context)


def _build_conf(master_uri: str | None, slot_count: int | None, temporary_directory: Path) -> SparkConf:
    # The JVM only schedules, so its options minimize startup time.
    java_options = f"-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData '-Djava.io.tmpdir={temporary_directory}'"
    settings = {
        "spark.master": master_uri or f"local[{slot_count},{_MAX_TASK_ATTEMPTS}]",
        "spark.app.name": "lexloom",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.extraJavaOptions": java_options,
        "spark.shuffle.compress": "false",  # its messages are mostly hashes
        "spark.local.dir": str(temporary_directory),
        "spark.python.daemon.module": "lexloom_jobs.engines.spark_daemon",
    }
    if master_uri:
        settings |= {f"spark.executorEnv.{name}": value for name, value in make_thread_limit_variables(1).items()}
        if slot_count:
            settings["spark.cores.max"] = str(slot_count)
    else:
        settings |= dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
        settings["spark.authenticate"] = "true"
    return SparkConf(loadDefaults=False).setAll(settings.items())


def _build_environment(master_uri: str | None) -> dict[str, str]:
    variables = make_thread_limit_variables(1)
    if master_uri:
        return variables | {"PYSPARK_PYTHON": os.getenv("PYSPARK_PYTHON") or sys.executable}
    return variables | {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
    }


def check_java() -> None:
    """Raise LexloomError, with an install command, unless a supported Java is in JAVA_HOME or else on the PATH."""
    java_home = os.environ.get("JAVA_HOME")
    java_path = shutil.which(os.path.join(java_home, "bin", "java") if java_home else "java")
    version_output = subprocess.run([java_path, "-version"], capture_output=True, text=True).stderr if java_path else ""
    match = re.search(r'version "(?:1\.)?(\d+)', version_output)
    if match and int(match[1]) >= _MIN_JAVA_VERSION:
        return
    reason = f"Java {match[1]} is too old" if match else "none was found"
    if java_home:
        reason += f" in JAVA_HOME={java_home}"
    install_command = "brew install openjdk@17" if sys.platform == "darwin" else "sudo apt install default-jre-headless"
    raise LexloomError(
        f"Spark needs Java {_MIN_JAVA_VERSION} or later, and {reason}. Install it with: {install_command}"
    )
