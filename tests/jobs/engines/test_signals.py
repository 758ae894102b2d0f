import signal

from lexloom_jobs.engines.signals import defer_signals


def test_sighup_is_deferred_while_engine_starts():
    events = []
    previous_handler = signal.signal(signal.SIGHUP, lambda *_: events.append("signal"))
    try:
        with defer_signals():
            signal.raise_signal(signal.SIGHUP)
            events.append("started")
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    assert events == ["started", "signal"]
