"""What a config and its shaders say of one texture, and which shapes fit that."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from msgspec import Struct

from gpureport.config.files import is_png
from gpureport.config.model import DataFile, TensorSpec, TexturePart
from gpureport.engines.textures import SAMPLES, Extent, Texture
from gpureport.errors import ConfigError, ShaderError
from gpureport.numerics.dtypes import short_name
from gpureport.numerics.textures.formats import FORMATS, Format
from gpureport.places import Place
from gpureport.plan.scope import Scope
from gpureport.records import replace
from gpureport.wgsl.semantics.tree import Handle
from gpureport.wgsl.types import ArrayType, DataType, ScalarType, struct_of

Shape = tuple[int, ...]


class Use(NamedTuple):
    """A variable that a pass binds the texture to."""

    handle: Handle
    part: TexturePart | None
    place: Place  # in the shader

    def __str__(self) -> str:
        return f"{self.handle.kind} ({self.place.file}:{self.place.line})"


class DeclaredTexture(Struct, frozen=True):
    name: str
    location: Place
    format: Format
    dimensions: int | None  # None where no pass binds it, so that only its shape tells
    layers: str = ""  # what an axis before the rows counts
    is_storage: bool = False
    is_cube: bool = False
    levels: tuple[Shape, ...] = ()  # where it has `mips`

    @property
    def type(self) -> DataType:
        """As if it were a buffer. Mip levels are its fields."""
        scalar: DataType = ScalarType(short_name(self.format.dtype))
        arrays = [reduce(ArrayType, reversed(shape), scalar) for shape in self.levels]
        fields = [(f"mip{level}", array, None, None) for level, array in enumerate(arrays)]
        return struct_of("mip levels", list(fields)) if fields else ArrayType(scalar, None)

    def tensors(self, levels: Iterable[int]) -> list[str]:
        return [f"{self.name}.mip{level}" for level in levels] if self.levels else [self.name]

    def shape_of(self, tensor: str, otherwise: Shape) -> Shape:
        return dict(zip(self.tensors(range(len(self.levels))), self.levels, strict=False)).get(tensor, otherwise)

    def smallest(self) -> Texture:
        """One of its sort, to ask an engine about."""
        size = 1, 1, {"layers": 6, "samples": SAMPLES}.get(self.layers, 1)
        return self._of_size(size, self.dimensions or 2)

    def _of_size(self, size: Extent, dimensions: int) -> Texture:
        return Texture(self.format, dimensions, size, len(self.levels) or 1, self.layers == "samples", self.is_storage)

    def texture(self, scope: Scope, shape: Shape, location: Place) -> Texture:
        """`shape` is that of its first level."""
        channels = self.format.channels
        rank = self.rank_of(shape)
        if shape[rank:] not in ((channels,), () if channels == 1 else None) or len(shape) < rank or not all(shape):
            axes = [*[self.layers] * bool(self.layers), *["depth", "h", "w"][-(self.dimensions or 2) :]]
            wanted = ", ".join(axes + [str(channels)] * (channels > 1))
            cause = f"'{self.name}' is a texture of {self.format}, so its shape is [{wanted}] with no size of 0"
            raise ConfigError(f"{cause}, and not {list(shape)}{scope.at()}", location)
        width, height, depth, *_ = [*shape[:rank][::-1], 1, 1]
        if self.layers == "samples" and depth != SAMPLES:
            raise ConfigError(f"'{self.name}' is multisampled, so its shape starts with {SAMPLES}", location)
        return self._of_size((width, height, depth), self.dimensions or min(rank, 2))

    def rank_of(self, shape: Shape) -> int:
        """Without the channels."""
        if self.dimensions:
            return self.dimensions + bool(self.layers)
        return min(max(len(shape) - (self.format.channels > 1 or shape[2:][-1:] == (1,)), 1), 3)


def declare(
    scope: Scope, name: str, specs: Sequence[TensorSpec], uses: Sequence[Use], like: DeclaredTexture | None = None
) -> DeclaredTexture:
    """`specs` has all that the config says under that name, and under its levels'. `scope` learns its format."""
    location = specs[0].location if specs else scope.check.location
    for spec in specs:
        if spec.dtype or spec.layout:
            key = "dtype" if spec.dtype else "layout"
            raise ConfigError(f"'{name}' is a texture, which takes a `format` and no `{key}`", spec.location)
    format_ = _stated_format(scope, name, specs) or (like.format if like else _implied_format(scope, name, specs, uses))
    scope.learn_format(name, format_)
    kinds = [use.handle.kind for use in uses]
    for use in uses:
        kind, first = use.handle.kind, kinds[0]
        if (kind.dimensions, kind.is_multisampled) != (first.dimensions, first.is_multisampled):
            raise ConfigError(f"'{name}' cannot be both a {uses[0]} and a {use}", location)
        is_fit = kind.texel.name == short_name(format_.dtype) and kind.format in ("", format_.name)
        if not is_fit or (kind.is_depth and not format_.is_depth) or (format_.is_depth and kind.dimensions != 2):
            of = kind.format or ("depths" if kind.is_depth else kind.texel)
            raise ConfigError(f"'{name}' has the format {format_}, and is bound to a {use} of {of}", location)
    picks_layers = any(use.part and (use.part.layer or use.part.layers) for use in uses)
    has_layers = any(kind.is_array or kind.is_cube or (picks_layers and kind.dimensions == 2) for kind in kinds)
    layers = "samples" if kinds and kinds[0].is_multisampled else "layers" * has_layers
    roles = any(kind.access for kind in kinds), any(kind.is_cube for kind in kinds)
    declared = DeclaredTexture(name, location, format_, kinds[0].dimensions if kinds else None, layers, *roles)
    if like and like.dimensions != 2:  # else its shape tells whether it has layers
        declared = replace(declared, dimensions=like.dimensions)
    return replace(declared, levels=_levels(scope, declared, specs))


