"""Finds the kernel that a pass runs at a shape."""

import contextlib
import json
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

from gpureport.config.model import GeneratedShader, Hook, Pass, WindowSpec, Word, buffer_of, kernel_passes
from gpureport.errors import ConfigError, ShaderError, did_you_mean
from gpureport.plan.scope import Scope
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.loading import read_shader
from gpureport.wgsl.preprocess.expand import forget_runaways, preprocess
from gpureport.wgsl.semantics.program import Program
from gpureport.wgsl.semantics.tree import Variable
from gpureport.wgsl.source import COPIES, Source
from gpureport.wgsl.syntax.nodes import Module
from gpureport.wgsl.syntax.parser import parse_module
from gpureport.wgsl.types import I32, U32

_CACHED = 256
_LEAST_INTEGERS: dict[object, int] = {U32: 0, I32: -(2**31)}  # wgpu would silently drop such an override's fraction


class LoadedPass(Struct, frozen=True, dict=True):
    spec: Pass
    kernel: Kernel

    @cached_property
    def bindings(self) -> list[tuple[Variable, str, bool]]:
        """Each buffer variable, its buffer, and whether it gets all of that."""
        return [(variable, self.buffer(variable), self.window(variable).is_whole) for variable in self.kernel.buffers]

    def window(self, variable: Variable) -> WindowSpec:
        return self.spec.bind.get(variable.name) or WindowSpec(Word(variable.name, self.spec.location))

    def buffer(self, variable: Variable) -> str:
        window = self.spec.bind.get(variable.name)
        return window.buffer.text if window else variable.name


def forget_shaders() -> None:
    """Files are read once for each run. A process that starts another calls this first."""
    _preprocessed.cache_clear()
    forget_runaways()


def load_source(scope: Scope, wgsl: Path | Hook | GeneratedShader, spec: Pass | None = None) -> Source:
    assert not isinstance(wgsl, Hook), "only a worker calls hooks"
    check = scope.check
    given = check.defines | (spec.defines if spec else {})
    defines = json.dumps(scope.define(given), default=lambda x: x.tolist()) if given else "{}"
    passes = [spec, *kernel_passes(check.passes)] if spec else kernel_passes(check.passes)
    return _preprocessed(wgsl, defines, check.include, _named(scope, passes), COPIES.get())


def _named(scope: Scope, passes: list[Pass]) -> frozenset[str]:
    """What the config names in its shaders. Those of all passes count, so that they can share a module."""
    check = scope.check
    expected = {} if isinstance(check.expect, Hook) else check.expect
    names = [*check.inputs, *check.outputs, *check.scratch, *expected, *check.params, *check.overrides]
    for each in passes:
        names += [*each.overrides, *each.bind, *([scope.word(each.entry)] if each.entry else [])]
    return frozenset(map(buffer_of, names))


@lru_cache(_CACHED)
def _preprocessed(
    origin: Path | GeneratedShader, defines: str, folders: tuple[Path, ...], named: frozenset[str], copies: object
) -> Source:
    """`copies` only keeps their sources apart in the cache."""
    source = read_shader(origin) if isinstance(origin, Path) else Source.generated(origin.text, origin.name)
    return preprocess(source, json.loads(defines), folders, named)


_parsed = lru_cache(_CACHED)(parse_module)


def load_module(scope: Scope, wgsl: Path | Hook | GeneratedShader) -> Module:
    return _parsed(load_source(scope, wgsl))


def load_kernel(scope: Scope, spec: Pass) -> Kernel:
    module = _parsed(load_source(scope, spec.wgsl, spec))
    names = override_names(module)
    overrides = {}
    for key, expression in (scope.check.overrides | spec.overrides).items():
        if key in names:
            least = _LEAST_INTEGERS.get(override_type(module, names[key]))
            overrides[names[key]] = scope.number(expression) if least is None else scope.integer(expression, least)
    return _kernel(module, _entry_point(scope, module, spec), tuple(overrides.items()))


def override_type(module: Module, name: str) -> object:
    return getattr(program_of(module).meaning(name), "type", None)


@lru_cache(_CACHED)
def program_of(module: Module) -> Program:
    """With every override at its default."""
    return Program(module, {})


@lru_cache(_CACHED)
def override_names(module: Module) -> dict[str, str]:
    """Each override's name, by its name and by its @id."""
    names = {name: name for name in module.declared("override")}
    for name, declaration in module.declared("override").items():
        with contextlib.suppress(ShaderError):
            if (number := program_of(module).attribute(declaration.attributes, "id")) is not None:
                names[str(number)] = name
    return names


@lru_cache(_CACHED)
def _kernel(module: Module, entry: str, overrides: tuple[tuple[str, float], ...]) -> Kernel:
    return Kernel(module, entry, dict(overrides)).runnable()


def _entry_point(scope: Scope, module: Module, spec: Pass) -> str:
    if not (names := module.entry_points):
        raise module.source.error("the shader has no @compute entry point", 0)
    if spec.entry is None:
        if len(names) > 1:
            cause = f"the shader has several entry points; set `entry` to one of: {', '.join(names)}"
            raise ConfigError(cause, spec.location)
        return names[0]
    if (name := scope.word(spec.entry)) not in names:
        raise ConfigError(f"the shader has no entry point '{name}'{did_you_mean(name, names)}", spec.entry.location)
    return name
