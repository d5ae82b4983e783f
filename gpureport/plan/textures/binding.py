"""A case's textures and samplers, and which of them each pass gets."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from gpureport.config.model import TensorSpec, Transfer, WindowSpec
from gpureport.config.names import buffer_of
from gpureport.engines.textures import Texture, TextureView
from gpureport.errors import ConfigError, did_you_mean
from gpureport.numerics.textures.sampling import Sampler
from gpureport.places import Place
from gpureport.plan.browsers import TextureUse
from gpureport.plan.kernels import LoadedPass
from gpureport.plan.scope import Scope, ShapeUnknownError
from gpureport.plan.textures.declared import DeclaredTexture, Shape, Use, declare, given_shape
from gpureport.plan.textures.roundings import Flow, Rounding, roundings_before
from gpureport.plan.textures.samplers import require_filterable, sampler_for
from gpureport.plan.textures.views import chosen_levels, require_apart, view_for
from gpureport.wgsl.analysis.sampled import sampled_in
from gpureport.wgsl.semantics.tree import Handle, Variable
from gpureport.wgsl.types import HandleType


class Textures:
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
        self._with_format = {name for name, own in self._specs.items() if any(spec.format or spec.mips for spec in own)}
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
        for name in sorted(self._with_format - self.declared.keys()):
            self.declared[name] = declare(self._scope, name, self._specs[name], ())

    def sized(self, tensors: Iterable[tuple[str, Shape, Place]]) -> dict[str, Texture]:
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
                    shape = given_shape(self._scope, spec)
                    tensors += [] if shape is None else [(spec.name, shape, spec.location)]
        return self.sized(tensors)

    def samplers(self, pass_: LoadedPass) -> dict[str, Sampler]:
        check, samplers = self._scope.check, {}
        for handle in (each for each in pass_.kernel.handles if each.kind.is_sampler):
            if (name := pass_.buffer(handle)) not in check.samplers:
                place, hint = pass_.kernel.module.source.place(handle.start), did_you_mean(name, check.samplers)
                cause = f"the kernel uses the sampler '{name}' ({place.file}:{place.line}); add it to `samplers`"
                raise ConfigError(cause + hint * hint.endswith("?"), check.location)
            samplers[handle.name] = sampler_for(self._scope, check.samplers[name], handle)
        for texture, sampler, _ in sampled_in(pass_.kernel):
            if samplers[sampler.name].mixes_texels and (declared := self.declared.get(pass_.buffer(texture))):
                require_filterable(self._scope, declared, pass_.buffer(sampler))
        return samplers

    def views(self, pass_: LoadedPass, sized: Mapping[str, Texture]) -> dict[str, TextureView]:
        views = {}
        for handle in (each for each in pass_.kernel.textures if pass_.buffer(each) in sized):
            name, use = pass_.buffer(handle), _use(pass_, handle)
            views[use] = name, view_for(self._scope, name, sized[name], use, self.declared[name].location)
        require_apart(views, pass_.spec.location)
        return {use.handle.name: view for use, (_, view) in views.items()}

    def demands(self) -> Iterator[tuple[Texture, HandleType | None, bool]]:
        """What an engine has to be able to bind: each sort of texture, as which type, and whether to be filtered."""
        yield from ((each.smallest(), None, False) for each in self.declared.values() if not each.is_storage)
        yield from ((texture.smallest(), use.handle.kind, filters) for texture, use, filters in self._bound())

    def uses(self) -> list[TextureUse]:
        """The same, as a browser is asked for it."""
        bound = list(self._bound())
        unbound = self.declared.keys() - {texture.name for texture, _, _ in bound}
        uses = [TextureUse(texture.format, use.place, use.handle.kind, filters) for texture, use, filters in bound]
        return uses + [
            TextureUse(each.format, each.location) for each in self.declared.values() if each.name in unbound
        ]

    def _bound(self) -> Iterator[tuple[DeclaredTexture, Use, bool]]:
        for pass_ in (each for each in self._passes if each.kernel.handles):
            samplers = self.samplers(pass_)
            filtered = {each.texture for each in sampled_in(pass_.kernel) if samplers[each.sampler.name].mixes_texels}
            for handle in (each for each in pass_.kernel.textures if pass_.buffer(each) in self.declared):
                yield self.declared[pass_.buffer(handle)], _use(pass_, handle), handle in filtered

    def _filtered(self, pass_: LoadedPass) -> Iterator[tuple[Handle, Sampler]]:
        samplers = self.samplers(pass_)
        for texture, sampler, is_gather in sampled_in(pass_.kernel):
            if samplers[sampler.name].mixes_texels and not is_gather:
                yield texture, samplers[sampler.name]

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
        return roundings_before(map(self._flow, self._steps), formats) if formats else {}

    def _tensors(self, window: WindowSpec, is_single: bool = False) -> list[str]:
        if not (declared := self.declared.get(window.buffer.text)):
            return [window.buffer.text]
        return declared.tensors(chosen_levels(self._scope, window.part, len(declared.levels) or 1, is_single))

    def _flow(self, step: LoadedPass | Transfer) -> Flow:
        if isinstance(step, Transfer):
            sources = self._tensors(step.source) if step.source else []
            return Flow(dict.fromkeys(sources, 0), self._tensors(step.target), is_copy=True)
        kernel, reads, writes = step.kernel, dict[str, int](), list[str]()
        axes: dict[Variable, int] = {texture: texture.kind.dimensions for texture, _ in self._filtered(step)}
        for variable in kernel.resources:
            names = self._tensors(step.window(variable), isinstance(variable, Handle) and bool(variable.kind.access))
            writes += names * variable.writable
            for name in names if any(access.reads for access in kernel.accesses(variable)) else ():
                reads[name] = max(reads.get(name, 0), axes.get(variable, 0))
        return Flow(reads, writes, reads_own_stores=bool(kernel.calls("textureBarrier")))


def _use(pass_: LoadedPass, handle: Handle) -> Use:
    window = pass_.window(handle)
    if given := window.offset or window.size:
        raise given.error(f"'{handle.name}' is a texture; pick a part of one with {{texture, mip, layer}}")
    return Use(handle, window.part, pass_.kernel.module.source.place(handle.start))
