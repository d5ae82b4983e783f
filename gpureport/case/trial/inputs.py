"""Draws a trial's inputs, and works out those that are made from others."""

import math
import random
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from gpureport.case.hooks import accepts, call_hook
from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import DataFile, Hook, TensorSpec, Word, buffer_of
from gpureport.errors import ConfigError
from gpureport.numerics.dtypes import Array, DType, convert, decoded, is_bf16, short_name, stored_as, widened
from gpureport.numerics.textures.images import texel_values
from gpureport.numerics.values import UNIFORM, Draw, Values, as_texels, draw, planted, texel_draw
from gpureport.plan.buffers import by_buffer, data_regions
from gpureport.plan.files import file_values
from gpureport.plan.placement import TypeOf, element_type, fixed_shape
from gpureport.plan.scope import Scope, input_range
from gpureport.plan.sweeps import shape_label
from gpureport.plan.textures import require_channels
from gpureport.records import replace


class Input(Struct, frozen=True):
    spec: TensorSpec
    stored: Array  # as rounded for the GPU

    @property
    def seen(self) -> Array:
        """The same values, as the reference sees them. Made anew each time, since they take twice the memory."""
        return widened(self.stored)


def by_field(name: str, result: Any) -> Iterator[tuple[str, Any]]:
    """What an expression or a hook gave, under dotted names. A mapping or a structured array counts as its fields."""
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
        array = np.asarray(result)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise ConfigError(f"'{name}' must be an array of numbers, not {type(result).__name__}", source.location)
    return array


