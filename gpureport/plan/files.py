"""Inputs that come from files: the tensors that each one makes, and their values."""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from gpureport.config.files import is_png
from gpureport.config.model import Check, DataFile, TensorSpec, Word
from gpureport.errors import ConfigError, display_path
from gpureport.numerics import views
from gpureport.numerics.dtypes import Array, DType, convert, short_name, stored_as
from gpureport.numerics.textures.formats import Format
from gpureport.numerics.textures.images import texel_values, with_channels
from gpureport.plan import placement
from gpureport.plan.buffers import buffer_bytes, regions_of
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.results.report import CAPTURE_MANIFEST
from gpureport.wgsl.types import ArrayType, DataType, StructType, round_up, runtime_array


def input_tensors(scope: Scope, type_of: placement.TypeOf) -> dict[str, TensorSpec]:
    """One spec for each input, or for each of its fields. `scope` learns the shapes that the files have."""
    specs = dict(scope.check.inputs)
    for name, spec in scope.check.inputs.items():
        if isinstance(spec.value, DataFile):
            type_ = type_of(name)
            del specs[name]
            for part in _parts(scope, spec, spec.value, type_):
                own = specs.pop(placement.name_among(part, specs, type_), None) if part.name != name else None
                specs[(own or part).name] = placement.overlaid(replace(part, name=own.name), own) if own else part
    for spec in specs.values():
        if isinstance(spec.value, DataFile):
            scope.views[spec.name] = scope.lay_out(spec, scope.shape_of(spec) or ())
    return placement.split_into_fields(scope, specs, type_of)


def is_raw(spec: TensorSpec) -> bool:
    return isinstance(spec.value, DataFile) and spec.value.is_raw


def raw_content(scope: Scope, spec: TensorSpec) -> Array:
    """Every byte of its buffer, in whole words."""
    assert isinstance(spec.value, DataFile)
    content = np.ravel(scope.array(spec.value)).view(np.uint8)
    return np.pad(content, (0, -len(content) % 4))


def file_values(scope: Scope, spec: TensorSpec, type_: DataType) -> Array:
    assert isinstance(spec.value, DataFile)
    shape = scope.shape_of(spec) or ()
    if spec.value.is_raw:
        return placement.place(scope, spec, type_, shape).read(raw_content(scope, spec))
    if format_ := scope.format_of(spec.name):
        given = file_texels(scope, spec.value, format_).reshape(shape)
        texels = format_.rounded(given)
        is_lost = given != texels if format_.is_integer else np.abs(given - texels) > 2 * format_.step(texels)
        if is_lost.any():
            cause = f"'{spec.name}' is a texture of {format_}, which cannot hold the {given[is_lost][0]} in its file"
            raise ConfigError(cause, spec.value.location)
        return texels
    given = _member(scope.array(spec.value), spec.value).reshape(shape)
    dtype = placement.element_type(scope, spec, type_)
    values: Array = convert(given, dtype)
    is_rounded = given.dtype.kind == dtype.kind == "f"
    if (is_lost := np.isfinite(given) != np.isfinite(values) if is_rounded else given != values).any():
        cause = f"'{spec.name}' holds {short_name(dtype)}, which cannot hold the {given[is_lost][0]} in its file"
        raise ConfigError(cause, spec.value.location)
    return values


def _member(whole: Array, file: DataFile) -> Array:
    return reduce(lambda array, name: array[name], file.members, whole)


def _parts(scope: Scope, spec: TensorSpec, file: DataFile, type_: DataType) -> Iterator[TensorSpec]:
    if scope.format_of(spec.name):
        if "." not in spec.name and len(regions_of(type_)) > 1:
            raise ConfigError(f"a file holds one mip level; give it to '{spec.name}.mip0'", file.location)
        yield _of_shape(scope, spec, scope.file_shape(spec) or ())
        return
    array = _member(scope.outline(file), file)
    is_whole = "." not in spec.name and type_ is not placement.UNDECLARED
    # As from a hook, records go in as they are where the shader declares only words.
    if is_whole and (scope.is_bytes(spec, array) or (len(array.dtype.names or ()) > 1 and len(regions_of(type_)) == 1)):
        yield from _raw_parts(scope, replace(spec, value=replace(file, is_raw=True)), array.nbytes, type_)
    elif array.dtype.names:
        for name in array.dtype.names:
            member = replace(file, members=(*file.members, name))
            field = replace(spec, name=f"{spec.name}.{name}", shape=None, value=member)
            yield from _parts(scope, field, member, type_)
    else:
        yield _typed(scope, spec, array, type_)


def _of_shape(scope: Scope, spec: TensorSpec, own: tuple[int, ...]) -> TensorSpec:
    if (shape := scope.shape_of(spec)) is not None and math.prod(shape) != math.prod(own):
        cause = f"the file of '{spec.name}' has shape {list(own)}, which does not fit {list(shape)}"
        raise ConfigError(cause + scope.at(), spec.location)
    return spec if spec.shape else placement.with_shape(spec, own)


