"""Matches a config's tensors with the types that the shader declares for their buffers."""

import ast
from collections.abc import Callable, Collection

import numpy as np
from msgspec.structs import asdict

from gpureport.config.expressions.syntax import parse_expression
from gpureport.config.model import DataFile, Hook, TensorSpec, buffer_of
from gpureport.errors import ConfigError, did_you_mean
from gpureport.numerics.dtypes import DType
from gpureport.plan.buffers import Region, Tensor, data_regions, flat_region, raw_region, regions_of
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.wgsl.types import ArrayType, DataType, ScalarType

# For an input that the shader does not have, and that only other inputs or the reference are made from.
UNDECLARED = ArrayType(ScalarType("f32"), None)
TypeOf = Callable[[str], DataType]  # gives the type of a tensor's buffer


def split_into_fields(
    scope: Scope, specs: dict[str, TensorSpec], type_of: TypeOf, beside: Collection[str] = ()
) -> dict[str, TensorSpec]:
    """One spec for each field of an array of structs, which inherits what its own entry does not say.

    `beside` names further tensors of the case. A buffer's bare name is never left beside one of its fields.
    """
    split: dict[str, TensorSpec] = {}
    for name, spec in specs.items():
        type_ = type_of(name)
        if "." in name:
            if buffer_of(name) not in specs or not is_data(spec, type_):
                split[name] = spec
        elif any(other.startswith(f"{name}.") for other in (*specs, *beside)) or _is_array_of_records(spec, type_):
            for region in data_regions(type_):
                field = field_spec(scope, specs, TensorSpec(f"{name}.{region.path}", spec.location), type_)
                split[field.name] = field
        else:
            split[name] = spec
    return split


def field_spec(scope: Scope, specs: dict[str, TensorSpec], field: TensorSpec, type_: DataType) -> TensorSpec:
    """What `specs` say of a field: its own entry under any spelling, laid over its buffer's."""
    whole = specs.get(buffer_of(field.name)) if "." in field.name and is_data(field, type_) else None
    spec = replace(whole, name=field.name) if whole else field
    if whole:
        region, shape = find_region(field, type_), scope.shape_of(whole)
        if not (region.grows or isinstance(type_, ArrayType)):
            shape = region.shape
        elif shape is not None and len(data_regions(type_)) > 1:
            shape = (*shape, *region.shape[1:])
        spec = replace(spec, shape=None) if shape is None else with_shape(spec, shape)
    own = specs.get(name_among(field, specs, type_))
    return spec if own is None or own is whole else overlaid(spec, own)


def with_shape(spec: TensorSpec, shape: tuple[int, ...]) -> TensorSpec:
    return replace(spec, shape=parse_expression(str(list(shape)), spec.location))


def overlaid(spec: TensorSpec, own: TensorSpec) -> TensorSpec:
    return replace(spec, **{key: value for key, value in asdict(own).items() if value and key != "name"})


def name_among(spec: TensorSpec, names: Collection[str], type_: DataType) -> str:
    """The one of `names` that means the same part of the buffer as `spec`, or else its own."""
    if spec.name in names or buffer_of(spec.name) not in map(buffer_of, names):
        return spec.name
    is_single = len(data_regions(type_)) == 1
    if not (is_single or "." in spec.name):
        return spec.name
    siblings = (name for name in names if buffer_of(name) == buffer_of(spec.name) and (is_single or "." in name))
    same = (name for name in siblings if find_region(replace(spec, name=name), type_) == find_region(spec, type_))
    return max(same, key=len, default=spec.name)


def is_data(spec: TensorSpec, type_: DataType) -> bool:
    """False for a field that comes before a struct's runtime-sized array."""
    return "." not in spec.name or find_region(spec, type_) in data_regions(type_)


def _is_array_of_records(spec: TensorSpec, type_: DataType) -> bool:
    if len(data_regions(type_)) == 1 or spec.dtype or isinstance(spec.value, Hook | DataFile) or spec.shape is None:
        return False
    axes, flat = getattr(spec.shape.tree, "elts", []), flat_region(type_)
    # [n, 2] for a struct of two floats spells out the fields.
    is_spelt_out = flat and len(axes) > 1 and isinstance(axes[-1], ast.Constant) and axes[-1].value == flat.shape[-1]
    return not is_spelt_out


def find_region(spec: TensorSpec, type_: DataType) -> Region:
    path = spec.name.partition(".")[2]
    if path:
        by_path = {region.path: region for region in regions_of(type_) if region.path}
        # The name of a struct's one runtime-sized array may be left out.
        by_path = {r.path.partition(".")[2]: r for r in by_path.values() if r.grows and "." in r.path} | by_path
        if path not in by_path:
            cause = f"'{buffer_of(spec.name)}' has no field '{path}'{did_you_mean(path, by_path)}"
            raise ConfigError(cause, spec.location)
        return by_path[path]
    regions = data_regions(type_)
    if len(regions) == 1:
        return regions[0]
    if spec.dtype:
        return raw_region(type_, np.dtype(np.uint8))
    if flat := flat_region(type_):
        return flat
    fields = ", ".join(f"{spec.name}.{region.path}" for region in regions)
    raise ConfigError(f"'{spec.name}' holds structs of mixed fields; give each one: {fields}", spec.location)


def element_type(scope: Scope, spec: TensorSpec, type_: DataType) -> DType:
    return scope.dtype(spec.dtype) if spec.dtype else find_region(spec, type_).dtype


def fixed_shape(scope: Scope, spec: TensorSpec, type_: DataType) -> tuple[int, ...] | None:
    """The config's shape, or for a field without one, the shader's."""
    if spec.shape is None and "." in spec.name and not (region := find_region(spec, type_)).grows:
        return region.shape
    return scope.shape_of(spec)


def place(scope: Scope, spec: TensorSpec, type_: DataType, shape: tuple[int, ...]) -> Tensor:
    try:
        return Tensor(spec.name, find_region(spec, type_), element_type(scope, spec, type_), scope.lay_out(spec, shape))
    except ValueError as error:
        raise ConfigError(f"'{spec.name}' does not fit{scope.at()}: {error}", spec.location) from None
