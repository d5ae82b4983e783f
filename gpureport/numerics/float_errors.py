"""Overflow and NaN are ordinary results here, which NumPy must not warn of."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")

_ARE_IGNORED = ContextVar("float errors are ignored", default=False)


def ignoring_float_errors(function: Callable[P, T]) -> Callable[P, T]:
    """As `np.errstate(all="ignore")`, but nearly free within another such call. A small case makes a dozen."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if _ARE_IGNORED.get():
            return function(*args, **kwargs)
        token = _ARE_IGNORED.set(True)
        try:
            with np.errstate(all="ignore"):
                return function(*args, **kwargs)
        finally:
            _ARE_IGNORED.reset(token)

    return call
