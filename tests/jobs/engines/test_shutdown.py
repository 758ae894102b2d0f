"""The exit status, processes and files that remain when a signal stops a driver."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from lexloom_jobs.engines.manager import open_engines

# The real entry point, with one more command. Its argument is Python code, which has `engines` and `block`.
DRIVER = """
import signal, time
from pathlib import Path
from lexloom_jobs.cli.main import app, main
from lexloom_jobs.engines.manager import open_engines

def block(path=Path("blocked").absolute()):
    path.touch()
    time.sleep(600)

@app.command()
def execute(code: str):
    with open_engines(cpu_count=1, gpu_count=0) as engines:
        exec(code, globals() | {"engines": engines})

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
signal.signal(signal.SIGHUP, signal.SIG_DFL)
main()
"""
RAY_TASK = "engines.get_ray_engine()([block])"
SPARK_TASK = "engines.run_on_spark([block])"
# Simulates an engine whose process outlives the driver.
ORPHANING_ENGINE = """
import subprocess
from lexloom_jobs.engines.directories import open_engine_directory
with open_engine_directory("spark") as directory, directory.mark_child_processes():
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    block()
"""


@pytest.fixture(autouse=True)
def temporary_root(tmp_path, monkeypatch):
    # tmp_path is too long for the paths of Ray's sockets. It is requested so that it exists before TMPDIR changes.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="") as root:
        monkeypatch.setenv("TMPDIR", root)
        monkeypatch.setenv("RAY_TMPDIR", root)
        monkeypatch.setattr(tempfile, "tempdir", root)
        yield Path(root)


def filter_running(processes):
    running = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running


@contextmanager
def start_driver(code):
    """Yield the driver and its descendants, once `code` has called `block`."""
    with open("stderr", "w") as stderr:
        driver = psutil.Popen([sys.executable, "-c", DRIVER, "execute", code], stderr=stderr, process_group=0)
    descendants = []
    try:
        deadline = time.monotonic() + 180
        while not Path("blocked").exists():
            assert driver.poll() is None and time.monotonic() < deadline, Path("stderr").read_text()
            time.sleep(0.05)
        descendants = driver.children(recursive=True)
        yield driver, descendants
    finally:
        for process in filter_running([driver, *descendants]):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        driver.wait()


def run_without_engines():
    with open_engines():
        pass


@pytest.mark.engine
@pytest.mark.parametrize(("code", "signal_number"), [(RAY_TASK, signal.SIGTERM), (SPARK_TASK, signal.SIGHUP)])
def test_signal_during_task_stops_run_cleanly(temporary_root, code, signal_number):
    with start_driver(code) as (driver, descendants):
        driver.send_signal(signal_number)
        assert driver.wait(60) == 128 + signal_number
        assert Path("stderr").read_text() == ""
        assert filter_running(descendants) == []
        assert list(temporary_root.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_error_during_shutdown_keeps_exit_status_of_signal(signal_number):
    with start_driver("try: block()\nfinally: raise OSError('connection lost')") as (driver, _):
        driver.send_signal(signal_number)
        assert driver.wait(60) == 128 + signal_number


@pytest.mark.engine
def test_next_run_removes_spark_and_ray_of_killed_driver(temporary_root):
    with start_driver(f"engines.run_on_spark([int]); {RAY_TASK}") as (driver, descendants):
        assert {"java", "raylet"} <= {process.name() for process in descendants}
        driver.kill()
        driver.wait()
        run_without_engines()
        assert filter_running(descendants) == []
        assert list(temporary_root.iterdir()) == []


@pytest.mark.slow
def test_next_run_keeps_engine_of_live_driver(temporary_root):
    with start_driver(ORPHANING_ENGINE) as (_, descendants):
        run_without_engines()
        assert len(filter_running(descendants)) == 1
        assert len(list(temporary_root.iterdir())) == 1


@pytest.mark.slow
def test_next_run_keeps_engine_of_another_user(temporary_root, monkeypatch):
    with start_driver(ORPHANING_ENGINE) as (driver, descendants):
        driver.kill()
        driver.wait()
        other_user_id = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: other_user_id)
        run_without_engines()
        assert len(filter_running(descendants)) == 1
        assert len(list(temporary_root.iterdir())) == 1


def test_next_run_keeps_engine_without_lock_file(temporary_root):
    directory = temporary_root / "lexloom-ray-previous"
    directory.mkdir()
    with subprocess.Popen(["sleep", "600"], env=os.environ | {"TMPDIR": str(directory)}) as process:
        try:
            run_without_engines()
            assert process.poll() is None
            assert directory.exists()
        finally:
            process.kill()
