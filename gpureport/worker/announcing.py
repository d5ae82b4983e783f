"""Tells the parent what a task is doing, for when it never comes back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gpureport.records import replace
from gpureport.runner.messages import Progress


class Announcer:
    def __init__(self, send: Callable[[Progress], None]) -> None:
        self._send, self._last = send, Progress("")

    def announce(self, *words: Any) -> None:
        self._last = Progress(*words)
        self._send(self._last)

    @contextmanager
    def compiling(self, key: str) -> Iterator[None]:
        self._send(replace(self._last, compiling=key))
        try:
            yield
        finally:
            self._send(self._last)
