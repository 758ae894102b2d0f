"""Defers termination signals while an engine starts or stops."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lexloom_jobs.engines.patching import replace_attribute

_TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def defer_signals() -> Iterator[None]:
    """Deliver SIGINT, SIGTERM and SIGHUP after the block, and discard the handlers that Spark and Ray install in it.

    An engine that is interrupted while it starts or stops loses track of its processes.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    previous_handlers = {number: signal.getsignal(number) for number in _TERMINATION_SIGNALS}
    for number, handler in previous_handlers.items():
        if handler != signal.SIG_IGN:  # under nohup, child processes must inherit SIG_IGN
            signal.signal(number, lambda signal_number, _: received.append(signal_number))
    try:
        with replace_attribute(signal, "signal", lambda number, _: signal.getsignal(number)):
            yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
