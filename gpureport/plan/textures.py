"""From a config's textures and samplers, and the shaders' declarations of them, to what each pass binds."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from itertools import combinations

from msgspec import Struct

from gpureport.config.expressions.syntax import Expression
from gpureport.config.files import is_png
from gpureport.config.model import DataFile, SamplerSpec, TensorSpec, TexturePart, Transfer, WindowSpec, Word, buffer_of
from gpureport.engines.interface import SAMPLES, Clear, Command, Copy, Extent, Texture, TextureView, Window
from gpureport.errors import ConfigError, ShaderError, did_you_mean, near_miss
from gpureport.numerics.dtypes import short_name
from gpureport.numerics.textures.formats import FORMATS, Format
from gpureport.numerics.textures.sampling import ADDRESS_MODES, COMPARISONS, FILTERS, Sampler
from gpureport.places import Place
from gpureport.plan.browsers import TextureUse
from gpureport.plan.kernels import LoadedPass
from gpureport.plan.scope import Scope, ShapeUnknownError
from gpureport.records import replace
from gpureport.wgsl.semantics.tree import Handle, Variable
from gpureport.wgsl.types import ArrayType, DataType, HandleType, ScalarType, struct_of

_Shape = tuple[int, ...]


class Textures:
    """A case's textures and samplers, and which of them each pass gets."""

    def __init__(self, scope: Scope, steps: Sequence[LoadedPass | Transfer], scratch: Iterable[TensorSpec]) -> None:
        """`scratch` is that of the passes."""
        self._scope, self._steps, check = scope, steps, scope.check
        self._passes = [step for step in steps if isinstance(step, LoadedPass)]
        self._specs: dict[str, list[TensorSpec]] = defaultdict(list)
        for spec in (*check.inputs.values(), *check.outputs.values(), *check.scratch.values(), *scratch):
            self._specs[buffer_of(spec.name)].append(spec)
        uses: dict[str, list[Use]] = defaultdict(list)
        for pass_ in self._passes:
            for handle in pass_.kernel.textures:
                uses[pass_.buffer(handle)].append(_use(pass_, handle))
        self._buffers = {pass_.buffer(variable) for pass_ in self._passes for variable in pass_.kernel.buffers}
        self.declared: dict[str, DeclaredTexture] = {}
        for name, own in sorted(uses.items(), key=lambda each: each[0] not in check.inputs):
            if name in self._specs or any(use.handle.kind.format for use in own):  # else the config has forgotten it
                self.declared[name] = declare(scope, name, self._specs.get(name, ()), own)
        self._add_unbound([step for step in steps if isinstance(step, Transfer)])
        for name in self._buffers & self.declared.keys():
            cause = f"'{name}' is a buffer in a shader, so it cannot be a texture, or have a `format` or `mips`"
            raise ConfigError(cause, self.declared[name].location)

    def _add_unbound(self, transfers: Sequence[Transfer]) -> None:
        """One that only copies reach is like the texture at their other end."""
        pairs = [[end.buffer.text for end in each.ends] for each in transfers if each.source]
        for known, name in [pair[::side] for pair in pairs for side in (1, -1)] * len(pairs):
            specs, model = self._specs.get(name, []), self.declared.get(known)
            if model and name not in self.declared and name not in self._buffers and not any(s.dtype for s in specs):
                self.declared[name] = declare(self._scope, name, specs, (), model)
        for name, specs in sorted(self._specs.items()):
            if name not in self.declared and any(spec.format or spec.mips for spec in specs):
                self.declared[name] = declare(self._scope, name, specs, ())

    def sized(self, tensors: Iterable[tuple[str, _Shape, Place]]) -> dict[str, Texture]:
        """From the shapes of their tensors, which have to agree."""
        sized: dict[str, Texture] = {}
        for name, shape, location in tensors:
            if declared := self.declared.get(buffer_of(name)):
                texture = declared.texture(self._scope, declared.levels[0] if declared.levels else shape, location)
                if shape != declared.shape_of(name, shape) or sized.setdefault(declared.name, texture) != texture:
                    cause = f"'{name}' has shape {list(shape)} here, which is not the texture's{self._scope.at()}"
                    raise ConfigError(cause, location)
        return sized

    @cached_property
    def known(self) -> dict[str, Texture]:
        """Those whose shapes the config gives."""
        tensors = []
        for name in self.declared:
            for spec in self._specs.get(name, ()):
                with contextlib.suppress(ShapeUnknownError):
                    if (shape := _given_shape(self._scope, spec)) is not None:
                        tensors.append((spec.name, shape, spec.location))
        return self.sized(tensors)

    def samplers(self, pass_: LoadedPass) -> dict[str, Sampler]:
        check, samplers = self._scope.check, {}
        for handle in (each for each in pass_.kernel.handles if each.kind.is_sampler):
            if (name := pass_.buffer(handle)) not in check.samplers:
                place = pass_.kernel.module.source.place(handle.start)
                cause = f"the kernel uses the sampler '{name}' ({place.file}:{place.line}); add it to `samplers`"
                raise ConfigError(cause + near_miss(name, check.samplers), check.location)
            samplers[handle.name] = _sampler_for(self._scope, check.samplers[name], handle)
        for each in pass_.kernel.sampled:
            if samplers[each.sampler.name].mixes_texels and (declared := self.declared.get(pass_.buffer(each.texture))):
                name, format_ = pass_.buffer(each.sampler), declared.format
                # Native wgpu filters depths, and no browser does.
                if format_.is_integer or (format_.is_depth and check.limits == "webgpu"):
                    cause = f"'{name}' is used on '{declared.name}', and WebGPU allows no linear filter on {format_}"
                    raise ConfigError(cause, check.samplers[name].location)
        return samplers

    def views(self, pass_: LoadedPass, sized: Mapping[str, Texture]) -> dict[str, TextureView]:
        views = {}
        for handle in (each for each in pass_.kernel.textures if pass_.buffer(each) in sized):
            name, use = pass_.buffer(handle), _use(pass_, handle)
            views[use] = name, _view_for(self._scope, name, sized[name], use, self.declared[name].location)
        _require_apart(views, pass_.spec.location)
        return {use.handle.name: view for use, (_, view) in views.items()}

    def demands(self) -> Iterator[tuple[Texture, HandleType | None, bool]]:
        """What an engine has to be able to bind: each sort of texture, as which type, and whether to be filtered."""
        yield from ((each.smallest(), None, False) for each in self.declared.values() if not each.is_storage)
        yield from ((texture.smallest(), use.handle.kind, filters) for texture, use, filters in self._bound())

    def uses(self) -> list[TextureUse]:
        """The same, as a browser is asked for it."""
        bound = list(self._bound())
        unbound = [each for each in self.declared.values() if not any(each is texture for texture, _, _ in bound)]
        uses = [TextureUse(texture.format, use.place, use.handle.kind, filters) for texture, use, filters in bound]
        return uses + [TextureUse(each.format, each.location) for each in unbound]

    def _bound(self) -> Iterator[tuple[DeclaredTexture, Use, bool]]:
        for pass_ in self._passes:
            samplers = self.samplers(pass_)
            filtered = {each.texture for each in pass_.kernel.sampled if samplers[each.sampler.name].mixes_texels}
            for handle in (each for each in pass_.kernel.textures if pass_.buffer(each) in self.declared):
                yield self.declared[pass_.buffer(handle)], _use(pass_, handle), handle in filtered

    def _filtered(self, pass_: LoadedPass) -> Iterator[tuple[Handle, Sampler]]:
        samplers = self.samplers(pass_)
        for each in pass_.kernel.sampled:
            if samplers[each.sampler.name].mixes_texels and not each.is_gather:
                yield each.texture, samplers[each.sampler.name]

    @cached_property
    def filters(self) -> dict[str, set[Sampler]]:
        """The samplers that mix each texture's texels."""
        filters: dict[str, set[Sampler]] = {}
        for pass_ in self._passes:
            for texture, sampler in self._filtered(pass_):
                filters.setdefault(pass_.buffer(texture), set()).add(sampler)
        return filters

    @cached_property
    def roundings(self) -> dict[str, set[Rounding]]:
        """On the way to each tensor that a pass writes."""
        formats = {each: own.format for own in self.declared.values() for each in own.tensors(range(len(own.levels)))}
        before: dict[str, set[Rounding]] = defaultdict(set)
        stores: dict[str, set[Rounding]] = {}
        for index, step in enumerate(self._steps if formats else ()):
            (reads, writes), is_kernel = self._flow(step), isinstance(step, LoadedPass)
            own = {name: {Rounding(index, name, formats[name])} for name in writes if name in formats and is_kernel}
            taken: set[Rounding] = set()
            for name, axes in reads.items():
                taken |= before[name] | stores.get(name, set())
                if isinstance(step, LoadedPass) and step.kernel.calls("textureBarrier"):  # it may read its own stores
                    taken |= own.get(name, set())
                if axes:
                    taken.add(Rounding(index, name, formats[name], axes, name not in stores))
            for name in writes:
                before[name] |= taken
                stores[name] = own.get(name, set())
        return {name: {each for each in found if each.matters} for name, found in before.items()}

    def _tensors(self, window: WindowSpec, is_single: bool = False) -> list[str]:
        if not (declared := self.declared.get(window.buffer.text)):
            return [window.buffer.text]
        return declared.tensors(_chosen_levels(self._scope, window.part, len(declared.levels) or 1, is_single))

    def _flow(self, step: LoadedPass | Transfer) -> tuple[dict[str, int], list[str]]:
        """What it may read, with the axes along which it filters each, and write. Each mip level counts apart."""
        if isinstance(step, Transfer):
            sources = self._tensors(step.source) if step.source else []
            return dict.fromkeys(sources, 0), self._tensors(step.target)
        kernel, reads, writes = step.kernel, dict[str, int](), list[str]()
        axes: dict[Variable, int] = {texture: texture.kind.dimensions for texture, _ in self._filtered(step)}
        for variable in kernel.resources:
            names = self._tensors(step.window(variable), isinstance(variable, Handle) and bool(variable.kind.access))
            if variable.writable:
                writes += names
            if any(access.reads for access in kernel.accesses(variable)):
                reads |= {name: max(reads.get(name, 0), axes.get(variable, 0)) for name in names}
        return reads, writes


