"""The levels and layers that each variable of a pass sees, held to WebGPU's rules for bind groups."""

from collections.abc import Mapping
from itertools import combinations

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import TexturePart
from gpureport.engines.textures import Texture, TextureView
from gpureport.errors import ConfigError
from gpureport.places import Place
from gpureport.plan.scope import Scope
from gpureport.plan.textures.declared import Use


def chosen_levels(scope: Scope, part: TexturePart | None, count: int, is_single: bool) -> range:
    first, given = (part.mip, part.mips) if part else (None, None)
    return _chosen(scope, first, given, count, is_single, "mip level")


def chosen_layers(scope: Scope, part: TexturePart | None, texture: Texture, is_single: bool) -> range:
    first, count = (part.layer, part.layers) if part else (None, None)
    if texture.dimensions == 2 and not texture.is_multisampled:
        return _chosen(scope, first, count, texture.size[2], is_single, "layer")
    if given := first or count:
        raise given.error("only a 2D texture with one sample has layers")
    return range(texture.size[2])


def _chosen(
    scope: Scope, first: Expression | None, count: Expression | None, total: int, is_single: bool, noun: str
) -> range:
    """A first one alone stands for just that one."""
    start = scope.integer(first) if first else 0
    chosen = range(start, start + (scope.integer(count, least=1) if count else 1 if first or is_single else total))
    if (given := count or first) and chosen.stop > total:
        raise given.error(f"this needs {noun} {chosen.stop - 1}, and the last is {total - 1}{scope.at()}")
    if count and is_single and len(chosen) > 1:
        raise count.error(f"this variable takes one {noun}")
    return chosen


def view_for(scope: Scope, name: str, texture: Texture, use: Use, location: Place) -> TextureView:
    kind, part = use.handle.kind, use.part
    layers = chosen_layers(scope, part, texture, is_single=not (kind.is_array or kind.is_cube))
    if kind.is_cube and part and part.layer and not part.layers:
        layers = range(layers.start, min(layers.start + 6, texture.size[2]))
    if kind.is_cube and (
        texture.size[0] != texture.size[1] or (len(layers) % 6 if kind.is_array else len(layers) != 6)
    ):
        need = f"square faces, and {'a multiple of ' * kind.is_array}6 layers"
        found = f"{len(layers)} of {texture.size[0]} x {texture.size[1]}{scope.at()}"
        raise ConfigError(f"a {use} needs {need}; '{name}' gives it {found}", part.location if part else location)
    return TextureView(texture, chosen_levels(scope, part, texture.mips, bool(kind.access)), layers)


def require_apart(views: Mapping[Use, tuple[str, TextureView]], location: Place) -> None:
    """WebGPU lets no other variable see what a dispatch can write."""
    for (one, (name, view)), (other, (other_name, other_view)) in combinations(views.items(), 2):
        overlaps = {*view.levels} & {*other_view.levels} and {*view.layers} & {*other_view.layers}
        if name == other_name and overlaps and (one.handle.writable or other.handle.writable):
            raise ConfigError(
                f"'{one.handle.name}' and '{other.handle.name}' get the same part of '{name}', and one can write it;"
                " WebGPU needs another texture, mip level or layer",
                location,
            )
