"""A case's passes as an engine's commands, with their params packed, held to WebGPU's rules for buffers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Check, LocatedParam, Transfer, WindowSpec, buffer_of, found_in
from gpureport.engines.interface import COUNTS_BYTES, Clear, Command, Copy, Dispatch, Groups, Texture, Window
from gpureport.errors import ConfigError
from gpureport.numerics.dtypes import Array
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import ParamError, pack
from gpureport.plan.kernels import LoadedPass
from gpureport.plan.scope import Scope
from gpureport.plan.textures import texture_transfers
from gpureport.records import replace
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.types import DataType


def commands_of(
    blueprint: Blueprint, tensors: Collection[str], textures: Mapping[str, Texture]
) -> tuple[list[Command], dict[str, Array]]:
    """With the packed params, by buffer. Each pass has a buffer of its own for a read-only param.

    What needs a texture whose size is not given is left out.
    """
    builder = _Builder(blueprint, tensors, textures)
    commands: list[Command] = []
    for index, step in enumerate(blueprint.steps):
        if isinstance(step, Transfer):
            commands += builder.transfers(step)
        else:
            commands.append(builder.dispatch(step, index))
    return commands, builder.params


def fitted_commands(scope: Scope, commands: Sequence[Command], sizes: Mapping[str, int]) -> list[Command]:
    """Every window lies within its buffer, and every copy and clear has its size."""

    def within(window: Window, least: int) -> Window:
        size, total = max(window.size_in(sizes[window.buffer]), least), sizes[window.buffer]
        if window.offset + size > total:
            cause = f"'{window.buffer}' has {total:,} bytes{scope.at()}, and this needs {size:,} from byte"
            raise ConfigError(f"{cause} {window.offset:,} on", window.place)
        return replace(window, size=size)

    def fit(command: Command) -> Command:
        if isinstance(command, Clear):
            return Clear(within(command.target, 4))
        if isinstance(command, Copy) and (command.source.texels or command.target.texels):
            return Copy(within(command.source, 1), within(command.target, 1))
        if isinstance(command, Copy):
            source = within(command.source, 4)
            return Copy(source, within(replace(command.target, size=source.size), 4))
        for variable in command.kernel.buffers:
            if window := command.windows.get(variable.name):
                within(window, variable.type.size)
        if isinstance(command.groups, Window):
            within(command.groups, COUNTS_BYTES)
        return command

    return list(map(fit, commands))


class _Builder:
    def __init__(self, blueprint: Blueprint, tensors: Collection[str], textures: Mapping[str, Texture]) -> None:
        self._blueprint, self._scope, self._textures = blueprint, blueprint.scope, textures
        self._with_tensors = set(map(buffer_of, tensors))
        self.params: dict[str, Array] = {}

    def transfers(self, spec: Transfer) -> list[Command]:
        if names := {end.buffer.text for end in spec.ends} & self._blueprint.textures.declared.keys():
            return texture_transfers(self._scope, spec, self._textures) if names <= self._textures.keys() else []
        windows = [self._window(end, 4, 4) for end in spec.ends]
        if len(windows) == 1:
            return [Clear(*windows)]
        if windows[0].buffer == windows[1].buffer:
            raise ConfigError("WebGPU cannot copy within one buffer; copy through a scratch buffer", spec.location)
        if len(sizes := {window.size for window in windows} - {None}) > 1:
            raise ConfigError("the two ends of this copy differ in `size`; give it once", spec.location)
        return [Copy(*(replace(window, size=next(iter(sizes), None)) for window in windows))]

    def dispatch(self, pass_: LoadedPass, index: int) -> Dispatch:
        buffers, windows, blueprint = {}, {}, self._blueprint
        for variable, buffer, is_whole in pass_.bindings:
            param = param_of(blueprint.check, pass_, buffer)
            spec = pass_.spec.bind.get(variable.name)
            if variable.space == "immediate" and (not is_whole or buffer in blueprint.written_types):
                cause = f"'{variable.name}' is an immediate, which is no part of a buffer that passes share"
                raise ConfigError(cause, pass_.window(variable).buffer.location)
            if spec and (not is_whole or spec.part):
                if param:
                    raise ConfigError(f"'{buffer}' has windows, so it cannot be a param", param.location)
                windows[variable.name] = self._binding(variable, spec)
            elif param:
                is_shared = buffer in self._with_tensors or buffer in blueprint.written_types
                packed = self._pack(buffer, param, variable.type)
                self.params[buffer := buffer if is_shared else f"{buffer}@{index}"] = packed
            buffers[variable.name] = buffer
        buffers |= {handle.name: pass_.buffer(handle) for handle in pass_.kernel.textures}
        views, samplers = blueprint.textures.views(pass_, self._textures), blueprint.textures.samplers(pass_)
        dispatch = Dispatch(pass_.kernel, self._groups(pass_.spec.dispatch), buffers, windows, views, samplers)
        _refuse_mixed_use(pass_, dispatch)
        return dispatch

    def _groups(self, spec: Expression | WindowSpec) -> Groups | Window:
        if isinstance(spec, WindowSpec):
            window = replace(self._window(spec, 4, 4), size=COUNTS_BYTES)
            given = self._blueprint.inputs.get(window.buffer)
            if given and not (given.value or given.range or window.buffer in self._blueprint.written_types):
                cause = f"'{window.buffer}' holds workgroup counts, so it needs a `value` or a `range`"
                raise ConfigError(cause, given.location)
            return window
        if not 1 <= len(counts := self._scope.integers(spec)) <= 3:
            raise spec.error("`dispatch` takes one to three workgroup counts")
        x, y, z, *_ = [*counts, 1, 1]
        return x, y, z

    def _binding(self, variable: Variable, spec: WindowSpec) -> Window:
        window = self._window(spec, max(variable.type.align, 4), 4 if variable.space == "storage" else 1)
        if spec.size and (window.size or 0) < variable.type.size:
            raise spec.size.error(f"'{variable.name}' needs at least {variable.type.size:,} bytes{self._scope.at()}")
        return window

    def _window(self, spec: WindowSpec, offset_unit: int, size_unit: int) -> Window:
        def count(expression: Expression, unit: int, least: int) -> int:
            if (value := self._scope.integer(expression, least)) % unit:
                raise expression.error(f"{value:,} bytes{self._scope.at()} are not a multiple of {unit}")
            return value

        if spec.part:
            cause = f"'{spec.buffer.text}' is a buffer, so it has no mip levels or layers"
            raise ConfigError(cause, spec.part.location)
        offset = count(spec.offset, offset_unit, 0) if spec.offset else 0
        size = count(spec.size, size_unit, 1) if spec.size else None
        return Window(spec.buffer.text, offset, size, spec.buffer.location)

    def _pack(self, name: str, param: LocatedParam, type_: DataType) -> Array:
        try:
            return pack(type_, self._scope.param(param.value), name in self._with_tensors)
        except ParamError as error:
            part: Any = param.value
            for key in error.path:
                keys = part if isinstance(part, dict) else range(len(part)) if isinstance(part, list) else ()
                part = part[key] if key in keys else part
            location = next(found_in(part, Expression), param).location if error.path else param.location
            raise ConfigError(f"'{'.'.join(map(str, (name, *error.path)))}' {error}", location) from None


def param_of(check: Check, pass_: LoadedPass, buffer: str) -> LocatedParam | None:
    shared, own = check.params.get(buffer), pass_.spec.params.get(buffer)
    if shared and own and isinstance(shared.value, dict) and isinstance(own.value, dict):
        return replace(own, value=shared.value | own.value)
    return own or shared


def _refuse_mixed_use(pass_: LoadedPass, dispatch: Dispatch) -> None:
    """WebGPU tracks use by the whole buffer, so it does not help that the windows lie apart."""
    variables = pass_.kernel.buffers
    writers = {dispatch.buffers[each.name]: each for each in variables if each.writable}
    readers = [(dispatch.window(v), f"read-only '{v.name}'", pass_.window(v)) for v in variables if not v.writable]
    if isinstance(dispatch.groups, Window) and isinstance(pass_.spec.dispatch, WindowSpec):
        readers.append((dispatch.groups, "the workgroup counts", pass_.spec.dispatch))
    for window, role, spec in readers:
        if writer := writers.get(window.buffer):
            cause = f"in one dispatch, '{window.buffer}' cannot be both writable '{writer.name}' and {role}"
            raise ConfigError(cause, spec.buffer.location)