def _use(pass_: LoadedPass, handle: Handle) -> Use:
    window = pass_.window(handle)
    if given := window.offset or window.size:
        raise given.error(f"'{handle.name}' is a texture; pick a part of one with {{texture, mip, layer}}")
    return Use(handle, window.part, pass_.kernel.module.source.place(handle.start))


class Use(Struct, frozen=True):
    """A variable that a pass binds the texture to."""

    handle: Handle
    part: TexturePart | None
    place: Place  # in the shader

    def __str__(self) -> str:
        return f"{self.handle.kind} ({self.place.file}:{self.place.line})"


class DeclaredTexture(Struct, frozen=True):
    """What a config and its shaders say of one texture, and which shapes fit that."""

    name: str
    location: Place
    format: Format
    dimensions: int | None  # None where no pass binds it, so that only its shape tells
    layers: str = ""  # what an axis before the rows counts
    is_storage: bool = False
    is_cube: bool = False
    levels: tuple[_Shape, ...] = ()  # where it has `mips`

    @property
    def type(self) -> DataType:
        """As if it were a buffer. Mip levels are its fields."""
        scalar: DataType = ScalarType(short_name(self.format.dtype))
        arrays = [reduce(ArrayType, reversed(shape), scalar) for shape in self.levels]
        fields = [(f"mip{level}", array, None, None) for level, array in enumerate(arrays)]
        return struct_of("mip levels", list(fields)) if fields else ArrayType(scalar, None)

    def tensors(self, levels: Iterable[int]) -> list[str]:
        return [f"{self.name}.mip{level}" for level in levels] if self.levels else [self.name]

    def shape_of(self, tensor: str, otherwise: _Shape) -> _Shape:
        return dict(zip(self.tensors(range(len(self.levels))), self.levels, strict=False)).get(tensor, otherwise)

    def smallest(self) -> Texture:
        """One of its sort, to ask an engine about."""
        size = 1, 1, {"layers": 6, "samples": SAMPLES}.get(self.layers, 1)
        return self._of_size(size, self.dimensions or 2)

    def _of_size(self, size: Extent, dimensions: int) -> Texture:
        return Texture(self.format, dimensions, size, len(self.levels) or 1, self.layers == "samples", self.is_storage)

    def texture(self, scope: Scope, shape: _Shape, location: Place) -> Texture:
        """`shape` is that of its first level."""
        channels = self.format.channels
        rank = self.rank_of(shape)
        if shape[rank:] not in ((channels,), () if channels == 1 else None) or len(shape) < rank or not all(shape):
            axes = [self.layers, *["depth", "h", "w"][-(self.dimensions or 2) :], str(channels) if channels > 1 else ""]
            wanted = ", ".join(filter(None, axes))
            cause = f"'{self.name}' is a texture of {self.format}, so its shape is [{wanted}] with no size of 0"
            raise ConfigError(f"{cause}, and not {list(shape)}{scope.at()}", location)
        width, height, depth, *_ = [*shape[:rank][::-1], 1, 1]
        if self.layers == "samples" and depth != SAMPLES:
            raise ConfigError(f"'{self.name}' is multisampled, so its shape starts with {SAMPLES}", location)
        return self._of_size((width, height, depth), self.dimensions or min(rank, 2))

    def rank_of(self, shape: _Shape) -> int:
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
    layers = "layers" if has_layers else ""
    if kinds and kinds[0].is_multisampled:
        layers = "samples"
    roles = any(kind.access for kind in kinds), any(kind.is_cube for kind in kinds)
    declared = DeclaredTexture(name, location, format_, kinds[0].dimensions if kinds else None, layers, *roles)
    if like and like.dimensions != 2:  # else its shape tells whether it has layers
        declared = replace(declared, dimensions=like.dimensions)
    return replace(declared, levels=_level_shapes(scope, declared, specs))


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
    texel = uses[0].handle.kind.texel.name if uses else ""
    example = FORMATS[{"u32": "rgba8uint", "i32": "rgba8sint"}.get(texel, "rgba8unorm")]
    if any(isinstance(spec.value, DataFile) and is_png(spec.value, scope.variables) for spec in specs):
        return example
    cause = f"'{name}' is a {uses[0] if uses else 'texture'}, so it needs a `format`, such as {example}"
    raise ConfigError(cause, specs[0].location)


