"""Shares work with a second thread. NumPy lets go of the interpreter, so both get a core.

More threads would be faster still, but the allocator keeps tens of megabytes for each.
"""

import contextlib
import contextvars
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_IS_SHARING = contextvars.ContextVar("is_sharing", default=False)


def in_threads(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """The results, and the first error, are those of a plain loop."""
    if len(items := list(items)) < 2 or _IS_SHARING.get():
        return list(map(function, items))
    waiting, results, errors = deque(enumerate(items)), dict[int, U](), dict[int, Exception]()

    def take_items() -> None:
        """One at a time, since one core is often the slower."""
        _IS_SHARING.set(True)
        with contextlib.suppress(IndexError):
            while not errors:
                position, item = waiting.popleft()
                try:
                    results[position] = function(item)
                except Exception as error:
                    errors[position] = error

    helper = threading.Thread(target=contextvars.copy_context().run, args=[take_items], daemon=True)
    helper.start()  # with the caller's errstate
    contextvars.copy_context().run(take_items)
    helper.join()
    if errors:
        raise errors[min(errors)]
    return [results[position] for position in range(len(items))]