def file_texels(scope: Scope, file: DataFile, format_: Format) -> Array:
    """Not yet rounded to the format."""
    if (array := scope.array(file)).dtype.names:
        raise ConfigError("this file holds records, and a texture takes numbers", file.location)
    return texel_values(with_channels(array, format_.channels) if is_png(file, scope.variables) else array, format_)


def _typed(scope: Scope, spec: TensorSpec, array: Array, type_: DataType) -> TensorSpec:
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise ConfigError(f"the file of '{spec.name}' holds {array.dtype}, which no buffer can", spec.location)
    is_whole = "." not in spec.name and type_ is not placement.UNDECLARED
    if is_whole and array.dtype == np.uint8 and array.ndim != 1 and not spec.dtype:
        cause = (
            f"the file of '{spec.name}' holds u8 of shape {list(array.shape)}, and raw bytes have one axis; set"
            " `dtype: u8` to pack those values, or another `dtype` to convert them, or save the bytes with .ravel()"
        )
        raise ConfigError(cause, spec.location)
    spec = _of_shape(scope, spec, array.shape)
    own = "u8" if array.dtype.kind == "b" else short_name(array.dtype)
    if not spec.dtype and type_ is placement.UNDECLARED and array.dtype.itemsize < 8:
        spec = replace(spec, dtype=Word(own, spec.location))
    if not spec.dtype and not _stands_for(array.dtype, declared := placement.element_type(scope, spec, type_)):
        cause = f"'{spec.name}' holds {short_name(declared)}, and its file {own}; set `dtype: {own}` to store those"
        raise ConfigError(f"{cause} bits, or `dtype: {short_name(declared)}` to convert the values", spec.location)
    return spec


def _stands_for(given: DType, declared: DType) -> bool:
    """A narrower type may be meant as packed, and a word of another sort as its bits."""
    if given.kind == "b" or (given.kind == "i" and given.itemsize == 8):
        return True
    return (given.kind == "f") == (declared.kind == "f") and given.itemsize >= declared.itemsize


def _raw_parts(scope: Scope, spec: TensorSpec, size: int, type_: DataType) -> Iterator[TensorSpec]:
    regions, tail = regions_of(type_), runtime_array(type_)
    dtypes = [scope.dtype(spec.dtype)] if spec.dtype else [region.dtype for region in regions]
    unit = min(stored_as(dtype).itemsize for dtype in dtypes)
    if size % unit or round_up(size, 4) < type_.size:
        need = f"a multiple of {unit}" if size % unit else f"at least {type_.size:,}"
        cause = f"the file of '{spec.name}' has {size:,} bytes, and the shader's {type_} needs {need}"
        hint = "; for packed bytes, set `dtype: u8`" if size % unit else ""
        raise ConfigError(cause + hint, spec.location)
    records = max(1, (size - tail.offset) // tail.type.size) if tail else 1
    shapes = {each.path: (records, *each.shape[1:]) if each.grows else each.shape for each in regions}
    is_array = isinstance(type_.members[0].type if isinstance(type_, StructType) else type_, ArrayType)
    if spec.dtype:
        region = placement.find_region(spec, type_)
        used = size - region.offset if region.grows and region.is_dense else records * region.payload_bytes
        yield _sized(scope, spec, (used // unit,), size, type_)
    elif len(regions) == 1 and (is_array or not regions[0].path):
        yield _sized(scope, spec, shapes[regions[0].path], size, type_)
    else:
        if spec.shape or spec.layout:
            raise ConfigError(f"the bytes of '{spec.name}' are structs, so it takes no shape or layout", spec.location)
        if tail or isinstance(type_, ArrayType):
            scope.views[spec.name] = views.contiguous(shapes[regions[-1].path][:1])
        for path, shape in shapes.items():
            yield placement.with_shape(replace(spec, name=f"{spec.name}.{path}"), shape)


def _sized(scope: Scope, spec: TensorSpec, own: tuple[int, ...], size: int, type_: DataType) -> TensorSpec:
    """The config may shape the elements otherwise, or pick a view of them."""
    if (shape := scope.shape_of(spec)) is None:
        if spec.layout:
            raise ConfigError(f"the file of '{spec.name}' is raw bytes, so its `layout` needs a `shape`", spec.location)
        return placement.with_shape(spec, own)
    tensor = placement.place(scope, spec, type_, shape)
    whole = placement.place(scope, replace(spec, layout=None), type_, own)
    if buffer_bytes(type_, tensor.records) > round_up(size, 4) or (not spec.layout and tensor.records != whole.records):
        cause = f"the file of '{spec.name}' has {whole.view.size:,} elements, which does not fit {list(shape)}"
        raise ConfigError(cause + scope.at(), spec.location)
    return spec


def captured_files(check: Check) -> tuple[str, ...]:
    """Those of its inputs, if it replays a dispatch of the user's program."""
    if not (check.called_from or (check.folder / CAPTURE_MANIFEST).exists()):
        return ()
    files = (spec.value for spec in check.inputs.values() if isinstance(spec.value, DataFile))
    return tuple(dict.fromkeys(display_path(file.folder / file.name) for file in files))
