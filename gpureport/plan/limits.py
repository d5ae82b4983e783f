"""Holds a case to WebGPU's default limits, WGSL's and the adapter's, before wgpu can miss or trip over them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Literal

from msgspec import Struct

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import buffer_of
from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS, Dispatch, Texture, Window
from gpureport.places import Place
from gpureport.plan.blueprint import Blueprint
from gpureport.records import replace
from gpureport.wgsl.analysis.complexity import Measure, kernel_excesses, module_excesses
from gpureport.wgsl.kernel import Kernel, places_of
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.source import Source
from gpureport.wgsl.types import round_up

# The WebGPU spec's "Limits" table.
WEBGPU_OFFSET_ALIGNMENT = 256
WEBGPU_LIMITS = {
    "max_bind_groups": 4,
    "max_bindings_per_bind_group": 1000,
    "max_buffer_size": 256 << 20,
    "max_compute_invocations_per_workgroup": 256,
    "max_compute_workgroup_size_x": 256,
    "max_compute_workgroup_size_y": 256,
    "max_compute_workgroup_size_z": 64,
    "max_compute_workgroup_storage_size": 16384,
    "max_compute_workgroups_per_dimension": MAX_GROUPS_ON_AN_AXIS,
    "max_immediate_size": 64,
    "max_sampled_textures_per_shader_stage": 16,
    "max_samplers_per_shader_stage": 16,
    "max_storage_buffer_binding_size": 128 << 20,
    "max_storage_buffers_per_shader_stage": 8,
    "max_storage_textures_per_shader_stage": 4,
    "max_texture_array_layers": 256,
    "max_texture_dimension_1d": 8192,
    "max_texture_dimension_2d": 8192,
    "max_texture_dimension_3d": 2048,
    "max_uniform_buffer_binding_size": 65536,
    "max_uniform_buffers_per_shader_stage": 12,
}


class Need(Struct, frozen=True):
    limit: str  # empty for one of WGSL's own
    amount: int
    what: str
    places: tuple[Place, ...] = ()
    is_of_data: bool = False  # the case is large, which is no fault of the kernel
    is_of_program: bool = True  # else only gpureport needs it, and no browser would
    wgsl_limit: int | None = None


class Excess(Struct, frozen=True):
    need: Need
    most: int
    whose: Literal["WGSL", "WebGPU", "adapter"]

    @property
    def is_fault(self) -> bool:
        return self.whose != "adapter"


class BadBinding(Struct, frozen=True):
    """A window that starts at the wrong offset, or that shares bytes with another. Native wgpu relaxes both rules."""

    variable: str
    window: Window
    place: Place
    limit: str
    alignment: int = 0
    alias: str = ""
    is_fault: bool = True  # else only this adapter cannot bind it


@lru_cache(256)
def kernel_needs(kernel: Kernel) -> tuple[Need, ...]:
    beyond_wgsl = _wgsl_needs(kernel_excesses(kernel), kernel.module.source)
    return *_kernel_needs(kernel), *beyond_wgsl, *module_needs(kernel.program)


def module_needs(program: Program) -> Iterator[Need]:
    return _wgsl_needs(module_excesses(program), program.module.source)


def _wgsl_needs(measures: Iterable[Measure], source: Source) -> Iterator[Need]:
    for each in measures:
        yield Need("", each.amount, each.what, places_of(each.spans, source), wgsl_limit=each.limit)


def _kernel_needs(kernel: Kernel) -> Iterator[Need]:
    size = kernel.places([kernel.entry.syntax.attributes["workgroup_size"]])
    yield Need("max_compute_invocations_per_workgroup", kernel.invocations, "invocations in a workgroup", size)
    for axis, count in zip("xyz", kernel.workgroup_size, strict=True):
        yield Need(f"max_compute_workgroup_size_{axis}", count, f"invocations along {axis}", size)
    shared = sorted(kernel.workgroup_variables, key=lambda variable: -variable.type.size)
    memory = sum(round_up(variable.type.size, 16) for variable in shared)
    yield Need("max_compute_workgroup_storage_size", memory, "bytes of workgroup memory", kernel.places(shared))
    for space in ("storage", "uniform"):
        bound = [variable for variable in kernel.buffers if variable.space == space]
        yield Need(f"max_{space}_buffers_per_shader_stage", len(bound), f"{space} buffers", kernel.places(bound[-1:]))
    others = [each for each in kernel.handles if not each.kind.is_sampler]
    sorts = {
        "samplers": [each for each in kernel.handles if each.kind.is_sampler],
        "storage_textures": [each for each in others if "storage" in each.kind.name],
        "sampled_textures": [each for each in others if "storage" not in each.kind.name],
    }
    for sort, handles in sorts.items():
        yield Need(f"max_{sort}_per_shader_stage", len(handles), sort.replace("_", " "), kernel.places(handles[-1:]))
    for variable in (*kernel.buffers, *kernel.handles):
        where = kernel.places([variable])
        if variable.space == "immediate":
            yield Need("max_immediate_size", variable.type.size, "bytes of immediates", where)
        yield Need("max_bind_groups", variable.group + 1, "bind groups", where)
        yield Need("max_bindings_per_bind_group", variable.binding + 1, "binding numbers", where)


def declared_size_needs(kernel: Kernel) -> Iterator[Need]:
    """What the types alone ask for, with no data."""
    for variable in kernel.buffers:
        if variable.space != "immediate":
            where, limit = kernel.places([variable]), f"max_{variable.space}_buffer_binding_size"
            yield Need(limit, variable.type.size, f"bytes in '{variable.name}'", where)


def buffer_needs(blueprint: Blueprint, sizes: Mapping[str, int]) -> Iterator[Need]:
    bound_whole = set()  # a binding's limit is the tighter one
    for pass_ in blueprint.passes:
        for variable, buffer, is_whole in pass_.bindings:
            if variable.space != "immediate" and is_whole:
                bound_whole.add(buffer)
                yield _binding_need(variable, buffer, sizes.get(buffer, variable.type.size))
    for buffer, size in sizes.items():
        if buffer in blueprint.textures.declared:  # only the copy that fills it is a buffer
            yield Need("max_buffer_size", size, f"bytes in '{buffer}'", is_of_data=True, is_of_program=False)
        elif buffer not in bound_whole:
            specs = (*blueprint.inputs.values(), *blueprint.scratch.values(), *blueprint.check.outputs.values())
            place = next((spec.location for spec in specs if buffer_of(spec.name) == buffer), blueprint.check.location)
            yield Need("max_buffer_size", size, f"bytes in '{buffer}'", (place,), is_of_data=True)


def texture_needs(textures: Mapping[str, Texture]) -> Iterator[Need]:
    for name, texture in textures.items():
        limit, side = f"max_texture_dimension_{texture.dimensions}d", max(texture.size[: texture.dimensions])
        yield Need(limit, side, f"texels along one side of '{name}'", is_of_data=True)
        if texture.dimensions == 2:
            yield Need("max_texture_array_layers", texture.size[2], f"layers in '{name}'", is_of_data=True)


def _binding_need(variable: Variable, name: str, size: int) -> Need:
    limit = f"max_{variable.space}_buffer_binding_size"
    return Need(limit, size, f"bytes in '{name}'", is_of_data=variable.space == "storage")


def dispatch_needs(blueprint: Blueprint, dispatches: Sequence[Dispatch], sizes: Mapping[str, int]) -> Iterator[Need]:
    for pass_, dispatch in zip(blueprint.passes, dispatches, strict=True):
        if isinstance(counts := pass_.spec.dispatch, Expression) and isinstance(dispatch.groups, tuple):
            places = (
                counts.location if counts.location.line else replace(counts.location, text=f"dispatch: {counts.text}"),
            )
            yield Need("max_compute_workgroups_per_dimension", max(dispatch.groups), "workgroups on one axis", places)
        for variable in dispatch.kernel.buffers:
            if window := dispatch.windows.get(variable.name):
                yield _binding_need(variable, variable.name, window.size_in(sizes[window.buffer]))


def over_browsers(needs: Iterable[Need], adapter_limits: Mapping[str, int]) -> Excess | None:
    """Data that is too much for the adapter as well is no fault of the kernel."""
    for need in needs:
        if need.wgsl_limit and need.amount > need.wgsl_limit:
            return Excess(need, need.wgsl_limit, "WGSL")
        default = WEBGPU_LIMITS.get(need.limit) if need.is_of_program else None
        if default and need.amount > default and not (need.is_of_data and over_adapter([need], adapter_limits)):
            return Excess(need, default, "WebGPU")
    return None


def over_adapter(needs: Iterable[Need], adapter_limits: Mapping[str, int]) -> Excess | None:
    for need in needs:
        if (own := adapter_limits.get(need.limit)) is not None and need.amount > own:
            return Excess(need, own, "adapter")
    return None


def bad_bindings(
    blueprint: Blueprint, dispatches: Sequence[Dispatch], adapter_limits: Mapping[str, int]
) -> Iterator[BadBinding]:
    for pass_, dispatch in zip(blueprint.passes, dispatches, strict=True):
        for variable in (each for each in dispatch.kernel.buffers if each.name in pass_.spec.bind):
            window, limit = dispatch.window(variable), f"min_{variable.space}_buffer_offset_alignment"
            bad = partial(BadBinding, variable.name, window, pass_.window(variable).buffer.location, limit)
            if window.offset % WEBGPU_OFFSET_ALIGNMENT:
                yield bad(WEBGPU_OFFSET_ALIGNMENT)
            if variable.writable and (aliases := dispatch.aliases_of(variable)):
                yield bad(alias=aliases[0].name)
            if window.offset % (own := adapter_limits.get(limit) or 1):
                yield bad(own, is_fault=False)
