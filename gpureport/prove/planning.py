"""The dispatches of a check, at one shape or with its `auto` sizes free, and what holds of those sizes."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gpureport.config import model
from gpureport.config.expressions.syntax import Expression
from gpureport.config.files import MAX_CASE_BYTES
from gpureport.config.model import TensorSpec, buffer_of
from gpureport.engines.interface import MAX_GROUPS_ON_AN_AXIS, Dispatch
from gpureport.errors import UserError
from gpureport.numerics.dtypes import stored_as
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import buffer_bytes, by_buffer, data_regions, pack
from gpureport.plan.commands import commands_of, param_of
from gpureport.plan.files import is_raw, raw_content
from gpureport.plan.kernels import LoadedPass
from gpureport.plan.limits import WEBGPU_LIMITS
from gpureport.plan.placement import element_type, field_spec, find_region, fixed_shape
from gpureport.plan.request import Extents
from gpureport.prove import formulas as f
from gpureport.prove.formulas import Formula, NotModelledError, Number, Truth, Unknown
from gpureport.prove.launch import Bound, Launch, Texels
from gpureport.prove.shapes import Array
from gpureport.prove.sizes import Sizes, whole
from gpureport.wgsl import types
from gpureport.wgsl.semantics.tree import Variable

# What working out a config with formulas in place of numbers may run into.
NOT_FOLLOWED = (NotModelledError, UserError, AttributeError, LookupError, TypeError, ValueError, StopIteration)
_MOST_WORDS = 4096


class Plan:
    """`blueprint` is that of the sample of `sizes`. Only a shape that ran has `extents`, and then no size is free."""

    def __init__(
        self, blueprint: Blueprint, sizes: Sizes, extents: Extents | None, unsized: Iterable[str] = ()
    ) -> None:
        self._blueprint, self._check, self._sizes = blueprint, blueprint.check, sizes
        self._extents, self._is_free = extents, extents is None
        self.limits: list[Truth] = []  # WebGPU's, and the config's own
        self.unsized = dict.fromkeys(unsized)  # the buffers whose size is no known formula
        self.sizes: dict[str, Any] = {}  # of the buffers in bytes, and of the textures on each axis
        self._is_webgpu = self._check.limits == "webgpu"
        self._pin_shaders()
        self.launches = list(self._launches())

    def _pin_shaders(self) -> None:
        check, steps = self._check, [each.spec for each in self._blueprint.passes]
        chosen: list[Any] = [check.defines, check.overrides, *([s.defines, s.overrides, s.entry] for s in steps)]
        chosen += [[spec.dtype, spec.format, spec.mips] for spec in self._sizes.specs.values()]
        for each in model.found_in(chosen, (Expression, model.Word)):  # type: ignore[arg-type,var-annotated]
            if isinstance(each, model.Word):
                self._sizes.word(each)
            elif self._sizes.varies(each.names):
                try:
                    self._sizes.pin(each)
                except NOT_FOLLOWED:
                    self._sizes.pin_all()

    def _launches(self) -> Iterator[Launch]:
        written: set[str] = set()  # so far
        for position, step in enumerate(self._blueprint.steps):
            if isinstance(step, model.Transfer):
                written.add(step.target.buffer.text)
                continue
            kernel = step.kernel
            own = {step.buffer(x.variable) for x in kernel.accesses(*kernel.buffers) if x.writes}
            written |= own
            buffers = {each: self._bound(step, each, own, written) for each in kernel.buffers}
            textures = {each: self._texels(step, each, position) for each in kernel.textures}
            yield Launch(kernel, self._groups(step.spec.dispatch), buffers, textures, self._check.subgroup_sizes)

    def _groups(self, counts: Expression | model.WindowSpec) -> tuple[Number, ...]:
        if isinstance(counts, Expression):
            with contextlib.suppress(*NOT_FOLLOWED):
                groups = (*self._sizes.integers(counts), 1, 1)[:3]
                return tuple(self._limited(each, MAX_GROUPS_ON_AN_AXIS) for each in groups)
        return tuple(Unknown(0, MAX_GROUPS_ON_AN_AXIS) for _ in "xyz")

    def _limited(self, x: Number, most: int) -> Number:
        if not isinstance(x, Formula) or x.high <= most:
            return x
        self.limits.append(f.at_most(x, most))
        if x.low >= most:
            return x
        self.limits.append(f.equal(narrow := Unknown(x.low, most), x))  # with bounds that spare many a question
        return narrow

    def _bound(self, pass_: LoadedPass, variable: Variable, own: set[str], written: set[str]) -> Bound:
        buffer, window, sizes = pass_.buffer(variable), pass_.window(variable), self._sizes
        param = param_of(self._check, pass_, buffer)
        words, packed = self._params(param.value, variable.type, buffer in self._needs) if param else ({}, 0)
        size: Number = self._size(buffer) if buffer in self._needs or not param else packed
        offset: Number = sizes.integer(window.offset) if window.offset else 0
        size = sizes.integer(window.size) if window.size else size - offset
        if self._is_free and self._is_webgpu and variable.space != "immediate":
            self.limits.append(f.at_most(size, WEBGPU_LIMITS[f"max_{variable.space}_buffer_binding_size"]))
        if buffer in written:
            return Bound(buffer, offset, size, buffer in own)
        given = [spec for spec in self._blueprint.inputs.values() if buffer_of(spec.name) == buffer]
        if any(spec.name == buffer and not types.runtime_array(variable.type) for spec in given) or not window.is_whole:
            words = {}
        for spec in given if param else ():  # an input is written over the param
            start = find_region(spec, variable.type).offset
            words = {at: word for at, word in words.items() if at < start}
        raw = next((spec for spec in given if is_raw(spec)), None)
        if raw and variable.space != "storage" and not (self._is_free or param or isinstance(offset, Formula)):
            content = raw_content(sizes.sample, raw)[offset:][: min(variable.type.size, 4 * _MOST_WORDS) // 4 * 4]
            words = {4 * at: word for at, word in enumerate(content.view(np.uint32).tolist())}
        is_as_declared = window.is_whole and variable.type == self._blueprint.type_of(buffer)
        return Bound(buffer, offset, size, False, words, dict(self._ranges(given)) if is_as_declared else {})

    def _params(self, param: model.Param, type_: types.DataType, has_data: bool) -> tuple[dict[int, Number], int]:
        """It is packed twice, with 0 and then with its number in place of each formula, to see where those land."""
        formulas: list[Any] = []

        def filled(part: Any, is_marked: bool) -> Any:
            if isinstance(part, dict | list | tuple):
                items = part.items() if isinstance(part, dict) else enumerate(part)
                own = {key: filled(item, is_marked) for key, item in items}
                return own if isinstance(part, dict) else list(own.values())
            if isinstance(part, int | float):
                return part
            formulas.extend([part] * is_marked)
            return len(formulas) * is_marked

        value = self._evaluated(param)
        plain, marked = (pack(type_, filled(value, each), has_data).view(np.uint32).tolist() for each in (False, True))
        words: dict[int, Number] = {}
        for at, (word, mark) in enumerate(zip(plain[:_MOST_WORDS], marked, strict=False)):
            with contextlib.suppress(NotModelledError, IndexError):  # a float
                words[4 * at] = word if word == mark else whole(formulas[mark - 1])
        return words, 4 * len(plain)

    def _evaluated(self, param: model.Param) -> Any:
        if isinstance(param, list):
            return list(map(self._evaluated, param))
        if isinstance(param, dict):
            return {name: self._evaluated(item) for name, item in param.items()}
        try:
            value = self._sizes.value(param)
        except NOT_FOLLOWED:
            value = Array(np.shape(self._sizes.sample.value(param)))
        if isinstance(value, Array) and value.shape:
            raise NotModelledError(f"the prover cannot follow the param `{param.text}`")
        return value

    def _ranges(self, given: Sequence[TensorSpec]) -> Iterator[tuple[str, tuple[Number, Number]]]:
        for spec in (each for each in given if each.range and not (each.value or each.dtype or each.layout)):
            with contextlib.suppress(*NOT_FOLLOWED):
                region = find_region(spec, type_ := self._blueprint.type_of(spec.name))
                assert spec.range
                low, high = whole(self._sizes.value(spec.range))
                count: Any = math.prod(self._given_shape(spec, type_) or ())
                if region in data_regions(type_) and (region.grows or count == math.prod(region.shape)):
                    is_full = not region.grows or (region.shape == (1,) and len(self._needs[buffer_of(spec.name)]) == 1)
                    is_full = is_full and f.bounds(count)[0] > 0
                    yield region.path, (low, high) if is_full else (f.least(low, 0), f.greatest(high, 0))

    def _given_shape(self, spec: TensorSpec, type_: types.DataType) -> tuple[Number, ...] | None:
        """A field that has its buffer's shape has been given the sample's numbers, so that is worked out anew."""
        specs = [
            each for table in (self._check.inputs, self._check.outputs, self._check.scratch) for each in table.values()
        ]
        is_own = any(each.shape is spec.shape and each.name != buffer_of(each.name) for each in specs)
        if "." in spec.name and spec.shape and not is_own and (region := find_region(spec, type_)).grows:
            outer = next(each for each in specs if each.name == buffer_of(spec.name) and each.shape)
            inner = region.shape[1:] if len(data_regions(type_)) > 1 else ()
            return (*(self._sizes.shape_of(outer) or ()), *inner)
        return fixed_shape(self._sizes, spec, type_)

    @cached_property
    def _shapes(self) -> dict[str, tuple[TensorSpec, types.DataType, Any]]:
        """Of every tensor, with its buffer's type. A shape is None where it is not known."""
        blueprint, check, sizes = self._blueprint, self._check, self._sizes
        tensors: dict[str, tuple[TensorSpec, types.DataType, Any]] = {}
        arrays: dict[str, Any] = {}

        def add(key: str, spec: TensorSpec, type_: types.DataType, source: Any = None) -> None:
            tensors[key] = spec, type_, None
            with contextlib.suppress(*NOT_FOLLOWED):
                shape = self._given_shape(spec, type_)
                if shape is None and isinstance(source, Expression):
                    shape = sizes.shape_of_result(source, by_buffer(arrays))
                tensors[key] = spec, type_, shape

        for name, spec in (blueprint.scratch | blueprint.inputs).items():
            add(name, spec, blueprint.type_of(name), spec.value)
            if name in blueprint.inputs and (shape := tensors[name][2]) is not None:
                arrays[name] = Array(shape)
        expected = {} if isinstance(check.expect, model.Hook) else check.expect
        for name in dict.fromkeys([*expected, *check.outputs]):
            type_ = blueprint.type_of(name, written=True)
            spec = field_spec(sizes.sample, check.outputs, TensorSpec(name, check.location), type_)
            is_in_place = any(name in (each, buffer_of(each)) for each in blueprint.inputs)
            if spec.shape or spec.layout or spec.dtype or not is_in_place:
                add(f"{name}!", spec, type_, expected.get(name))
        return tensors

    @cached_property
    def _needs(self) -> dict[str, list[Number | None]]:
        """The bytes that each tensor of a buffer takes."""
        if self._extents:
            return {name: [size] for name, size in self._extents.sizes.items()}
        needs: dict[str, list[Number | None]] = {}
        for spec, type_, shape in self._shapes.values():
            need = None
            with contextlib.suppress(*NOT_FOLLOWED):
                need = None if shape is None else self._bytes(spec, type_, shape)
            needs.setdefault(buffer_of(spec.name), []).append(need)
        return needs

    def _bytes(self, spec: TensorSpec, type_: types.DataType, shape: tuple[Any, ...]) -> Number:
        if buffer_of(spec.name) in self._blueprint.buffer_types.windows:
            raise NotModelledError("a struct of windows has the sample's lengths")
        region, span = find_region(spec, type_), math.prod(shape)
        itemsize = stored_as(element_type(self._sizes, spec, type_)).itemsize
        if not (region.grows and (tail := types.runtime_array(type_))):
            self.limits += [] if spec.layout else [f.at_most(span * itemsize, region.payload_bytes)]  # or it is refused
            return buffer_bytes(type_)
        if spec.layout:
            if any(f.bounds(size)[0] < 1 for size in shape):
                raise NotModelledError("an empty tensor with a layout")
            span = self._sizes.lay_out(spec, shape).span
        unit = math.gcd(itemsize, region.payload_bytes)
        records = f.greatest(f.rounded_up(span * (itemsize // unit), region.payload_bytes // unit), 1)
        return f.rounded_up(f.greatest(records * tail.type.size + tail.offset, type_.size), 4) * 4

    def _size(self, buffer: str) -> Number:
        if buffer not in self.sizes:
            needs = [None] if buffer in self.unsized else self._needs.get(buffer, [None])
            bound = [x.type for each in self._blueprint.passes for x, own, _ in each.bindings if own == buffer]
            size: Number = max(map(buffer_bytes, bound))
            for need in needs:
                if need is None:
                    self.unsized[buffer] = None
                size = f.greatest(size, 4 * Unknown(1, MAX_CASE_BYTES // 4) if need is None else need)
            most = WEBGPU_LIMITS["max_buffer_size"] if self._is_webgpu else MAX_CASE_BYTES
            self.limits += [f.at_most(size, most)] if self._is_free else []
            self.sizes[buffer] = size
        return self.sizes[buffer]  # type: ignore[no-any-return]

    @cached_property
    def _dispatches(self) -> Mapping[int, Dispatch]:
        """By step, at the sample."""
        assert self._extents
        commands, _ = commands_of(self._blueprint, self._extents.sizes, self._extents.textures)
        steps = (at for at, step in enumerate(self._blueprint.steps) if isinstance(step, LoadedPass))
        return dict(zip(steps, (each for each in commands if isinstance(each, Dispatch)), strict=True))

    def _texels(self, pass_: LoadedPass, handle: Any, position: int) -> Texels:
        if self._extents:
            view = self._dispatches[position].textures[handle.name]
            return Texels(view.extent, len(view.levels))
        name = pass_.buffer(handle)
        declared, rank = self._blueprint.textures.declared[name], handle.kind.dimensions
        shapes = [shape for spec, _, shape in self._shapes.values() if spec.name == name and shape is not None]
        if declared.levels or pass_.window(handle).part or not shapes or name in self.unsized:
            raise NotModelledError(f"the prover cannot follow the size of the texture '{name}'")
        axes: tuple[Number, ...] = tuple(shapes[0])[: rank + bool(declared.layers)]
        width, height, depth = self.sizes[name] = (*axes[::-1], 1, 1)[:3]
        most = WEBGPU_LIMITS[f"max_texture_dimension_{rank}d"] * (1 if self._is_webgpu else 8)
        self.limits += [f.less(0, each) for each in (width, height, depth)]
        return Texels((self._limited(width, most), self._limited(height, most), self._limited(depth, most)), 1)
