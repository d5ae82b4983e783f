"""Tells the parent which kernel is being compiled, and keeps from the compiler one that ended an earlier worker."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from contextvars import ContextVar

from msgspec import Struct

from gpureport.engines.interface import CompilerCrashError, Engine
from gpureport.runner.messages import Lost
from gpureport.wgsl.kernel import Kernel


class CompilerWatch(Struct, frozen=True):
    crashes: Mapping[str, Lost]  # by the key of the kernel
    compiling: Callable[[str], AbstractContextManager[None]]  # takes that key


WATCH: ContextVar[CompilerWatch | None] = ContextVar("watch", default=None)  # a worker sets it for each task


def prepare(engine: Engine, kernel: Kernel) -> None:
    """As `Engine.prepare`."""
    if not (watch := WATCH.get()):
        return engine.prepare(kernel)
    identity = engine.adapter.label, kernel.module.source.text, kernel.entry.name, kernel.overrides
    key = hashlib.sha256(ascii(identity).encode()).hexdigest()
    if lost := watch.crashes.get(key):
        place = kernel.module.source.place(kernel.entry.syntax.name.start).location
        raise CompilerCrashError(f"the compiler crashed, and {lost.message}", place, lost.detail)
    with watch.compiling(key):
        return engine.prepare(kernel)
