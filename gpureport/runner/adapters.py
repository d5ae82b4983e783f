"""Finds the machine's adapters through a worker, picks those that selectors name, and says why any is missing."""

from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct

from gpureport.engines import simulator
from gpureport.records import replace
from gpureport.results.adapters import SIMULATOR, Adapter
from gpureport.results.cases import Case, run_error
from gpureport.runner.messages import Done, Lost, Task
from gpureport.runner.pool import Pool

_BACKEND_SPELLINGS = {"gl": "opengl", "gles": "opengl", "dx12": "d3d12"}


class Discovery(Struct, frozen=True):
    listed: list[Adapter]
    chosen: list[Adapter]
    errors: list[Case]


def start_discovery(pool: Pool, use: Sequence[str] = (), require: Sequence[str] = ()) -> Callable[[], Discovery]:
    """A worker loads the drivers while the caller plans. The pool is busy until the result is asked for."""
    if use and all(matching(selector, [simulator.ADAPTER]) for selector in (*use, *require)):
        return lambda: Discovery([], [simulator.ADAPTER], [])  # no driver is asked
    listing = pool.start(Task("gpureport.engines.webgpu.adapters:list_adapters"))
    return lambda: _discovery(pool, listing(), use, require)


def _discovery(pool: Pool, outcome: Done | Lost, use: Sequence[str], require: Sequence[str]) -> Discovery:
    if not isinstance(outcome, Done):
        error = run_error("no-adapter", f"no adapter: while listing them, {outcome.message}", outcome.detail)
        return Discovery([], [], [] if pool.interrupted else [error])
    listed: list[Adapter] = outcome.value
    known = [*listed, simulator.ADAPTER]
    chosen = choose(known, use)
    real = [selector for selector in use if not matching(selector, [simulator.ADAPTER])]
    problems = {}
    if not chosen or (real and not choose(listed, real)):
        problems["no-adapter"] = f"no adapter matches '{', '.join(use)}'" if use and listed else "no adapter was found"
    for selector in require:
        if chosen and not any(adapter in chosen for adapter in matching(selector, known)):
            why = "is not among those chosen to run" if matching(selector, known) else "was not found"
            problems[f"required-adapter[{selector}]"] = f"the required adapter '{selector}' {why}"
    if not problems:
        return Discovery(listed, chosen, [])
    causes = pool.call(Task("gpureport.engines.webgpu.vulkan:likely_causes"))
    notes = [f"likely cause: {cause}" for cause in causes.value[:3]] if isinstance(causes, Done) else []
    if listed:
        names = ", ".join(f"{adapter.label} ({adapter.backend}, {adapter.device_type})" for adapter in listed)
        notes.append(f"this machine has {names}")
        if not (chosen or use):
            notes.append("OpenGL runs only with --adapter opengl")
    return Discovery(listed, chosen, [run_error(name, "; ".join([text, *notes])) for name, text in problems.items()])


def matching(selector: str, adapters: Sequence[Adapter]) -> list[Adapter]:
    """An OpenGL adapter is usually a second view of another, so only a selector that singles it out picks it."""
    word = selector.strip().casefold()
    if word == SIMULATOR:
        return [adapter for adapter in adapters if adapter.label == SIMULATOR]
    adapters = [adapter for adapter in adapters if adapter.label != SIMULATOR]  # only its own name picks it
    if word in ("all", "selected"):
        return [adapter for adapter in adapters if word == "all" or adapter.selected]
    if by_backend := [a for a in adapters if a.backend.casefold() == _BACKEND_SPELLINGS.get(word, word)]:
        return by_backend
    if word in ("hardware", "software"):
        return [adapter for adapter in _without_opengl(adapters) if adapter.is_software == (word == "software")]
    if exact := [adapter for adapter in adapters if adapter.label == word]:
        return exact
    named = [adapter for adapter in adapters if word == adapter.vendor.casefold() or word in adapter.label]
    return _without_opengl(named) or [adapter for adapter in named if word != adapter.vendor.casefold()]


def choose(adapters: Sequence[Adapter], use: Sequence[str]) -> list[Adapter]:
    if not use:
        return [adapter for adapter in _without_opengl(adapters) if adapter.label != SIMULATOR]
    labels = {adapter.label for selector in use for adapter in matching(selector, adapters)}
    return [adapter for adapter in adapters if adapter.label in labels]


def _without_opengl(adapters: Sequence[Adapter]) -> list[Adapter]:
    return [adapter for adapter in adapters if adapter.backend != "OpenGL"]


def with_subgroup_sizes(pool: Pool, adapters: Iterable[Adapter]) -> list[Adapter]:
    """wgpu does not report them, so they are measured. An adapter whose driver fails at it is listed with no size."""
    return [replace(adapter, subgroup_size=_subgroup_size(pool, adapter)) for adapter in adapters]


def _subgroup_size(pool: Pool, adapter: Adapter) -> int | None:
    if "subgroup" not in adapter.features:
        return None
    outcome = pool.call(Task("gpureport.engines.opening:subgroup_size_of", (adapter.label,), adapter=adapter.label))
    return outcome.value if isinstance(outcome, Done) else None
