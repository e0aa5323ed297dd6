"""Stopping on a signal without leaving files behind."""

import atexit
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

# Ctrl-C, a scheduler's notice, a closed terminal, and a limit on CPU time.
_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGXCPU")]


@contextmanager
def stoppable() -> Iterator[Callable[[], None]]:
    """Make a signal unwind the stack, which removes the staged files.

    Yields a function to call at the point of no return: signals are ignored from then on.
    """
    received: list[int] = []

    def stop(number: int, _: object) -> NoReturn:
        received.append(number)
        _ignore_signals()  # a second one must not cut the cleaning short
        raise SystemExit(128 + number)

    def stop_if_asked() -> None:
        # Python drops an exception raised inside a finaliser, and an import may replace one.
        if received:
            raise SystemExit(128 + received[0])

    def no_return() -> None:
        _ignore_signals()
        stop_if_asked()

    before = {number: signal.getsignal(number) for number in _STOP_SIGNALS}
    atexit.register(_die_by_interrupt)  # now, so that it runs after the libraries' own cleaning
    try:
        for number, handler in before.items():
            if handler is not signal.SIG_IGN:  # as under nohup
                signal.signal(number, stop)
        yield no_return
    finally:
        if signal.SIGINT not in received:
            atexit.unregister(_die_by_interrupt)
        for number, handler in before.items():
            signal.signal(number, handler)
        stop_if_asked()


def _ignore_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _die_by_interrupt() -> None:
    """A shell goes on with its loop unless Ctrl-C is what ended the program."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.raise_signal(signal.SIGINT)
