"""The first stage: reads and compiles a case's kernels, and holds them to the limits of browsers and the adapter."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import lru_cache
from itertools import chain

from msgspec import Struct

from gpureport.case.context import Context
from gpureport.case.evidence import Evidence
from gpureport.case.remarks import Remark, Topic
from gpureport.case.trial.model import Arrangement
from gpureport.config.model import SUBGROUP_SIZES, kernel_passes
from gpureport.engines import tint
from gpureport.engines.interface import CompilerCrashError, Engine, RefusedError
from gpureport.errors import ShaderError, UserError
from gpureport.plan import limits
from gpureport.plan.kernels import load_source
from gpureport.plan.limits import BadBinding, Need
from gpureport.results.adapters import SIMULATOR
from gpureport.runner.messages import Lost
from gpureport.wgsl.analysis.extensions import experimental_extensions, matrix_extensions
from gpureport.wgsl.comments import comments_of
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.source import Source
from gpureport.wgsl.syntax.parser import parse_directives


class CompilerWatch(Struct, frozen=True):
    """Lets the parent keep from the compiler a kernel that ended an earlier worker."""

    crashes: Mapping[str, Lost]  # by the key of the kernel
    compiling: Callable[[str], AbstractContextManager[None]]  # takes that key


WATCH: ContextVar[CompilerWatch | None] = ContextVar("watch", default=None)  # a worker sets it for each task


def load(context: Context) -> bool:
    """Whether the case can run. Where it cannot, the evidence says why. Raises UserError."""
    if missing := context.check.requires - context.engine.features:
        with contextlib.suppress(UserError):  # `requires` also excuses a shader that nothing here can read
            context.is_read = bool(context.kernels)
        for_matrices = _needs_simulator_for_matrices(context) if context.is_read else None
        context.note(for_matrices or Remark(Topic.LACKS_FEATURES, tuple(sorted(missing))))
        return False
    for spec in kernel_passes(context.passes):
        if names := _experimental(load_source(context.scope, spec.wgsl, spec)):
            context.note(Remark(Topic.EXPERIMENTAL_EXTENSION, (names[0],)))
            return False
    context.is_read = bool(context.kernels)
    context.comments = tuple(each for kernel in context.kernels for each in comments_of(kernel.module.source))
    return _can_run(context)


@lru_cache(256)
def _experimental(source: Source) -> list[str]:
    return experimental_extensions(parse_directives(source))


def _can_run(context: Context) -> bool:
    engine, blueprint = context.engine, context.blueprint
    needs = [
        *chain.from_iterable(map(limits.kernel_needs, context.kernels)),
        *limits.buffer_needs(blueprint, context.maker.arranger.known_sizes()),
        *limits.texture_needs(blueprint.textures.known),
    ]
    lacks = {engine.lacking(*each) for each in blueprint.textures.demands()} | (blueprint.features - engine.features)
    if not _is_within_browsers_limits(context, needs):
        return False
    missing = tuple(sorted(filter(None, lacks)))
    obstacle: Evidence | None = (
        _needs_simulator_for_matrices(context)
        or (Remark(Topic.LACKS_FEATURES, missing) if missing else None)
        or limits.over_adapter(needs, engine.adapter.limits)
        or _gap(context)
        or _subgroup_size_left_out(context)
    )
    if obstacle:
        context.note(obstacle)
    elif names := _matrix_extensions(context):
        context.note(Remark(Topic.MATRICES_ONLY_SIMULATED, names))
        is_free = any(kernel.matrix_uses and not kernel.required_subgroup_size for kernel in context.kernels)
        if is_free and context.check.subgroup_sizes == SUBGROUP_SIZES:
            context.note(Remark(Topic.MATRICES_AT_ONE_SIZE, amount=blueprint.subgroup_sizes[0], probe="subgroups"))
    return not obstacle


def _matrix_extensions(context: Context) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for kernel in context.kernels for name in matrix_extensions(kernel.module)))


def _needs_simulator_for_matrices(context: Context) -> Remark | None:
    names = _matrix_extensions(context)
    return Remark(Topic.MATRICES_NEED_SIMULATOR, names) if names and context.request.adapter != SIMULATOR else None


def can_run_arrangement(context: Context, arrangement: Arrangement) -> bool:
    """For the sizes and dispatches that are known only once a trial is made."""
    blueprint, dispatches, sizes = context.blueprint, arrangement.dispatches, arrangement.sizes
    needs = [
        *limits.buffer_needs(blueprint, sizes),
        *limits.dispatch_needs(blueprint, dispatches, sizes),
        *limits.texture_needs(arrangement.textures),
    ]
    bindings = list(limits.bad_bindings(blueprint, dispatches, context.engine.adapter.limits))
    if not _is_within_browsers_limits(context, needs, [each for each in bindings if each.is_fault]):
        return False
    misaligned = next((each for each in bindings if not each.is_fault), None)
    if obstacle := misaligned or limits.over_adapter(needs, context.engine.adapter.limits):
        context.note(obstacle)
    return not obstacle


def _is_within_browsers_limits(context: Context, needs: Sequence[Need], bindings: Sequence[BadBinding] = ()) -> bool:
    """Or is to go on all the same, since an entry may tolerate that fault and must not hide others."""
    if context.check.limits != "webgpu":
        return True
    if fault := bindings[0] if bindings else limits.over_browsers(needs, context.engine.adapter.limits):
        context.note(fault)
    return not fault or context.tolerates_failures


def _subgroup_size_left_out(context: Context) -> Remark | None:
    allowed = context.check.subgroup_sizes
    for kernel in (kernel for kernel in context.kernels if kernel.subgroup_uses):
        size = kernel.required_subgroup_size or context.conditions.subgroup_size
        if size not in allowed and allowed != SUBGROUP_SIZES:
            return Remark(Topic.OTHER_SUBGROUP_SIZE, amount=size)
        context.tally.subgroup_sizes.add(size)
    return None


def _gap(context: Context) -> Remark | None:
    if not (gap := gap_in(context.engine, context.kernels)):
        return None
    return Remark(Topic.BEYOND_SIMULATOR if context.request.adapter == SIMULATOR else Topic.BEYOND_WGPU, why=gap)


def gap_in(engine: Engine, kernels: Iterable[Kernel]) -> str | None:
    """The engine's message about a kernel that is valid. Raises ShaderError for one that is not."""
    said = [_message_about(engine, kernel) for kernel in kernels]
    return next(filter(None, said), None)


@lru_cache(256)
def _message_about(engine: Engine, kernel: Kernel) -> str | None:
    for override in kernel.unset_overrides:
        cause = f"override '{override.name}' has no value; set it under `overrides`"
        raise ShaderError(cause, kernel.module.source.place(override.start))
    if engine.adapter.label == SIMULATOR:  # it has no pipelines, so it would run what no device can create
        with contextlib.suppress(tint.NoTintError):
            _raise_for(tint.override_refusal_of(kernel))
    try:
        _prepare(engine, kernel)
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


def _prepare(engine: Engine, kernel: Kernel) -> None:
    """As `Engine.prepare`, under the watch."""
    if not (watch := WATCH.get()):
        return engine.prepare(kernel)
    identity = engine.adapter.label, kernel.module.source.text, kernel.entry.name, kernel.overrides
    key = hashlib.sha256(ascii(identity).encode()).hexdigest()
    if lost := watch.crashes.get(key):
        place = kernel.module.source.place(kernel.entry.syntax.name.start).location
        raise CompilerCrashError(f"the compiler crashed, and {lost.message}", place, lost.detail)
    with watch.compiling(key):
        return engine.prepare(kernel)
