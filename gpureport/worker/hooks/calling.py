"""Calls the user's Python functions."""

import importlib.machinery
import importlib.util
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpureport.config.model import Hook
from gpureport.errors import ConfigError, UserError, did_you_mean, display_path
from gpureport.places import Place
from gpureport.worker.hooks import imports

_MODULE_NUMBERS = itertools.count()
_OWN_FILES = (__file__, imports.__file__)


class HookError(UserError):
    """An exception in the user's code. `detail` is their own traceback."""

    is_assertion = False


@cache
def _load(path: Path) -> tuple[ModuleType, dict[str, Any]]:
    """With what it has changed by `np.seterr`."""
    # In the action's container, a __pycache__ would be left in the workspace, owned by root.
    sys.dont_write_bytecode = True
    name = f"gpureport_hooks_{next(_MODULE_NUMBERS)}"
    spec = importlib.util.spec_from_loader(name, importlib.machinery.SourceFileLoader(name, str(path)))
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    before = np.geterr()
    spec.loader.exec_module(module)
    return module, dict(np.geterr().items() - before.items())


def _guarded(hook: Hook, action: Callable[[], Any]) -> Any:
    try:
        # A hook's `np.seterr` ends with the call.
        with imports.imports_of(hook.path.parent.resolve()).active(), np.errstate():
            return action()
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        own = [frame for frame in report.stack if frame.filename not in _OWN_FILES and "<frozen" not in frame.filename]
        report.stack = traceback.StackSummary.from_list(own)
        lines = [frame.lineno for frame in own if frame.filename == str(hook.path)] or [getattr(error, "lineno", None)]
        where = Place(display_path(hook.path), lines[-1]) if lines[-1] else hook.location
        said = " ".join(str(error).split())[:300]
        failure = HookError(
            f"{hook.function} raised {type(error).__name__}: {said}".rstrip(": "), where, "".join(report.format())
        )
        failure.is_assertion = isinstance(error, AssertionError)
        raise failure from None


@cache
def _function(hook: Hook) -> tuple[Callable[..., Any], Mapping[str, inspect.Parameter]]:
    module, _ = _guarded(hook, lambda: _load(hook.path))
    if not callable(function := getattr(module, hook.function, None)):
        names = [name for name, value in vars(module).items() if inspect.isfunction(value)]
        cause = f"{display_path(hook.path)} has no function '{hook.function}'{did_you_mean(hook.function, names)}"
        raise ConfigError(cause, hook.location)
    return function, inspect.signature(function).parameters


def own_float_errors(hook: Hook) -> np.errstate:
    """A context in which NumPy treats them as the hook's file has asked."""
    _function(hook)  # which words a failure to load it
    return np.errstate(**_load(hook.path)[1])


def accepts(hook: Hook, name: str) -> bool:
    parameters = _function(hook)[1]
    return name in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def call_hook(hook: Hook, arguments: Mapping[str, Any], on_request: Mapping[str, Any] | None = None) -> Any:
    """The function gets the arguments that it accepts, and those `on_request` only if it names them."""
    function, parameters = _function(hook)
    offered = {**(on_request or {}), **arguments}
    for name, parameter in parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if name not in offered and parameter.default is parameter.empty and not is_variadic:
            cause = f"{hook.function} asks for '{name}', which is not known by then{did_you_mean(name, offered)}"
            raise ConfigError(cause, hook.location)
    given = {
        name: value
        for name, value in offered.items()
        if name in parameters or (name in arguments and accepts(hook, name))
    }
    return _guarded(hook, lambda: function(**given))