def _level_shapes(scope: Scope, declared: DeclaredTexture, specs: Sequence[TensorSpec]) -> tuple[_Shape, ...]:
    if not (mips := next((spec.mips for spec in specs if spec.mips), None)):
        return ()
    name, count = declared.name, scope.integer(mips, least=1)
    shapes = ((_given_shape(scope, spec), spec) for spec in specs if spec.name in (name, f"{name}.mip0"))
    shape, spec = next(((shape, spec) for shape, spec in shapes if shape is not None), (None, specs[0]))
    if shape is None:
        raise mips.error(f"with `mips`, '{name}' needs the `shape` of its first level")
    texture = declared.texture(scope, shape, spec.location)
    is_single = texture.dimensions == 1 or texture.is_multisampled
    if count > (most := 1 if is_single else max(texture.size[: texture.dimensions]).bit_length()):
        raise mips.error(f"'{name}' can have at most {most} mip level{'s' if most > 1 else ''}{scope.at()}")
    rank = declared.rank_of(shape)
    return tuple((*texture.extent(level)[:rank][::-1], *shape[rank:]) for level in range(count))


def require_channels(spec: TensorSpec, format_: Format, shape: _Shape) -> None:
    """As much of a shape as rounding to the format needs."""
    if format_.channels > 1 and shape[-1:] != (format_.channels,):
        cause = f"'{spec.name}' is a texture of {format_}, so its shape ends in {format_.channels}"
        raise ConfigError(f"{cause}, and this is {list(shape)}", spec.location)


