"""A check at one shape: its kernels, which buffer each of their variables gets, and how they are dispatched."""

from collections.abc import Callable, Collection, Hashable, Sequence
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Any, TypeVar, cast

from gpureport.config.model import Check, DataFile, Hook, Pass, Step, TensorSpec, Transfer, WindowSpec, kernel_passes
from gpureport.config.names import buffer_of
from gpureport.errors import ConfigError, ShaderError, did_you_mean
from gpureport.numerics.dtypes import DType
from gpureport.places import Place
from gpureport.plan.buffer_types import BufferTypes
from gpureport.plan.buffers.regions import data_regions, regions_of
from gpureport.plan.files import input_tensors, is_raw
from gpureport.plan.kernels import LoadedPass, load_kernel, override_names
from gpureport.plan.placement import UNDECLARED, split_into_fields
from gpureport.plan.scope import Scope
from gpureport.plan.textures.binding import Textures
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.types import DataType

T = TypeVar("T")


class Blueprint:
    def __init__(self, scope: Scope, steps: Sequence[LoadedPass | Transfer]) -> None:
        self.scope = scope
        self.check = scope.check
        self.steps = steps
        self.passes = [step for step in self.steps if isinstance(step, LoadedPass)]
        self.transfers = [step for step in steps if isinstance(step, Transfer)]
        specs = (step.spec if isinstance(step, LoadedPass) else step for step in steps)
        self._pass_scratch = {name: spec for step in specs for name, spec in step.scratch.items()}
        self.textures = Textures(scope, self.steps, self._pass_scratch.values())
        texture_types = {name: each.type for name, each in self.textures.declared.items()}
        self.buffer_types = BufferTypes(scope, self.passes, self.transfers, texture_types)
        self.types, self.written_types = self.buffer_types.first, self.buffer_types.written
        self._check_overrides_and_binds()
        self._remembered: dict[Hashable, Any] = {}

    @property
    def is_alike_at_every_size(self) -> bool:
        """Sizes reach a blueprint only through textures, windows, files and fields."""
        check, tensors = self.check, (*self.check.inputs, *self.check.scratch, *self._pass_scratch)
        return not (
            self.textures.declared
            or any(pass_.kernel.handles for pass_ in self.passes)
            or any(not window.is_whole for pass_ in self.passes for window in pass_.spec.bind.values())
            or any(isinstance(spec.value, DataFile) for spec in check.inputs.values())
            or any("." in name or len(data_regions(self.type_of(name))) > 1 for name in tensors)
        )

    def at(self, scope: Scope) -> "Blueprint":
        """For other sizes, where it is alike at every size. The copy has what this one has worked out so far.

        Its `textures` and `buffer_types` keep the first scope, in which they read no size.
        """
        other = object.__new__(Blueprint)
        vars(other).update(vars(self), scope=scope)
        return other

    def remembered(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(self, *arguments)`, which must not depend on any size."""
        if (key := (function, arguments)) not in self._remembered:
            self._remembered[key] = function(self, *arguments)
        return cast(T, self._remembered[key])

    @cached_property
    def features(self) -> frozenset[str]:
        return self.check.requires.union(*(pass_.kernel.features for pass_ in self.passes))

    @cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        return input_tensors(self.scope, self._types_of(self.check.inputs))

    @cached_property
    def scratch(self) -> dict[str, TensorSpec]:
        """Those that are not inputs too."""
        specs = self.check.scratch | self._pass_scratch
        own = {name: spec for name, spec in specs.items() if name not in self.check.inputs and name not in self.inputs}
        return split_into_fields(self.scope, own, self._types_of(own))

    @cached_property
    def element_types(self) -> list[DType]:
        """Of the data that goes in or comes out."""
        return self._element_types(self.types, self.check.inputs | self.check.outputs)

    @cached_property
    def written_element_types(self) -> list[DType]:
        judged = {name: type_ for name, type_ in self.written_types.items() if name not in self.check.scratch}
        return self._element_types(judged, self.check.outputs)

    def _element_types(self, types: dict[str, DataType], specs: dict[str, TensorSpec]) -> list[DType]:
        params = {name for pass_ in self.passes for name in (*self.check.params, *pass_.spec.params)} - specs.keys()
        packed = {name: self.scope.dtype(spec.dtype) for name, spec in specs.items() if spec.dtype}
        declared = (type_ for name, type_ in types.items() if name not in params and name not in packed)
        return [*packed.values(), *(region.dtype for type_ in declared for region in regions_of(type_))]

    def _types_of(self, names: Collection[str]) -> dict[str, DataType]:
        return {buffer_of(name): self.type_of(name) for name in names}

    def type_of(self, name: str, written: bool = False) -> DataType:
        buffer = buffer_of(name)
        if found := (written and self.written_types.get(buffer)) or self.types.get(buffer):
            return found
        return self.buffer_types.declared(buffer) or UNDECLARED

    def require_output(self, name: str, location: Place) -> None:
        buffer, modules = buffer_of(name), [pass_.kernel.module for pass_ in self.passes]
        if buffer not in self.types and not any(buffer in module.declared("var") for module in modules):
            if any(getattr(error, "name", "") == buffer for pass_ in self.passes for error in pass_.kernel.errors):
                raise ShaderError(f"the shader uses '{buffer}' and does not declare it", location)
            raise ConfigError(
                f"the shader has no buffer '{buffer}'{did_you_mean(buffer, self.written_types)}", location
            )

    def require_bound(self, tensors: Collection[str]) -> None:
        """Every buffer that a pass uses must be one of the tensors, or a variable's param."""
        self.remembered(Blueprint._require_bound, tuple(tensors))

    def _require_bound(self, tensors: Collection[str]) -> None:
        check, buffers = self.check, {buffer_of(name) for name in tensors}
        for pass_ in self.passes:
            params = check.params | pass_.spec.params
            for variable in pass_.kernel.resources:
                is_texture = variable.space == "handle"
                if (buffer := pass_.buffer(variable)) in buffers or (buffer in params and not is_texture):
                    continue
                named: dict[str, Any] = {**check.scratch, **check.inputs, **params}
                spare = {name: entry.location for name, entry in named.items() if buffer_of(name) not in self.types}
                place = pass_.kernel.module.source.place(variable.start)
                for name, location in spare.items():
                    if did_you_mean(name, [buffer]).endswith("?") or len(spare) == 1:
                        raise ConfigError(f"the kernel uses no '{name}'; did you mean '{buffer}'?", location)
                keys = (
                    "`expect`, `scratch` or `inputs`"
                    if variable.writable
                    else "`inputs`" + " or `params`" * (not is_texture)
                )
                raise ConfigError(
                    f"the kernel uses '{buffer}' ({place.file}:{place.line}); add it to {keys}", check.location
                )
        self._require_named(buffers)
        self._require_windows(tensors)

    def _require_named(self, buffers: Collection[str]) -> None:
        counts = (pass_.spec.dispatch for pass_ in self.passes if isinstance(pass_.spec.dispatch, WindowSpec))
        for word in (window.buffer for window in (*counts, *(end for each in self.transfers for end in each.ends))):
            if word.text not in buffers:
                hint = did_you_mean(word.text, buffers)
                cause = f"there is no buffer '{word.text}' under `inputs`, `scratch`, `expect` or `outputs`"
                raise ConfigError(cause + hint * hint.endswith("?"), word.location)

    def _require_windows(self, tensors: Collection[str]) -> None:
        """Each window has data of its own, or lies over one that has."""
        if not (types := self.buffer_types).windows:
            return
        for one, other in combinations([name for name in self.inputs if types.window_of(name)], 2):
            if types.overlap(one, other) and not (is_raw(self.inputs[one]) or is_raw(self.inputs[other])):
                cause = f"'{one}' and '{other}' share bytes, so only one of them can be an input"
                raise ConfigError(cause, self.inputs[other].location)
        for buffer, members in types.windows.items():
            own = [name for name in tensors if buffer_of(name) == buffer]
            for member in () if buffer in own else members:
                window = f"{buffer}.{member.name}"
                if not any(types.window_of(name) is member or types.overlap(name, window) for name in own):
                    cause = f"the kernel uses '{window}'; add it to `expect`, `scratch` or `inputs`"
                    raise ConfigError(cause, self.check.location)

    def _check_overrides_and_binds(self) -> None:
        for passes, overrides in [(self.passes, self.check.overrides), *(([s], s.spec.overrides) for s in self.passes)]:
            declared = [name for pass_ in passes for name in override_names(pass_.kernel.module)] if overrides else []
            for name, expression in overrides.items():
                # A define may leave an override out of some variants.
                written = (origin.text for pass_ in passes for origin in pass_.kernel.module.source.origins)
                has_defines = self.check.defines or any(pass_.spec.defines for pass_ in passes)
                if name not in declared and not (has_defines and any(name in line for line in written)):
                    raise ConfigError(
                        f"the shader has no override '{name}'{did_you_mean(name, declared)}", expression.location
                    )
        for pass_ in self.passes:
            variables = pass_.kernel.module.declared("var")
            for name, window in pass_.spec.bind.items():
                if name not in variables:
                    raise ConfigError(
                        f"the shader has no variable '{name}'{did_you_mean(name, variables)}", window.buffer.location
                    )


def blueprint_of(scope: Scope, steps: tuple[Step, ...]) -> Blueprint:
    """Most cases of a check differ only in their sizes, and one analysis then serves them all."""
    loaded = [LoadedPass(step, load_kernel(scope, step)) if isinstance(step, Pass) else step for step in steps]
    if steps is not scope.check.passes:
        return Blueprint(scope, loaded)
    kernels = tuple([step.kernel for step in loaded if isinstance(step, LoadedPass)])
    words = tuple([variable for variable in scope.variables.items() if isinstance(variable[1], str)])
    if models := _models(scope.check, kernels, words):
        return models[0].at(scope)
    if (blueprint := Blueprint(scope, loaded)).is_alike_at_every_size:
        models.append(blueprint)
    return blueprint


@lru_cache(64)
def _models(check: Check, kernels: tuple[Kernel, ...], words: tuple[Any, ...]) -> list[Blueprint]:
    """A slot for the blueprint that such cases share. The first of them fills it."""
    return []


def static_passes(scope: Scope) -> tuple[Step, ...] | None:
    """None where the passes or one of their shaders come from a hook."""
    steps = scope.check.passes
    return None if isinstance(steps, Hook) or any(isinstance(s.wgsl, Hook) for s in kernel_passes(steps)) else steps
