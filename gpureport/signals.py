"""Keeps SIGINT, SIGTERM and SIGHUP from ending a process before it has cleaned up."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator

KILLED_BY_SIGNAL = 128  # plus its number is the exit code
# Windows has no SIGHUP.
ENDING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def heeded() -> list[int]:
    """One that is ignored, as under `nohup`, is to stay so."""
    return [number for number in ENDING if signal.getsignal(number) not in (signal.SIG_IGN, None)]


@contextlib.contextmanager
def handled(action: Callable[[int], object], numbers: Iterable[int]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, lambda got, _: action(got)) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def held() -> Iterator[None]:
    """A signal takes effect when the block is over."""
    arrived: list[int] = []
    try:
        with handled(arrived.append, heeded()):
            yield
    finally:
        if arrived:
            signal.raise_signal(arrived[0])


def exiting() -> contextlib.AbstractContextManager[None]:
    """A signal raises SystemExit. A second must not break into the cleaning up."""
    arrived: list[int] = []

    def leave(number: int) -> None:
        arrived.append(number)
        if len(arrived) == 1:
            raise SystemExit(KILLED_BY_SIGNAL + number)

    return handled(leave, heeded())


def before_dying(clean_up: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    """For a process that is not gpureport's own: a signal that would have killed it still does."""
    numbers = [number for number in ENDING if signal.getsignal(number) == signal.SIG_DFL]
    owner = os.getpid()

    def die(number: int) -> None:
        if os.getpid() == owner:  # a forked child inherits the handler
            clean_up()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    return handled(die, numbers)
