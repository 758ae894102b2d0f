"""The entry point: command registration, signal handling and exit statuses."""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, override

import typer
from typer.core import TyperGroup

from lexloom.errors import InputError, LexloomError, describe_missing_package
from lexloom_jobs.cli.commands import (
    blind_evaluation,
    changes,
    compare_embed,
    evaluate,
    matrices,
    mpo,
    pipeline,
    poems,
    promotion,
    search,
    sync,
    topics,
    tsetlin,
    versions,
    word_vectors,
)

COMMANDS_BY_HEADING = {
    "Main job": ("init", "run", "embed", "compare", "evaluate", "gc"),
    "Search and sync": ("search", "changes", "sync"),
    "Versions and promotion": ("list", "show", "pull", "export", "promote", "reject", "rollback", "history", "diff"),
    "Word vectors": ("neighbors", "analogy", "axes", "project", "debias"),
    "Count matrices and SVD": ("count", "export-counts", "approximate"),
    "MPO embeddings": ("senses", "score", "generate", "contexts"),
    "Bayesian profiles": ("sense",),
    "Tsetlin machines": ("rules", "predict"),
    "Topic models": ("topics",),
    "Poems": ("poem", "poem-text", "poem-sheet", "poem-tally"),
}


class _SectionedGroup(TyperGroup):
    """List the commands under headings. Typer's own panels require Rich, which is slow to import and draws boxes."""

    @override
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        name_width = max(map(len, self.commands))
        help_width = formatter.width - 6 - name_width
        for heading, names in COMMANDS_BY_HEADING.items():
            rows = [(name.ljust(name_width), self.commands[name].get_short_help_str(help_width)) for name in names]
            with formatter.section(heading):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_SectionedGroup,
    help="Train embeddings on a text corpus, compare them, and publish them as versions.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command_module in (
    pipeline,
    compare_embed,
    evaluate,
    versions,
    promotion,
    changes,
    search,
    sync,
    word_vectors,
    mpo,
    tsetlin,
    topics,
    poems,
    blind_evaluation,
    matrices,
):
    app.add_typer(command_module.app)


def main() -> None:
    gc.set_threshold(100_000)  # at the default threshold, garbage collection takes 20% of the import time
    # The locale's encoding may be unable to represent a word.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with _exit_on_signals():
            app()
    except ModuleNotFoundError as error:
        _exit_with_error(describe_missing_package(error), 1)
    except (LexloomError, OSError) as error:
        _exit_with_error(str(error), 2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # otherwise the final collection of MLflow's objects takes a second


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Turn SIGINT, SIGTERM and SIGHUP into an exception, so that the engines shut down, and exit with 128 + signal.

    That exception may be replaced before it arrives here: Ray's native code raises SystemExit(1) in its place, and
    a signal to the process group also terminates the workers, which fails their tasks.
    """
    received_signals: list[int] = []

    def handle_signal(signal_number: int, _: FrameType | None) -> None:
        received_signals.append(signal_number)
        raise KeyboardInterrupt if signal_number == signal.SIGINT else SystemExit(128 + signal_number)

    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal_number, handle_signal)
    try:
        yield
    except BaseException as error:
        has_succeeded = isinstance(error, SystemExit) and not error.code
        if received_signals and not has_succeeded:
            sys.exit(128 + received_signals[0])
        raise


def _exit_with_error(message: str, status: int) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
