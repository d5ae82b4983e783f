"""A case's passes, once any hooks that supply them or their shaders have been called."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpureport.case.hooks import accepts, call_hook
from gpureport.case.trial.inputs import InputMaker, for_hook
from gpureport.config.checks import read_passes
from gpureport.config.model import GeneratedShader, Hook, Pass, Step, buffer_of, kernel_passes
from gpureport.config.nodes import from_python
from gpureport.errors import ConfigError, display_path
from gpureport.numerics.values import UNIFORM
from gpureport.plan.files import input_tensors
from gpureport.plan.kernels import load_module, program_of
from gpureport.plan.placement import UNDECLARED
from gpureport.plan.scope import Scope
from gpureport.plan.textures import Use, declare
from gpureport.records import replace
from gpureport.wgsl.semantics.tree import Handle, Variable
from gpureport.wgsl.types import DataType


def resolve_passes(scope: Scope, seed: int) -> tuple[Step, ...]:
    steps = _listed_passes(scope, seed)
    shaders = {wgsl: _resolved_shader(scope, wgsl) for wgsl in dict.fromkeys(s.wgsl for s in kernel_passes(steps))}
    return tuple(replace(each, wgsl=shaders[each.wgsl]) if isinstance(each, Pass) else each for each in steps)


def _resolved_shader(scope: Scope, wgsl: Path | Hook | GeneratedShader) -> Path | GeneratedShader:
    if not isinstance(wgsl, Hook):
        return wgsl
    result = call_hook(wgsl, scope.variables)
    if isinstance(result, Path):
        return wgsl.path.parent / result
    if not isinstance(result, str):
        raise ConfigError(f"{wgsl.function} must return the shader's text, not {type(result).__name__}", wgsl.location)
    return GeneratedShader(result, f"{display_path(wgsl.path)}:{wgsl.function}")


def _listed_passes(scope: Scope, seed: int) -> tuple[Step, ...]:
    check = scope.check
    if not isinstance(hook := check.passes, Hook):
        return hook
    arguments: dict[str, Any] = dict(scope.variables)
    if any(accepts(hook, buffer_of(name)) for name in check.inputs):
        variables: dict[str, Variable] = {}
        if check.wgsl:
            program = program_of(load_module(scope, _resolved_shader(scope, check.wgsl)))
            declared = map(program.meaning, program.module.declarations.keys() & map(buffer_of, check.inputs))
            variables = {each.name: each for each in declared if isinstance(each, Variable)}
        types = {name: each.type for name, each in variables.items()} | _texture_types(scope, variables)

        def type_of(name: str) -> DataType:
            return types.get(buffer_of(name), UNDECLARED)

        maker = InputMaker(scope, input_tensors(scope, type_of), type_of, seed)
        arguments |= for_hook({name: each.seen for name, each in maker.make(UNIFORM, maker.generator(0)).items()})
    return read_passes(from_python(call_hook(hook, arguments), hook.location), check.folder, check.wgsl, check.entry)


def _texture_types(scope: Scope, variables: Mapping[str, Variable]) -> dict[str, DataType]:
    """Of the inputs, before any pass is known."""
    types, tables = {}, (scope.check.inputs, scope.check.outputs, scope.check.scratch)
    for name in set(map(buffer_of, scope.check.inputs)):
        specs = [spec for table in tables for spec in table.values() if buffer_of(spec.name) == name]
        handle = variables.get(name)
        uses = [Use(handle, None, specs[0].location)] if isinstance(handle, Handle) else []
        if (has_format := any(spec.format for spec in specs)) or uses:
            types[name] = declare(scope, name, specs, () if has_format else uses).type
    return types