def _stated_format(scope: Scope, name: str, specs: Sequence[TensorSpec]) -> Format | None:
    stated = [(scope.format(spec.format), spec.format.location) for spec in specs if spec.format]
    for format_, location in stated:
        if format_ != stated[0][0]:
            raise ConfigError(f"'{name}' is given two formats, {stated[0][0]} and {format_}", location)
    return stated[0][0] if stated else None


def _implied_format(scope: Scope, name: str, specs: Sequence[TensorSpec], uses: Sequence[Use]) -> Format:
    for use in uses:
        if use.handle.kind.format in FORMATS:
            return FORMATS[use.handle.kind.format]
        if use.handle.kind.format:
            raise ShaderError(f"'{use.handle.kind.format}' is not a texel format", use.place)
    if any(use.handle.kind.is_depth for use in uses):
        return FORMATS["depth32float"]
    example = FORMATS[
        "rgba8" + {"u32": "uint", "i32": "sint"}.get(uses[0].handle.kind.texel.name if uses else "", "unorm")
    ]
    if any(isinstance(spec.value, DataFile) and is_png(spec.value, scope.variables) for spec in specs):
        return example
    raise ConfigError(
        f"'{name}' is a {uses[0] if uses else 'texture'}, so it needs a `format`, such as {example}", specs[0].location
    )


def _levels(scope: Scope, declared: DeclaredTexture, specs: Sequence[TensorSpec]) -> tuple[Shape, ...]:
    if not (mips := next((spec.mips for spec in specs if spec.mips), None)):
        return ()
    name, count = declared.name, scope.integer(mips, least=1)
    shapes = ((given_shape(scope, spec), spec) for spec in specs if spec.name in (name, f"{name}.mip0"))
    shape, spec = next(((shape, spec) for shape, spec in shapes if shape is not None), (None, specs[0]))
    if shape is None:
        raise mips.error(f"with `mips`, '{name}' needs the `shape` of its first level")
    texture = declared.texture(scope, shape, spec.location)
    is_single = texture.dimensions == 1 or texture.is_multisampled
    if count > (most := 1 if is_single else max(texture.size[: texture.dimensions]).bit_length()):
        raise mips.error(f"'{name}' can have at most {most} mip level{'s' * (most > 1)}{scope.at()}")
    rank = declared.rank_of(shape)
    return tuple((*texture.extent(level)[:rank][::-1], *shape[rank:]) for level in range(count))


def require_channels(spec: TensorSpec, format_: Format, shape: Shape) -> None:
    """As much of a shape as rounding to the format needs."""
    if format_.channels > 1 and shape[-1:] != (format_.channels,):
        cause = f"'{spec.name}' is a texture of {format_}, so its shape ends in {format_.channels}"
        raise ConfigError(f"{cause}, and this is {list(shape)}", spec.location)


def given_shape(scope: Scope, spec: TensorSpec) -> Shape | None:
    return scope.shape_of(spec) if spec.shape else scope.file_shape(spec)
