"""Calls the user's Python functions, each with the imports of its own folder."""

import builtins
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpureport.config.model import Hook
from gpureport.errors import ConfigError, UserError, did_you_mean, display_path
from gpureport.places import Place

_INSTALLED = {"site-packages", "dist-packages"}
_MODULE_NUMBERS = itertools.count()


class FolderImports:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = [str(folder), *sys.path]
        self._modules: dict[str, ModuleType] = {}
        self._plain_import = builtins.__import__
        # Holds the neighbours whose names are taken, since libraries still need the `random` or `types` they know.
        self._package = f"gpureport_neighbours_{id(self)}"
        spec = ModuleSpec(self._package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[self._package] = module_from_spec(spec)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Outside this, neither the folder nor what was imported from it can be seen."""
        shared_path, shared = sys.path[:], dict(sys.modules)
        sys.path[:] = self._path
        sys.modules.update(self._modules)
        builtins.__import__ = self._import  # type: ignore[assignment]
        try:
            yield
        finally:
            builtins.__import__ = self._plain_import
            self._keep(sys.modules.keys() - shared.keys() - self._modules.keys(), shared_path)
            for name in self._modules:
                sys.modules.pop(name, None)
            sys.modules.update({name: shared[name] for name in self._modules.keys() & shared.keys()})
            self._path, sys.path[:] = sys.path[:], shared_path

    def _keep(self, new: set[str], shared_path: list[str]) -> None:
        """Takes the modules that came from the folder, or from one that a hook added to the path."""
        if not new:
            return
        added = {Path(entry).resolve() for entry in sys.path if entry not in shared_path}
        roots = {self._folder, *(root for root in added if root.name not in _INSTALLED)}
        own = {name for name in new if "." not in name and roots & _found_in(sys.modules[name])} | self._modules.keys()
        self._modules |= {name: sys.modules[name] for name in new if name.partition(".")[0] in own}

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if not level and self._means_hidden_neighbour(name.partition(".")[0], (globals or {}).get("__file__")):
            globals, level = {"__package__": self._package}, 1
        return self._plain_import(name, globals, locals, fromlist, level)

    def _means_hidden_neighbour(self, name: str, importer: str | None) -> bool:
        if not importer or name not in sys.modules or name in sys.builtin_module_names:
            return False
        return _is_neighbour(self._folder, name, importer) and self._folder not in _found_in(sys.modules[name])


_imports_of = cache(FolderImports)


@cache
def _is_neighbour(folder: Path, name: str, importer: str) -> bool:
    """Whether this name stands for a file in the folder, and the importer is another of the user's files there."""
    spec = PathFinder.find_spec(name, [str(folder)])
    if not (spec and spec.origin):
        return False
    file = Path(importer).parent.resolve() / Path(importer).name
    is_users = file.is_relative_to(folder) and not _INSTALLED & set(file.relative_to(folder).parts)
    return is_users and file != Path(spec.origin)


def _found_in(module: ModuleType) -> set[Path]:
    """The entries of the path that a top-level module came from."""
    spec = getattr(module, "__spec__", None)
    places = (spec.submodule_search_locations or [spec.origin] * spec.has_location) if spec else []
    return {Path(place).parent.resolve() for place in places}


class HookError(UserError):
    """An exception in the user's code. `detail` is their own traceback."""

    is_assertion = False


@cache
def _load(path: Path) -> tuple[ModuleType, dict[str, Any]]:
    """With what it has changed by `np.seterr`."""
    # In the action's container, a __pycache__ would be left in the workspace, owned by root.
    sys.dont_write_bytecode = True
    name = f"gpureport_hooks_{next(_MODULE_NUMBERS)}"
    spec = spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert spec and spec.loader
    sys.modules[name] = module = module_from_spec(spec)
    before = np.geterr()
    spec.loader.exec_module(module)
    return module, dict(np.geterr().items() - before.items())


def _guarded(hook: Hook, action: Callable[[], Any]) -> Any:
    try:
        # A hook's `np.seterr` ends with the call.
        with _imports_of(hook.path.parent.resolve()).active(), np.errstate():
            return action()
    except (Exception, SystemExit) as error:
        report = traceback.TracebackException.from_exception(error)
        own = [frame for frame in report.stack if frame.filename != __file__ and "<frozen" not in frame.filename]
        report.stack = traceback.StackSummary.from_list(own)
        lines = [frame.lineno for frame in own if frame.filename == str(hook.path)] or [getattr(error, "lineno", None)]
        where = Place(display_path(hook.path), lines[-1]) if lines[-1] else hook.location
        said = " ".join(str(error).split())[:300]
        cause = f"{hook.function} raised {type(error).__name__}: {said}".rstrip(": ")
        failure = HookError(cause, where, "".join(report.format()))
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
    given = {name: value for name, value in (on_request or {}).items() if name in parameters}
    given |= {name: value for name, value in arguments.items() if accepts(hook, name)}
    return _guarded(hook, lambda: function(**given))
