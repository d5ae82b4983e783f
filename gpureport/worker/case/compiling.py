"""Has an engine compile a case's kernels, and tells a gap in the engine from a mistake in the shader."""

import contextlib
from collections.abc import Iterable
from functools import lru_cache

from gpureport.config.model import Pass
from gpureport.engines import tint
from gpureport.engines.interface import CompilerCrashError, Engine, RefusedError
from gpureport.errors import ShaderError
from gpureport.plan.kernels import load_source
from gpureport.plan.scope import Scope
from gpureport.results.adapters import SIMULATOR
from gpureport.results.cases import Finding
from gpureport.wgsl.analysis.extensions import experimental_extensions
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_directives
from gpureport.worker.case import compiler_crashes


def experimental_skip(scope: Scope, passes: Iterable[Pass]) -> Finding | None:
    if not (names := [name for spec in passes for name in _experimental(load_source(scope, spec.wgsl, spec))]):
        return None
    return Finding(
        kind="unsupported", message=f"needs the experimental extension {names[0]}, which nothing here can run"
    )


@lru_cache(256)
def _experimental(source: Source) -> list[str]:
    return experimental_extensions(parse_directives(source))


def gap_in(engine: Engine, kernels: Iterable[Kernel]) -> str | None:
    """What the engine lacks for a kernel that is valid. Raises ShaderError for one that is not."""
    gaps = [_gap(engine, kernel) for kernel in kernels]
    return next(filter(None, gaps), None)


@lru_cache(256)
def _gap(engine: Engine, kernel: Kernel) -> str | None:
    for override in kernel.unset_overrides:
        cause = f"override '{override.name}' has no value; set it under `overrides`"
        raise ShaderError(cause, kernel.module.source.place(override.start))
    if engine.adapter.label == SIMULATOR:  # it has no pipelines, so it would run what no device can create
        with contextlib.suppress(tint.NoTintError):
            _raise_for(tint.override_refusal_of(kernel))
    try:
        compiler_crashes.prepare(engine, kernel)
    except RefusedError as error:
        with contextlib.suppress(tint.NoTintError):
            if error.is_engines_fault or tint.builds_pipeline(kernel):
                return f"{error.cause} ({error.location})" if error.location else error.cause
            if isinstance(error, CompilerCrashError):
                refusal = tint.refusal_of(kernel.module.source) or tint.pipeline_refusal_of(kernel)
                _raise_for(refusal, f"wgpu cannot compile it either: {error.cause}\n{error.detail}".rstrip())
        raise
    return None


def _raise_for(refusal: tint.Refusal | None, detail: str = "") -> None:
    if refusal:
        raise ShaderError(str(refusal), refusal.places[0].location, detail)