class InputMaker:
    def __init__(self, scope: Scope, specs: dict[str, TensorSpec], type_of: TypeOf, seed: int) -> None:
        self._scope = scope
        self._specs = _in_dependency_order(specs)
        self._type_of = type_of
        name = zlib.crc32(f"{scope.check.name}{shape_label(scope.variables)}".encode(errors="replace"))
        self._key = [*((seed >> shift) % 2**32 for shift in range(0, seed.bit_length() or 1, 32)), name]
        self.draws = {spec.name: self._request(spec) for spec in self._specs if spec.value is None}
        floats = {name: math.prod(each.shape) for name, each in self.draws.items() if each.dtype.kind == "f"}
        largest = max(floats, key=floats.__getitem__, default=None)
        for position, drawn in enumerate(floats if len(floats) > 1 else ()):
            self.draws[drawn] = replace(self.draws[drawn], is_first=not position, is_largest=drawn == largest)
        self.has_several_floats = len(floats) > 1
        self._from_files: dict[str, Input] = {}

    @property
    def varies(self) -> bool:
        """Whether the family of values makes any difference."""
        return bool(self.draws) or any(isinstance(s.value, Hook) and accepts(s.value, "rng") for s in self._specs)

    @property
    def is_replay(self) -> bool:
        """Whether files settle every input."""
        return not self.varies and any(isinstance(spec.value, DataFile) for spec in self._specs)

    def generator(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.array([*self._key, *key], np.uint32))  # NumPy is slow to turn a list into words

    def _shape(self, spec: TensorSpec) -> tuple[int, ...] | None:
        return fixed_shape(self._scope, spec, self._type_of(spec.name))

    def _dtype(self, spec: TensorSpec) -> DType:
        return element_type(self._scope, spec, self._type_of(spec.name))

    def _request(self, spec: TensorSpec) -> Draw:
        if (shape := self._shape(spec)) is None:
            raise ConfigError(f"input '{spec.name}' needs a `shape` or a `value`", spec.location)
        dtype = self._dtype(spec)
        bounds, format_ = input_range(self._scope, spec, dtype), self._scope.format_of(spec.name)
        return texel_draw(format_, shape, bounds) if format_ else Draw(shape, dtype, bounds)

    @np.errstate(all="ignore")
    def make(
        self,
        values: Values,
        rng: np.random.Generator,
        step: int = 0,
        plants: Mapping[str, float] | None = None,
        given: Mapping[str, Array] = {},
    ) -> dict[str, Input]:
        """`plants` has the value that an input gets in the pattern of `values`."""
        inputs: dict[str, Input] = {}
        for spec in self._specs:
            if spec.name in given:
                inputs[spec.name] = self._input(replace(spec, value=None), self._stored(spec, given[spec.name]))
            elif spec.value is None:
                drawn = draw(values, self.draws[spec.name], rng, step)
                if plants and spec.name in plants:
                    drawn = planted(drawn, plants[spec.name], values.pattern, rng)
                if format_ := self._scope.format_of(spec.name):
                    require_channels(spec, format_, shape := self._shape(spec) or ())
                    drawn = as_texels(format_, drawn, shape, self.draws[spec.name].range)
                inputs[spec.name] = self._input(spec, drawn)
            elif isinstance(spec.value, DataFile):
                inputs[spec.name] = self._from_file(spec)
            else:
                if isinstance(spec.value, Hook):
                    spec, result = self._unpacked(spec, self._called(spec.value, inputs, values, rng))
                else:
                    known = {name: each.seen for name, each in inputs.items() if buffer_of(name) in spec.value.names}
                    result = evaluate(spec.value, self._scope, by_buffer(known))
                for name, array in by_field(spec.name, result):
                    field = spec if name == spec.name else replace(spec, name=name, shape=None)
                    inputs[name] = self._input(field, self._stored(field, as_numbers(array, name, spec)))
        return inputs

    def _called(self, hook: Hook, inputs: Mapping[str, Input], values: Values, rng: np.random.Generator) -> Any:
        # A hook may know only the families that were there when it was written.
        is_known = not values.pattern or values.family in self._scope.check.named_values
        # A hook that uses the global generators must give the same values when its case is rerun.
        random.seed(seed := int(rng.integers(2**32)))
        np.random.seed(seed)
        arguments = self._scope.variables | for_hook({name: each.seen for name, each in inputs.items()})
        return call_hook(hook, arguments, {"rng": rng, "values": values.family if is_known else UNIFORM.family})

    def _from_file(self, spec: TensorSpec) -> Input:
        if spec.name not in self._from_files:
            self._from_files[spec.name] = self._input(spec, file_values(self._scope, spec, self._type_of(spec.name)))
        return self._from_files[spec.name]

    def _unpacked(self, spec: TensorSpec, result: Any) -> tuple[TensorSpec, Any]:
        """Bytes go into the buffer as they are. So do records, where the shader declares only words."""
        fields = result.dtype.names if isinstance(result, np.ndarray) else None
        if fields and len(fields) > 1 and len(data_regions(self._type_of(spec.name))) == 1:
            result = result.tobytes()
        if not isinstance(result, bytes | bytearray | memoryview):
            return spec, result
        if self._scope.format_of(spec.name):
            raise ConfigError(f"'{spec.name}' is a texture, so its hook returns an array, and not bytes", spec.location)
        if not (spec.dtype or spec.shape):
            spec = replace(spec, dtype=Word("u8", spec.location))
        dtype, content = self._dtype(spec), bytes(result)
        if len(content) % stored_as(dtype).itemsize:
            cause = f"'{spec.name}' holds {short_name(dtype)}, and {len(content):,} bytes are no whole number of those"
            raise ConfigError(cause, spec.location)
        return spec, decoded(np.frombuffer(content, stored_as(dtype)), dtype)

    def _input(self, spec: TensorSpec, array: Array) -> Input:
        """Where strides put several elements at one address, the reference must see the one value that is there."""
        if spec.dtype and is_bf16(dtype := self._scope.dtype(spec.dtype)):
            array = convert(array, dtype)  # the float32 that holds it could hold more
        if spec.layout is None or not (view := self._scope.lay_out(spec, array.shape)).may_overlap:
            return Input(spec, array)
        placed = view.of(np.zeros(view.span, array.dtype))
        placed[...] = array
        return Input(spec, placed.copy())

    def _stored(self, spec: TensorSpec, array: Array) -> Array:
        dtype, shape = self._dtype(spec), self._shape(spec)
        if dtype.kind != "f" and array.dtype.kind == "f" and (array % 1 != 0).any():
            cause = f"'{spec.name}' holds {short_name(dtype)}, and its value has fractions; round it, or set `dtype`"
            raise ConfigError(cause, spec.location)
        try:
            array = array if shape is None else fitted(array, shape)
            if not (format_ := self._scope.format_of(spec.name)):
                return convert(array, dtype)  # type: ignore[no-any-return]
            require_channels(spec, format_, array.shape)
            return format_.rounded(texel_values(array, format_))
        except ValueError as error:
            raise ConfigError(f"the value of '{spec.name}' {error}", spec.location) from None


def fitted(array: Array, shape: tuple[int, ...]) -> Array:
    try:
        return array.reshape(shape) if array.size == np.prod(shape) else np.broadcast_to(array, shape)
    except ValueError:
        raise ValueError(f"has shape {list(array.shape)}, which does not fit {list(shape)}") from None


def _in_dependency_order(specs: dict[str, TensorSpec]) -> list[TensorSpec]:
    """Drawn inputs and files first. Then each expression once the inputs that it names are there, and hooks in turn."""
    ordered = [spec for spec in specs.values() if not isinstance(spec.value, Expression | Hook)]
    waiting = [spec for spec in specs.values() if isinstance(spec.value, Expression | Hook)]
    while waiting:
        for spec in waiting:
            own = {buffer_of(spec.name)} if "." in spec.name else set()  # a field may be made from its fellows
            if not (getattr(spec.value, "names", set()) - own) & {buffer_of(other.name) for other in waiting}:
                break
        else:
            raise ConfigError(f"the value of '{waiting[0].name}' depends on itself", waiting[0].location)
        ordered.append(spec)
        waiting.remove(spec)
    return ordered
