"""A check at one shape: its variables, the view of each buffer, and the values of its expressions."""

import ast
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpureport.config import model
from gpureport.config.expressions.interpreter import evaluate
from gpureport.config.expressions.syntax import VIEW_QUERIES, Expression, function_name
from gpureport.config.files import is_png, open_array
from gpureport.errors import ConfigError, did_you_mean
from gpureport.numerics import views
from gpureport.numerics.dtypes import DTYPES, NUMPY_VALUES, Array, DType, Precision, is_bf16, precision_of
from gpureport.numerics.textures.formats import Format, format_named
from gpureport.numerics.tolerance import Figures
from gpureport.numerics.values import Range, representable_range, texel_draw
from gpureport.numerics.views import View

MAX_AXES = 16


class ShapeUnknownError(ConfigError):
    """The shape comes from a reference or a hook, which has not run yet."""


class Scope(Mapping[str, Any]):
    def __init__(self, check: model.Check, shape: model.Shape) -> None:
        self.check = check
        self.variables: model.Shape = dict(shape)
        self.views: dict[str, View] = {}
        self.formats: dict[str, Format] = {}  # of the textures, once the shaders are read
        self.specs = check.scratch | check.outputs | check.inputs
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._arrays: dict[tuple[Path, str, bool], Array] = {}
        self._resolving: set[str] = set()
        for name, default in check.defaults.items():
            if name not in shape:
                self.variables[name] = self.value(default) if isinstance(default, Expression) else default

    def __iter__(self) -> Iterator[str]:
        expected = self.check.expect if isinstance(self.check.expect, dict) else {}
        return iter({**self.variables, **dict.fromkeys(map(model.buffer_of, (*self.specs, *expected, *self.views)))})

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __contains__(self, name: object) -> bool:
        return name in self.variables or name in self.specs or any(name == own for own in self)

    def __getitem__(self, name: str) -> Any:
        if name in self.variables:
            return self.variables[name]
        if name not in self.views:
            tables = self.check.inputs, self.check.outputs, self.check.scratch
            specs = [table[name] for table in tables if name in table]
            if not (spec := next((spec for spec in specs if spec.shape or self.file_shape(spec) is not None), None)):
                inner = (other for other in (*self.specs, *self.views) if other.startswith(f"{name}."))
                if fields := {other[len(name) + 1 :].partition(".")[0] for other in inner}:
                    return {field: self[f"{name}.{field}"] for field in fields}
                cause = f"the shape of '{name}' is needed before it is known; give it a `shape`"
                raise ShapeUnknownError(cause, specs[0].location if specs else self.check.location)
            if name in self._resolving:
                raise ConfigError(f"the shape of '{name}' depends on itself", spec.location)
            self._resolving.add(name)
            try:
                self.views[name] = self.lay_out(spec, self.shape_of(spec) or self.file_shape(spec) or ())
            finally:
                self._resolving.remove(name)
        return self.views[name]

    def array(self, file: model.DataFile, needs_values: bool = True) -> Array:
        if (key := (file.folder, file.name, needs_values)) not in self._arrays:
            self._arrays[key] = open_array(file, self.variables, needs_values)
        return self._arrays[key]

    def outline(self, file: model.DataFile) -> Array:
        """An array of the file's shape and type, but perhaps not its values. Planning needs no more."""
        return self.array(file, needs_values=False)

    def file_shape(self, spec: model.TensorSpec) -> tuple[int, ...] | None:
        """None for bytes and records too, whose elements only the shader's type can tell."""
        if not isinstance(spec.value, model.DataFile) or (array := self.outline(spec.value)).dtype.names:
            return None
        format_ = self.format(spec.format) if spec.format else self.format_of(spec.name)
        if format_ and is_png(spec.value, self.variables):
            return (*array.shape[:2], format_.channels) if format_.channels > 1 else array.shape[:2]
        return None if self.is_bytes(spec, array) else array.shape

    def is_bytes(self, spec: model.TensorSpec, array: Array) -> bool:
        """Raw bytes have one axis. Any other array of uint8 is elements, or an image."""
        is_texture = spec.format or self.format_of(spec.name)
        if is_texture or (isinstance(spec.value, model.DataFile) and is_png(spec.value, self.variables)):
            return False
        return array.dtype == np.uint8 and array.ndim == 1 and not (spec.dtype and self.dtype(spec.dtype) == np.uint8)

    def value(self, expression: Expression) -> Any:
        if expression.text in self.variables:
            return self.variables[expression.text]
        if isinstance(tree := expression.tree, ast.List):  # most shapes are just names
            names = [getattr(item, "id", "") for item in tree.elts]
            if all(map(self.variables.__contains__, names)):
                return [self.variables[name] for name in names]
        result = evaluate(expression, self)
        if isinstance(result, View):
            raise expression.error("only a buffer's shape and layout are known here; ask for view(), or .shape")
        return result.tolist() if isinstance(result, NUMPY_VALUES) else result

    def numbers(self, expression: Expression) -> list[float]:
        result, numbers = self.value(expression), []
        for given in result if isinstance(result, (list, tuple)) else [result]:
            item = given.item() if isinstance(given, NUMPY_VALUES) and given.size == 1 else given
            if not isinstance(item, (int, float)) or math.isnan(item):
                raise expression.error(f"expected numbers, and got {result!r}")
            numbers.append(item)
        return numbers

    def number(self, expression: Expression) -> float:
        if len(listed := self.numbers(expression)) != 1:
            raise expression.error(f"expected one number, and got {listed}")
        return listed[0]

    def integers(self, expression: Expression, least: float = 0) -> list[int]:
        listed = self.numbers(expression)
        for item in listed:
            if isinstance(item, float) and not item.is_integer():
                raise expression.error(f"{item:g} is not a whole number{self.at()}; divide with // or cdiv")
            if item < least:
                raise expression.error(f"{item} is below {least}{self.at()}")
        return list(map(int, listed))

    def integer(self, expression: Expression, least: float = 0) -> int:
        if len(listed := self.integers(expression, least)) != 1:
            raise expression.error(f"expected one number, and got {listed}")
        return listed[0]

    def at(self) -> str:
        return " at " + ", ".join(f"{name}={value}" for name, value in self.variables.items()) if self.variables else ""

    def word(self, word: model.Word) -> str:
        return str(self.variables.get(word.text, word.text))

    def dtype(self, word: model.Word) -> DType:
        if (name := self.word(word).lower()) not in DTYPES:
            raise ConfigError(f"unknown type '{name}'{did_you_mean(name, DTYPES)}", word.location)
        return DTYPES[name]

    def format(self, word: model.Word) -> Format:
        try:
            return format_named(self.word(word).lower())
        except ValueError as error:
            raise ConfigError(str(error), word.location) from None

    def learn_format(self, texture: str, format_: Format) -> None:
        """A PNG file has as many channels as the format, so the shapes so far may change."""
        self.formats[texture] = format_
        self.views.clear()
        self._shapes.clear()

    def format_of(self, tensor: str) -> Format | None:
        return self.formats.get(model.buffer_of(tensor)) if self.formats else None

    def param(self, param: model.Param) -> Any:
        if isinstance(param, dict):
            return {field: self.param(item) for field, item in param.items()}
        return [self.param(item) for item in param] if isinstance(param, list) else self.value(param)

    def define(self, define: model.Define) -> Any:
        if isinstance(define, dict):
            return {name: self.define(item) for name, item in define.items()}
        if isinstance(define, list):
            return [self.define(item) for item in define]
        if isinstance(define, model.CommaText):
            parts = map(self.define, define.parts)
            return ", ".join(str(part).lower() if isinstance(part, bool) else str(part) for part in parts)
        if not isinstance(define, Expression):
            return define
        return self.value(define) if _names_read(define.tree) <= self.variables.keys() else define.text

    def shape_of(self, spec: model.TensorSpec) -> tuple[int, ...] | None:
        if spec.shape is None:
            return None
        if spec.shape.text not in self._shapes:
            if len(shape := self.integers(spec.shape)) > MAX_AXES:
                raise spec.shape.error(f"a shape has at most {MAX_AXES} axes")
            self._shapes[spec.shape.text] = tuple(shape)
        return self._shapes[spec.shape.text]

    def lay_out(self, spec: model.TensorSpec, shape: tuple[int, ...]) -> View:
        layout = spec.layout
        if layout is None:
            return views.row_major(shape)
        if isinstance(layout, Expression):
            if not isinstance(name := self.value(layout), str):
                raise layout.error(f"expected a layout's name in quotes, such as 'row-major', and got {name!r}")
            layout = model.Word(name, layout.location)
        if isinstance(layout, model.Word):
            if self.word(layout).lower() == views.PADDED:
                return views.padded(shape)
            layout = self.check.layouts.get(self.word(layout)) or model.Layout(layout.location, order=layout)
        offset = self.integer(layout.offset) if layout.offset else 0
        try:
            if layout.strides:
                strides = self.integers(layout.strides, -math.inf)
                return views.strided(shape, strides[::-1] if layout.ggml else strides, offset)
            pad = self.integers(layout.pad) if layout.pad else []
            return views.contiguous(shape, self._order(layout, len(shape)), pad[::-1] if layout.ggml else pad, offset)
        except ValueError as error:
            raise ConfigError(f"in the layout of '{spec.name}': {error}", layout.location) from None

    def _order(self, layout: model.Layout, ndim: int) -> list[int] | None:
        if layout.order is None:
            return None
        name = self.word(layout.order) if isinstance(layout.order, model.Word) else self.value(layout.order)
        if isinstance(layout.order, model.Word) or isinstance(name, str):
            return views.axis_order(name.lower().replace("_", "-"), ndim)
        order = views.permutation(self.integers(layout.order, -math.inf), ndim)
        return [ndim - 1 - axis for axis in order] if layout.ggml else order


