"""Draws a trial's inputs, and works out those that are made from others."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpureport.config.model import Hook, TensorSpec
from gpureport.config.names import buffer_of
from gpureport.errors import ConfigError
from gpureport.expr.interpreter import evaluate
from gpureport.numerics.dtypes import Array, short_name, widened
from gpureport.numerics.integers import convert
from gpureport.numerics.values import Draw, Values, draw
from gpureport.plan.hooks import accepts, call_hook
from gpureport.plan.placement import UNDECLARED, element_type, fixed_shape
from gpureport.plan.scope import Scope
from gpureport.plan.settings import input_range
from gpureport.plan.sweeps import shape_label
from gpureport.wgsl.types import Type


@dataclass(frozen=True)
class Input:
    spec: TensorSpec
    stored: Array  # as rounded for the GPU
    seen: Array  # the same values, as the reference sees them


class Fields(dict[str, Any]):
    """The fields of a struct, which hooks may reach as `particles["position"]` or `particles.position`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def by_buffer(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """From `{"a.b": x}` to `{"a": {"b": x}}`."""
    nested: dict[str, Any] = {}
    for name, tensor in tensors.items():
        *owners, field = name.split(".")
        holder = nested
        for owner in owners:
            holder = holder.setdefault(owner, Fields())
        holder[field] = tensor
    return nested


def by_field(name: str, result: Any) -> Iterator[tuple[str, Any]]:
    """The reverse, for what an expression or a hook gave. A structured array counts as its fields."""
    fields = result.keys() if isinstance(result, Mapping) else getattr(getattr(result, "dtype", None), "names", None)
    for field in fields or ():
        yield from by_field(f"{name}.{field}".lstrip("."), result[field])
    if not fields:
        yield name, result


def for_hook(tensors: Mapping[str, Array]) -> dict[str, Any]:
    """Copies, so that a hook may change what it is given."""
    return by_buffer({name: array.copy() for name, array in tensors.items()})


def as_numbers(result: Any, name: str, source: Any) -> Array:
    try:
        array = np.frombuffer(result, np.uint8) if isinstance(result, bytes) else np.asarray(result)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise ConfigError(f"'{name}' must be an array of numbers, not {type(result).__name__}", source.location)
    return array


class InputMaker:
    def __init__(self, scope: Scope, specs: dict[str, TensorSpec], types: Mapping[str, Type], seed: int) -> None:
        self._scope = scope
        self._specs = _in_dependency_order(specs)
        self._types = types
        self._key = [seed, zlib.crc32(f"{scope.check.name}{shape_label(scope.variables)}".encode(errors="replace"))]
        self._draws = {spec.name: self._request(spec) for spec in self._specs if spec.value is None}

    @property
    def varies(self) -> bool:
        """Whether the family of values makes any difference."""
        return bool(self._draws) or any(isinstance(s.value, Hook) and accepts(s.value, "rng") for s in self._specs)

    def generator(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([*self._key, *key])

    def _type(self, spec: TensorSpec) -> Type:
        return self._types.get(buffer_of(spec.name), UNDECLARED)

    def _request(self, spec: TensorSpec) -> Draw:
        if (shape := fixed_shape(self._scope, spec, self._type(spec))) is None:
            raise ConfigError(f"input '{spec.name}' needs a `shape` or a `value`", spec.location)
        dtype = element_type(self._scope, spec, self._type(spec))
        return Draw(shape, dtype, input_range(self._scope, spec, dtype))

    def make(self, values: Values, rng: np.random.Generator, step: int = 0) -> dict[str, Input]:
        inputs: dict[str, Input] = {}
        for spec in self._specs:
            if spec.value is None:
                stored = draw(values, self._draws[spec.name], rng, step)
                inputs[spec.name] = Input(spec, stored, widened(stored))
                continue
            known = {name: each.seen for name, each in inputs.items()}
            if isinstance(spec.value, Hook):
                result = call_hook(
                    spec.value, self._scope.variables | for_hook(known), {"rng": rng, "values": values.family}
                )
            else:
                result = evaluate(spec.value, self._scope, by_buffer(known))
            for name, array in by_field(spec.name, result):
                field = spec if name == spec.name else replace(spec, name=name, shape=None)
                stored = self._stored(field, as_numbers(array, name, spec))
                inputs[name] = Input(field, stored, widened(stored))
        return inputs

    def _stored(self, spec: TensorSpec, array: Array) -> Array:
        dtype, shape = (
            element_type(self._scope, spec, self._type(spec)),
            fixed_shape(self._scope, spec, self._type(spec)),
        )
        if dtype.kind != "f" and array.dtype.kind == "f" and (array % 1 != 0).any():
            cause = f"'{spec.name}' holds {short_name(dtype)}, and its value has fractions; round it, or set `dtype`"
            raise ConfigError(cause, spec.location)
        try:
            return convert(array if shape is None else fitted(array, shape), dtype)  # type: ignore[no-any-return]
        except ValueError as error:
            raise ConfigError(f"the value of '{spec.name}' {error}", spec.location) from None


def fitted(array: Array, shape: tuple[int, ...]) -> Array:
    try:
        return array.reshape(shape) if array.size == np.prod(shape) else np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"has shape {list(array.shape)}, which does not fit {list(shape)}") from None


def _in_dependency_order(specs: dict[str, TensorSpec]) -> list[TensorSpec]:
    """Drawn inputs first. Then each expression once the inputs that it names are there, and hooks as listed."""
    ordered = [spec for spec in specs.values() if spec.value is None]
    waiting = [spec for spec in specs.values() if spec.value is not None]
    while waiting:
        for spec in waiting:
            others = {buffer_of(other.name) for other in waiting} - (
                {buffer_of(spec.name)} if "." in spec.name else set()
            )
            if not getattr(spec.value, "names", set()) & others:
                break
        else:
            raise ConfigError(f"the value of '{waiting[0].name}' depends on itself", waiting[0].location)
        ordered.append(spec)
        waiting.remove(spec)
    return ordered
