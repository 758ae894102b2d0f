"""Shows progress on standard error: bars on a terminal, log lines otherwise."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn

from lexloom.utils.progress import progress_callback

_LOG_INTERVAL_SECONDS = 15


class ProgressDisplay:
    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)

    @contextmanager
    def show_progress(self, name: str) -> Iterator[None]:
        with self._show_bar(name) if self._console.is_interactive else self._log_progress(name):
            yield

    def show_result(self, name: str, status: str, seconds: float) -> None:
        description = status if status == "cached" else f"{status} in {seconds:.1f} s"
        if self._console.is_interactive:
            self._console.print(f"✓ {name:<28} {description}", style="dim" if status == "cached" else None)
        else:
            self._log_line(f"{name}: {description}")

    @contextmanager
    def _show_bar(self, name: str) -> Iterator[None]:
        columns = (SpinnerColumn(), TextColumn(f"{name:<28}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        with Progress(*columns, console=self._console, transient=True) as progress:
            task = progress.add_task(name, total=None)
            # A completed task would stop the elapsed time while the stage still writes its files.
            with progress_callback(lambda fraction: progress.update(task, total=1, completed=min(fraction, 0.99))):
                yield

    @contextmanager
    def _log_progress(self, name: str) -> Iterator[None]:
        last_log_time = time.monotonic()

        def log_if_due(fraction: float) -> None:
            nonlocal last_log_time
            if time.monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                self._log_line(f"{name}: {fraction:.0%}")

        self._log_line(f"{name}: started")
        with progress_callback(log_if_due):
            yield

    def _log_line(self, line: str) -> None:
        self._console.print(time.strftime("%Y-%m-%d %H:%M:%S"), line)