def _names_read(node: ast.AST) -> set[str]:
    """The names whose values an expression uses. A buffer that is only asked for its layout is not among them."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Attribute) and node.attr in ("shape", "size", "ndim"):
        return set()
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call) and (called := function_name(node.func)):
        children = [] if called in VIEW_QUERIES else [*node.args, *node.keywords]
    return {name for child in children for name in _names_read(child)}


def input_range(scope: Scope, spec: model.TensorSpec, dtype: DType) -> Range | None:
    if spec.range is None:
        return None
    if len(ends := scope.numbers(spec.range)) != 2 or ends[0] > ends[1]:
        raise spec.range.error(f"`range` is [least, greatest], and this is {ends}{scope.at()}")
    try:
        representable_range(dtype, (ends[0], ends[1]))
        if format_ := scope.format_of(spec.name):
            texel_draw(format_, (), (ends[0], ends[1]))
    except ValueError as error:
        raise spec.range.error(str(error)) from None
    return ends[0], ends[1]


def stated_precision(scope: Scope) -> Precision | None:
    if not (word := scope.check.precision):
        return None
    if (chosen := scope.dtype(word)).kind != "f" or is_bf16(chosen):
        raise ConfigError("`precision` is f32 or f16", word.location)
    return precision_of(chosen)


def tolerance_figures(scope: Scope, tolerance: model.Tolerance | None) -> Figures | None:
    if tolerance is None or tolerance.mode != "figures":
        return None
    figures = {name: scope.number(expression) for name, expression in tolerance.figures.items()}
    for name, figure in figures.items():
        if not 0 <= figure < math.inf:
            raise tolerance.figures[name].error("a tolerance is finite and not negative")
    return Figures(**figures)
