"""Wraps the ways to start a child. Every process loads this, so it imports little until a child starts."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

_recorder = sys.modules[__package__]


def _followed(command: Any, env: Any, program: Any, cwd: Any = None, has_env: bool = True) -> tuple[Any, Any]:
    """What cannot be read is left as it is, for the real function to refuse."""
    from . import children

    try:
        folder, additions = _recorder.folder, _recorder.settings().get("variables")
        if not additions or (os.environ if env is None else env).get("GPUREPORT_CAPTURE", folder) != folder:
            return command, env  # the capture is over, or there is another within it
        wanted = children.environment(env, folder, additions)
        return children.command(command, folder, program, cwd, is_shut_out=wanted is not env and not has_env), wanted
    except (AttributeError, TypeError, ValueError):
        return command, env


def _replace(owner: Any, name: str, call: Callable[..., Any]) -> None:
    if original := getattr(owner, name, None):

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return call(original, *args, **kwargs)

        wrapper.__name__, wrapper.__doc__, vars(wrapper)["__wrapped__"] = name, original.__doc__, original
        setattr(owner, name, wrapper)


def follow_os(module: ModuleType) -> None:
    """All of `os.exec*` and `os.spawn*` end in these."""
    execve = module.execve

    def without_env(original: Any, path: Any, argv: Any) -> Any:
        argv, env = _followed(argv, None, path)
        return original(path, argv) if env is None else execve(path, argv, env)

    def with_env(original: Any, path: Any, argv: Any, env: Any, **options: Any) -> Any:
        return original(path, *_followed(argv, env, path), **options)

    _replace(module, "execv", without_env)
    for name in ("execve", "posix_spawn", "posix_spawnp"):
        _replace(module, name, with_env)
    if execve in module.supports_fd:
        module.supports_fd.add(module.execve)


def follow_subprocess(module: ModuleType) -> None:
    """Below `Popen.__init__`, so that `args` and the messages of errors stay the program's own."""

    def start(original: Any, popen: Any, args: Any, executable: Any, *rest: Any) -> Any:
        cwd, env, is_shell = rest[3], rest[4], rest[7]
        command, env = _followed(None if is_shell else args, env, executable, cwd)
        return original(popen, args if is_shell else command, executable, *rest[:4], env, *rest[5:])

    _replace(module.Popen, "_execute_child", start)


def follow_multiprocessing(module: ModuleType) -> None:
    """Its children get their parent's flags, and its environment as the program has left it."""

    def start(original: Any, path: Any, args: Any, passfds: Any) -> Any:
        return original(path, _followed(args, None, path, has_env=False)[0], passfds)

    _replace(module, "spawnv_passfds", start)
