"""Measures the time and peak memory of subprocesses."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass(frozen=True)
class CommandMeasurement:
    seconds: float
    peak_memory_gb: float  # resident memory of all processes together, with shared pages counted for each
    output: str
    cpu_seconds: float  # of all processes together, as last sampled
    driver_cpu_seconds: float  # of the first process alone
    driver_memory_gb: float


def get_data_directory(name: str) -> Path:
    if not (root := os.environ.get("LEXLOOM_DATA")) or not Path(root, name).is_dir():
        print(f"Skipped: set LEXLOOM_DATA to a directory that contains {name}/.")
        sys.exit(0)
    return Path(root, name).resolve()


def measure_command(
    command: Sequence[str | Path], on_poll: Callable[[psutil.Process], None] | None = None, expected_status: int = 0
) -> CommandMeasurement:
    with tempfile.TemporaryFile("w+") as output:
        start_time, peak_bytes, driver_bytes = time.perf_counter(), 0, 0
        process, cpu_seconds = psutil.Popen(command, stdout=output), {}
        while True:
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                cpu_seconds |= {child.pid: sum(child.cpu_times()[:2]) for child in processes}
                resident_bytes = [child.memory_info().rss for child in processes]
                peak_bytes, driver_bytes = max(peak_bytes, sum(resident_bytes)), max(driver_bytes, resident_bytes[0])
                if on_poll:
                    on_poll(process)
            with suppress(psutil.TimeoutExpired):
                status = process.wait(0.2)
                break
        seconds = time.perf_counter() - start_time
        if status != expected_status:
            raise subprocess.CalledProcessError(status, command)
        output.seek(0)
        total_cpu, driver_cpu = sum(cpu_seconds.values()), cpu_seconds.get(process.pid, 0)
        return CommandMeasurement(seconds, peak_bytes / 1e9, output.read(), total_cpu, driver_cpu, driver_bytes / 1e9)


def measure_spark_baseline(*arguments: object) -> CommandMeasurement:
    return measure_command([sys.executable, Path(__file__).with_name("spark_baselines.py"), *map(str, arguments)])


def run_pipeline(pipeline: dict[str, Any], directory: Path, *options: str) -> tuple[CommandMeasurement, dict[str, Any]]:
    """Run `lexloom run` in a new process, with its store in `directory`."""
    file = directory / "pipeline.yaml"
    file.write_text(json.dumps(pipeline))
    return run_command("run", file, "--store", directory / "store", *options)


def run_command(*arguments: object) -> tuple[CommandMeasurement, dict[str, Any]]:
    measurement = measure_command([sys.executable, "-m", "lexloom_jobs", *map(str, arguments), "--json"])
    return measurement, json.loads(measurement.output)