def _given_shape(scope: Scope, spec: TensorSpec) -> _Shape | None:
    return scope.shape_of(spec) if spec.shape else scope.file_shape(spec)


def _sampler_for(scope: Scope, spec: SamplerSpec, handle: Handle) -> Sampler:
    def chosen(word: Word, what: str, choices: Collection[str]) -> str:
        if (text := scope.word(word)) not in choices:
            raise ConfigError(f"unknown {what} '{text}'{did_you_mean(text, choices)}", word.location)
        return text

    if bool(spec.compare) != (handle.kind.name == "sampler_comparison"):
        need = "takes no `compare`" if spec.compare else "needs `compare`, such as less"
        raise ConfigError(f"'{handle.name}' is a {handle.kind}, so it {need}", spec.location)
    lod = scope.numbers(spec.lod) if spec.lod else Sampler().lod
    if spec.lod and not (len(lod) == 2 and 0 <= lod[0] <= lod[1]):
        raise spec.lod.error("`lod` is [least, greatest], from 0 up")
    modes = [chosen(word, "address mode", ADDRESS_MODES) for word in spec.address]
    return Sampler(
        **{key: chosen(word, "filter", FILTERS) for key, word in spec.filters.items()},
        address=(*(modes * 3 if len(modes) == 1 else modes), *Sampler().address)[:3],
        compare=chosen(spec.compare, "comparison", COMPARISONS) if spec.compare else None,
        lod=(lod[0], lod[1]),
    )


def _chosen_levels(scope: Scope, part: TexturePart | None, count: int, is_single: bool) -> range:
    first, given = (part.mip, part.mips) if part else (None, None)
    return _chosen(scope, first, given, count, is_single, "mip level")


def _chosen_layers(scope: Scope, part: TexturePart | None, texture: Texture, is_single: bool) -> range:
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


