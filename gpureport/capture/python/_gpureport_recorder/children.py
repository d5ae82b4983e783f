"""Gets the recorders into a child that its environment or its flags would shut them out of."""

from __future__ import annotations

import os
import re
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

_STARTER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "_gpureport_start.py")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?(\.exe)?")
_FLAGS = re.compile(r"-([bBdEiIOPqRsSuv]*)(?:([cmWX])(.*))?", re.DOTALL)


def environment(given: Mapping[Any, Any] | None, folder: str, additions: Mapping[str, Sequence[str]]) -> Any:
    """What is given, if that lacks nothing. None stands for this process's own."""
    source = os.environ if given is None else given
    before = {os.fsdecode(name): os.fsdecode(value) for name, value in source.items()}
    after = {**before, "GPUREPORT_CAPTURE": folder}
    for name, (value, separator) in additions.items():
        held = before.get(name, "")
        if not (held.startswith(value) if name == "PYTHONPATH" else value in held):  # only one `sitecustomize` runs
            after[name] = separator.join(filter(None, (value, held)))
    return given if after == before else after


def command(given: Any, folder: str, program: Any = None, cwd: Any = None, is_shut_out: bool = False) -> Any:
    """A Python that will load no `sitecustomize` of ours runs a script that starts the recorder, and then the rest."""
    if not (isinstance(given, (list, tuple)) and given) or isinstance(program, int):
        return given
    words, program = [os.fsdecode(word) for word in given], os.fsdecode(program or given[0])
    if not (program == sys.executable or _PYTHON.fullmatch(os.path.basename(program))):
        return given
    flags, rest = [], words[1:]
    while rest and (match := _FLAGS.fullmatch(rest[0])) and rest[0] != "-":
        letters, option, value = match.groups()
        is_shut_out = is_shut_out or not set(letters).isdisjoint("EIS")
        flags += [f"-{letters}"] if letters else []
        rest = [*([f"-{option}"] if option else []), *([value] if value else []), *rest[1:]]
        if option in ("c", "m"):
            break
        if option:
            flags, rest = flags + rest[:2], rest[2:]
    return [words[0], *flags, _STARTER, folder, *rest] if is_shut_out and _can_start(rest, cwd) else given


def _can_start(rest: list[str], cwd: Any) -> bool:
    if not rest or rest[0].startswith("-"):
        return len(rest) > 1 and rest[0] in ("-c", "-m")
    is_source = not rest[0].endswith((".pyc", ".pyz", ".zip"))
    return is_source and rest[0] != _STARTER and os.path.isfile(os.path.join(os.fsdecode(cwd or ""), rest[0]))
