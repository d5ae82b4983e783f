"""Matches a recorded dispatch with its kernel, as the engines take it, and finds whether the adapter can run that."""

from collections.abc import Mapping
from itertools import combinations

from msgspec import Struct

from gpureport.engines.interface import Dispatch, Engine, Window
from gpureport.errors import UserError
from gpureport.numerics.textures.sampling import Sampler
from gpureport.plan.limits import kernel_needs, over_adapter, texture_needs
from gpureport.recording import dispatches
from gpureport.recording.kernels import UNSAVED, entry_of, kernel_of, module_of
from gpureport.recording.requests import Why
from gpureport.recording.steps import Setup
from gpureport.replay.memory import Memory
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.source import MAX_SHADER_BYTES

IMMEDIATES = "gpureport_immediates"


class Bound(Struct, frozen=True, eq=False):
    dispatch: Dispatch  # on the memory's names, and with no workgroups yet
    reads: frozenset[str]
    writes: frozenset[str]
    fits_adapter: bool

    @property
    def kernel(self) -> Kernel:
        return self.dispatch.kernel


class Unbound(Struct, frozen=True, eq=False):
    why: Why
    writes: frozenset[str]  # for all that can be told


def bind(setup: Setup, memory: Memory, engine: Engine, files: Mapping[str, str]) -> Bound | Unbound:
    """`files` has the saved shaders' names, by their text."""
    offered = {(each.group, each.binding): each for each in setup.bindings}
    windows = {key: memory.window(b.buffer, b.offset, b.size) for key, b in offered.items() if b.kind == "buffer"}
    views = {key: view for key, each in offered.items() if each.view and (view := memory.view(each.buffer, each.view))}
    names = {key: window.buffer for key, window in windows.items()} | {key: view[0] for key, view in views.items()}
    if not (kernel := _kernel(setup, files)):
        return Unbound("unreadable", frozenset(names.values()))
    keys = {each.name: (each.group, each.binding) for each in (*kernel.buffers, *kernel.handles)}
    buffers = [each for each in kernel.buffers if each.space != "immediate"]
    samplers = {each.name: offered.get(keys[each.name]) for each in kernel.handles if not each.kind.is_texture}
    used = {each: names[keys[each.name]] for each in (*buffers, *kernel.textures) if keys[each.name] in names}
    writes = frozenset(name for each, name in used.items() if any(use.writes for use in kernel.accesses(each)))
    if not (
        setup.are_offsets_known
        and all(keys[each.name] in windows and offered[keys[each.name]].size >= 1 for each in buffers)
        and all(keys[each.name] in views for each in kernel.textures)
        and all(each and each.kind == "sampler" for each in samplers.values())
    ):
        return Unbound("unbindable", writes)
    reads = (name for each, name in used.items() if not each.writable or any(a.reads for a in kernel.accesses(each)))
    dispatch = Dispatch(
        kernel,
        (0, 0, 0),
        {each.name: used.get(each, IMMEDIATES) for each in kernel.resources},
        {each.name: windows[keys[each.name]] for each in buffers},
        {each.name: views[keys[each.name]][1] for each in kernel.textures},
        {name: _sampler(each.sampler) for name, each in samplers.items() if each},
    )
    return Bound(dispatch, frozenset(reads), writes, bool(memory.resident) and _fits(dispatch, memory, engine))


def _kernel(setup: Setup, files: Mapping[str, str]) -> Kernel | None:
    if not setup.code or len(setup.code) > MAX_SHADER_BYTES:
        return None
    try:
        module, entry = module_of(setup.code, files.get(setup.code, UNSAVED)), entry_of(setup.code, setup.entry)
        return kernel_of(module, entry, setup.constants) if entry in module.entry_points else None
    except UserError:
        return None


def _sampler(given: dispatches.Sampler) -> Sampler:
    address = given.address_mode_u, given.address_mode_v, given.address_mode_w
    lod = given.lod_min_clamp, given.lod_max_clamp
    return Sampler(given.mag_filter, given.min_filter, given.mipmap_filter, address, given.compare, lod)


def _fits(dispatch: Dispatch, memory: Memory, engine: Engine) -> bool:
    """wgpu ends the process over some of what it refuses, so that is looked for first."""
    kernel, limits = dispatch.kernel, engine.adapter.limits
    textures = {name: view.texture for name, view in dispatch.textures.items()}
    if kernel.features - engine.features or over_adapter([*kernel_needs(kernel), *texture_needs(textures)], limits):
        return False
    if any(engine.lacking(textures[each.name], each.kind, each.name in dispatch.filtering) for each in kernel.textures):
        return False
    buffers = [(each, dispatch.windows[each.name]) for each in kernel.buffers if each.name in dispatch.windows]
    for each, window in buffers:
        is_aligned = not window.offset % limits[f"min_{each.space}_buffer_offset_alignment"]
        is_small = (window.size or 0) <= limits[f"max_{each.space}_buffer_binding_size"]
        if not (is_aligned and is_small and memory.bring(window.buffer)):
            return False
    return not any(_clash(a.writable, one, b.writable, other) for (a, one), (b, other) in combinations(buffers, 2))


def _clash(is_writable: bool, window: Window, is_other_writable: bool, other: Window) -> bool:
    return window.buffer == other.buffer and is_writable != is_other_writable
