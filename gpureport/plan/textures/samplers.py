"""The sampler that a variable gets at a shape."""

from collections.abc import Collection

from gpureport.config.model import SamplerSpec, Word
from gpureport.errors import ConfigError, did_you_mean
from gpureport.numerics.textures.sampling import ADDRESS_MODES, COMPARISONS, FILTERS, Sampler
from gpureport.plan.scope import Scope
from gpureport.plan.textures.declared import DeclaredTexture
from gpureport.wgsl.semantics.tree import Handle


def sampler_for(scope: Scope, spec: SamplerSpec, handle: Handle) -> Sampler:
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


def require_filterable(scope: Scope, texture: DeclaredTexture, sampler: str) -> None:
    """Native wgpu filters depths, and no browser does."""
    if texture.format.is_integer or (texture.format.is_depth and scope.check.limits == "webgpu"):
        cause = f"'{sampler}' is used on '{texture.name}', and WebGPU allows no linear filter on {texture.format}"
        raise ConfigError(cause, scope.check.samplers[sampler].location)