def _view_for(scope: Scope, name: str, texture: Texture, use: Use, location: Place) -> TextureView:
    """The levels and layers that a variable sees, held to WebGPU's rules for bind groups."""
    kind, part = use.handle.kind, use.part
    layers = _chosen_layers(scope, part, texture, is_single=not (kind.is_array or kind.is_cube))
    if kind.is_cube and part and part.layer and not part.layers:
        layers = range(layers.start, min(layers.start + 6, texture.size[2]))
    has_all_faces = len(layers) % 6 == 0 if kind.is_array else len(layers) == 6
    if kind.is_cube and not (has_all_faces and texture.size[0] == texture.size[1]):
        need = "square faces, and a multiple of 6 layers" if kind.is_array else "square faces, and 6 layers"
        found = f"{len(layers)} of {texture.size[0]} x {texture.size[1]}{scope.at()}"
        raise ConfigError(f"a {use} needs {need}; '{name}' gives it {found}", part.location if part else location)
    return TextureView(texture, _chosen_levels(scope, part, texture.mips, bool(kind.access)), layers)


def _require_apart(views: Mapping[Use, tuple[str, TextureView]], location: Place) -> None:
    """WebGPU lets no other variable see what a dispatch can write."""
    for (one, (name, view)), (other, (other_name, other_view)) in combinations(views.items(), 2):
        overlaps = {*view.levels} & {*other_view.levels} and {*view.layers} & {*other_view.layers}
        if name == other_name and overlaps and (one.handle.writable or other.handle.writable):
            cause = f"'{one.handle.name}' and '{other.handle.name}' get the same part of '{name}', and one can write it"
            raise ConfigError(f"{cause}; WebGPU needs another texture, mip level or layer", location)


def texture_transfers(scope: Scope, spec: Transfer, textures: Mapping[str, Texture]) -> list[Command]:
    """Copies and clears that involve a texture. Each command is for one mip level."""
    ends = [_level_windows(scope, end, textures[end.buffer.text]) for end in spec.ends if end.buffer.text in textures]
    if not spec.source:
        return list(map(Clear, ends[0]))
    if len(ends) == 1:
        return [_with_buffer(scope, spec, spec.source.buffer.text in textures, ends[0])]
    source, target = ([window.texels.description for window in end if window.texels] for end in ends)
    if source != target:
        cause = f"a copy needs the same format and size at both ends{scope.at()}"
        raise ConfigError(f"{cause}; these are {', '.join(source)} and {', '.join(target)}", spec.location)
    if any(one.overlaps(other) for one in ends[0] for other in ends[1]):
        raise ConfigError("the two ends of this copy share a mip level and a layer", spec.location)
    return list(map(Copy, *ends))


def _level_windows(scope: Scope, spec: WindowSpec, texture: Texture) -> list[Window]:
    name, location = spec.buffer.text, spec.buffer.location
    if spec.offset or spec.size:
        raise ConfigError(f"'{name}' is a texture; pick a part of one with {{texture, mip, layer}}", location)
    if texture.format.is_depth or texture.is_multisampled:
        raise ConfigError(f"'{name}' holds depths or several samples, so no pass can copy or clear it", location)
    layers = _chosen_layers(scope, spec.part, texture, is_single=False)
    levels = _chosen_levels(scope, spec.part, texture.mips, is_single=False)
    views = [TextureView(texture, range(level, level + 1), layers) for level in levels]
    return [Window(name, *view.span, location, view) for view in views]


def _with_buffer(scope: Scope, spec: Transfer, is_from_texture: bool, levels: list[Window]) -> Copy:
    """The buffer has the format's own bytes, row after row with no gap."""
    end, texels = spec.ends[is_from_texture], levels[0].texels
    assert texels
    if len(levels) > 1:
        raise ConfigError(f"a copy with a buffer takes one mip level, such as {levels[0].buffer}.mip0", spec.location)
    texel_bytes = texels.texture.format.texel_bytes
    size, offset = texels.span[1] // texels.texture.stride * texel_bytes, scope.integer(end.offset) if end.offset else 0
    if offset % texel_bytes or (end.size and scope.integer(end.size) != size):
        cause = f"these texels take {size:,} bytes of '{end.buffer.text}'{scope.at()}"
        raise ConfigError(f"{cause}, from a multiple of {texel_bytes}", end.buffer.location)
    window = Window(end.buffer.text, offset, size, end.buffer.location)
    return Copy(levels[0], window) if is_from_texture else Copy(window, levels[0])


class Rounding(Struct, frozen=True):
    """One store to a texture that is read again, or one filtering. A reference spells out neither."""

    step: int  # the pass that does it
    tensor: str
    format: Format
    filtered_axes: int = 0  # none for a store
    is_of_input: bool = False  # no pass has written the texels that it filters

    @property
    def matters(self) -> bool:
        return not self.format.is_integer and (self.format.is_narrow or self.filtered_axes > 0)
