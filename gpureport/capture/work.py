"""Matches a recorded dispatch with its shader: which bytes each variable had, or why it cannot be replayed."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import NamedTuple

from gpureport.capture.limits import Limits
from gpureport.capture.recording import Binding, Dispatch, Recorded, Snapshot
from gpureport.capture.textures import format_for, overlap
from gpureport.config.model import Level
from gpureport.errors import ShaderError, UserError
from gpureport.init.roles import Role, roles_of
from gpureport.plan.kernels import override_names, program_of
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Handle, Variable
from gpureport.wgsl.source import MAX_SHADER_BYTES, Source
from gpureport.wgsl.syntax.nodes import Module
from gpureport.wgsl.syntax.parser import parse_module
from gpureport.wgsl.types import BOOL, I32, U32

_RECORDERS_LIMITS = {"sizes": "sizes", "total": "total_mib"}
_RECORDERS_REASONS = {
    "statistics": "it is inside a pipeline statistics query, where its pass cannot be split",
    "offsets": "the recorder could not tell which of its bindings the dynamic offsets are for",
}


class Gap(NamedTuple):
    """Why a dispatch gets no check, and how reports show that."""

    reason: str
    alone: Level = "error"  # where its kernel has no check at all
    beside_checks: Level = "note"

    @property
    def is_routine(self) -> bool:
        """Not worth a word if a repeat of the dispatch is checked."""
        return self.beside_checks == "note" and self != _CAUGHT


_REFUSED = Gap("the device refused the program's commands, so it never ran", beside_checks="error")
_CAUGHT = Gap("the device refused the program's commands, and the program caught the error", alone="note")
_UNFINISHED = Gap(
    "the program ended, hung or lost its device, or the recording stopped, before its buffers were read",
    beside_checks="warning",
)
_IDLE = Gap("its indirect counts asked for no workgroups, so it did not run", alone="note")
_MAYBE_IDLE = Gap("its indirect counts asked for no workgroups, and later ones were not recorded", alone="warning")


class LeftOutError(Exception):
    def __init__(self, gap: Gap | str) -> None:
        self.gap = Gap(gap) if isinstance(gap, str) else gap


@dataclass(frozen=True, eq=False)
class Work:
    dispatch: Dispatch
    kernel: Kernel
    snapshot: Snapshot
    groups: tuple[int, ...]
    bindings: dict[str, Binding]  # by variable; an immediate one has none

    @property
    def roles(self) -> list[Role]:
        return _roles(self.kernel)

    def bytes_of(self, variable: Variable) -> bytes:
        if variable.space == "immediate":
            return bytes(self.dispatch.immediates).ljust(variable.type.size, b"\0")[: variable.type.size]
        return self.snapshot.read(self.bindings[variable.name].at or 0, self.bindings[variable.name].size)

    @cached_property
    def aliases(self) -> list[list[Variable]]:
        """Its buffers, in sets whose bindings overlap, each with its largest first."""
        sets = [[variable] for variable in self.kernel.buffers if variable.name not in self.bindings]
        bound = [(self.bindings[each.name], each) for each in self.kernel.buffers if each.name in self.bindings]
        reach = (-1, 0)
        for binding, variable in sorted(bound, key=lambda pair: (pair[0].buffer, pair[0].offset)):
            if (binding.buffer, binding.offset) >= reach:
                sets.append([])
            sets[-1].append(variable)
            reach = max(reach, (binding.buffer, binding.offset + binding.size))
        for variables in (variables for variables in sets if len(variables) > 1):
            variables.sort(key=lambda variable: -self.bindings[variable.name].size)
        return sorted(sets, key=lambda variables: min(variable.start for variable in variables))

    @property
    def size(self) -> tuple[object, ...]:
        """What repeats of a dispatch have in common."""
        aliases = (tuple(variable.name for variable in variables) for variables in self.aliases)
        return self.groups, *(binding.shape for binding in self.bindings.values()), *aliases

    @property
    def size_bytes(self) -> int:
        return sum(binding.size for binding in self.bindings.values())

    @property
    def weight(self) -> tuple[int, int]:
        return math.prod(self.groups), self.size_bytes


@lru_cache(1024)
def _module(code: str) -> Module:
    return parse_module(Source.of(code, "the shader"))


@lru_cache(1024)
def _kernel(code: str, entry: str, constants: tuple[tuple[str, float], ...]) -> Kernel:
    module, overrides = _module(code), {}
    for key, value in constants:
        if name := override_names(module).get(key):
            type_: object = getattr(program_of(module).meaning(name), "type", None)
            overrides[name] = int(value != 0) if type_ == BOOL else int(value) if type_ in (I32, U32) else value
    return Kernel(module, entry, overrides)


_roles = lru_cache(1024)(roles_of)


def entry_of(recorded: Recorded) -> str:
    """Empty if there is no telling."""
    try:
        return recorded.dispatch.entry or next(iter(_module(recorded.code or "").entry_points), "")
    except ShaderError:
        return ""


def work_of(recorded: Recorded, limits: Limits) -> Work:
    """Raises LeftOutError."""
    dispatch, snapshot = recorded.dispatch, recorded.snapshot
    if recorded.is_refused:
        raise LeftOutError(_CAUGHT if recorded.is_caught else _REFUSED)
    groups = dispatch.groups or (struct.unpack("<3I", snapshot.read(4, 12)) if snapshot else ())
    if 0 in groups:
        raise LeftOutError(_IDLE if dispatch.is_watched else _MAYBE_IDLE)
    if not (snapshot or dispatch.left_out or recorded.code is None):
        raise LeftOutError(_UNFINISHED)
    kernel = _kernel_of(recorded)
    if not any(role.is_written for role in _roles(kernel)):
        raise LeftOutError(Gap("it writes to no buffer or texture, so it has no result to check", alone="note"))
    if dispatch.left_out or not snapshot:
        raise LeftOutError(_why_no_snapshot(dispatch.left_out, limits))
    offered = {(binding.group, binding.binding): binding for binding in dispatch.bindings}
    bindings = {}
    for variable in (each for each in kernel.buffers if each.space != "immediate"):
        binding = offered.get((variable.group, variable.binding))
        if not binding or binding.kind != "buffer":
            raise LeftOutError(_too_old(variable.name))
        if binding.at is None:
            raise LeftOutError(f"its buffers are {limits.explained('dispatch_mib')}")
        bindings[variable.name] = binding
    for handle in kernel.handles:
        bindings[handle.name] = _bound_to(handle, offered.get((handle.group, handle.binding)), limits)
    for one, other in combinations(kernel.textures, 2):
        if (one.writable or other.writable) and overlap(bindings[one.name], bindings[other.name]):
            cause = f"'{one.name}' and '{other.name}' get the same texels and one can write them"
            raise LeftOutError(f"{cause}, which WebGPU forbids")
    return Work(dispatch, kernel, snapshot, groups, bindings)


def _bound_to(handle: Handle, binding: Binding | None, limits: Limits) -> Binding:
    name, kind = handle.name, handle.kind
    if not (kind.is_texture or kind.is_sampler):
        raise LeftOutError(f"'{name}' is a {kind}, which a config cannot bind")
    if binding and binding.kind == "sampler":
        return binding
    if binding and binding.kind == "swizzled":
        raise LeftOutError(f"'{name}' is a view with a swizzle, which a config cannot describe")
    if not (binding and binding.view):
        is_video = kind.name == "texture_external"
        raise LeftOutError(f"'{name}' is an external texture, which is not recorded" if is_video else _too_old(name))
    if not format_for(binding.view):
        raise LeftOutError(f"'{name}' has the format {binding.view.format}, which a config cannot name")
    if binding.is_unreadable and kind.access != "write":
        raise LeftOutError(f"the program's device gave the recorder no way to read '{name}'")
    if binding.at is None and not binding.is_unreadable:
        raise LeftOutError(f"its textures and buffers are {limits.explained('dispatch_mib')}")
    return binding


def _too_old(name: str) -> str:
    return f"what it binds to '{name}' was made before the recorder was loaded"


def _kernel_of(recorded: Recorded) -> Kernel:
    if recorded.code is None:
        raise LeftOutError(Gap("its shader is not WGSL", alone="warning"))
    if len(recorded.code.encode()) > MAX_SHADER_BYTES:
        raise LeftOutError(f"its shader is over {MAX_SHADER_BYTES >> 20} MiB")
    try:
        if (entry := entry_of(recorded)) not in _module(recorded.code).entry_points:
            raise LeftOutError("its shader has no such entry point")
        return _kernel(recorded.code, entry, tuple(sorted(recorded.dispatch.constants.items())))
    except UserError as error:
        raise LeftOutError(f"gpureport cannot read its shader ({error})") from None


def _why_no_snapshot(reason: str, limits: Limits) -> str:
    if reason in _RECORDERS_LIMITS:
        return limits.explained(_RECORDERS_LIMITS[reason])
    return _RECORDERS_REASONS.get(reason, f"the recorder took no snapshot of it ({reason})")
