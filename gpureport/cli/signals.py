"""Turns SIGINT and SIGTERM into an orderly end, so that what has finished is still reported."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from gpureport.runner.pool import Pool


@contextmanager
def interruptible_pool(jobs: int = 1) -> Iterator[Pool]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    with Pool(jobs) as pool:
        previous = {number: signal.signal(number, lambda *_: pool.interrupt()) for number in numbers}
        try:
            yield pool
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)
