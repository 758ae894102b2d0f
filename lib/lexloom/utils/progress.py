"""Progress reporting for long computations, decoupled from the display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

ProgressCallback = Callable[[float], None]

# Not a context variable, because libraries report progress from threads that they start.
_callback_stack: list[ProgressCallback] = []


def report_progress(fraction: float) -> None:
    """Pass the completed `fraction` of the current task to the innermost callback, if there is one."""
    for callback in _callback_stack[-1:]:
        callback(fraction)


@contextmanager
def progress_callback(callback: ProgressCallback) -> Iterator[None]:
    """Send the progress that is reported inside the block to `callback`."""
    _callback_stack.append(callback)
    try:
        yield
    finally:
        _callback_stack.remove(callback)


def progress_range(start: float, stop: float) -> AbstractContextManager[None]:
    """Map the progress that is reported inside the block to the interval [start, stop] of the enclosing task."""
    outer_callback = _callback_stack[-1] if _callback_stack else lambda fraction: None
    return progress_callback(lambda fraction: outer_callback(start + fraction * (stop - start)))
