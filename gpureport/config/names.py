"""Checks that every name in a check's expressions means something, before any of them is evaluated."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

from msgspec import Struct, structs

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import Check, Hook, Pass
from gpureport.errors import ConfigError
from gpureport.records import replace

T = TypeVar("T")


@lru_cache(4096)  # a case asks this many times, and a hit runs no Python
def buffer_of(name: str) -> str:
    return name.partition(".")[0]


def found_in(value: Any, kind: type[T]) -> Iterator[T]:
    """Every `kind` within a part of a check."""
    if isinstance(value, kind):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from found_in(item, kind)
    elif isinstance(value, Struct):
        yield from found_in(structs.astuple(value), kind)


def expressions_in(value: Any) -> Iterator[Expression]:
    return found_in(value, Expression)


def tensor_names(check: Check) -> list[str]:
    """All that are known before any hook has run."""
    expected = [] if isinstance(check.expect, Hook) else list(check.expect)
    pass_scratch = [] if isinstance(check.passes, Hook) else [name for step in check.passes for name in step.scratch]
    return [*check.inputs, *expected, *check.outputs, *check.scratch, *pass_scratch]


def check_names(check: Check) -> None:
    inputs, buffers = {buffer_of(name) for name in check.inputs}, set(map(buffer_of, tensor_names(check)))
    # A define with an unknown name in it is WGSL.
    steps = () if isinstance(check.passes, Hook) else check.passes
    passes = [replace(step, defines={}) if isinstance(step, Pass) else step for step in steps]
    sweeps = (*check.sweeps, *(check.bench.sweeps if check.bench else ()))
    for variables in {frozenset([*sweep, *check.defaults]) for sweep in sweeps}:
        for name, spec in check.inputs.items():
            if buffer_of(name) in variables:
                raise ConfigError(f"'{name}' is both an input and a shape variable; rename the variable", spec.location)
        parts = (check.where, check.inputs, check.params, check.scratch, check.expect, check.outputs, passes)
        for expression in expressions_in((*parts, check.samplers, check.overrides, check.tolerance)):
            expression.require_names(variables | buffers)
    every_variable = {name for sweep in sweeps for name in sweep} | check.defaults.keys()
    for expression in expressions_in((check.known, check.bench, check.default_tolerance, check.layouts)):
        expression.require_names(every_variable | buffers)
    for name, spec in check.inputs.items():
        if spec.shape is None and spec.value is None and "." not in name:
            raise ConfigError(f"input '{name}' needs a `shape` or a `value`", spec.location)
    for name, spec in check.scratch.items():
        if spec.shape is None and buffer_of(name) not in inputs:
            raise ConfigError(f"scratch buffer '{name}' needs a shape", spec.location)
