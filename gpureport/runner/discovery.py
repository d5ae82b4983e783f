"""Finds the machine's adapters through a worker, and says what is wrong when the wanted ones are missing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpureport.engines.simulator import adapter as simulator
from gpureport.results.adapters import Adapter
from gpureport.results.cases import Case, run_error
from gpureport.runner.messages import Done, Lost, Task
from gpureport.runner.pool import Pool
from gpureport.runner.selection import choose, matching


@dataclass(frozen=True)
class Discovery:
    listed: list[Adapter]
    chosen: list[Adapter]
    errors: list[Case]


def start_discovery(pool: Pool, use: Sequence[str] = (), require: Sequence[str] = ()) -> Callable[[], Discovery]:
    """The workers load their drivers while the caller plans. The pool is busy until the result is asked for."""
    if use and all(matching(selector, [simulator.ADAPTER]) for selector in (*use, *require)):
        return lambda: Discovery([], [simulator.ADAPTER], [])  # no driver is asked
    listing = pool.call_on_each(Task("gpureport.engines.webgpu.adapters:list_adapters"))
    return lambda: _discovery(pool, listing(), use, require)


def _discovery(pool: Pool, outcome: Done | Lost, use: Sequence[str], require: Sequence[str]) -> Discovery:
    if not isinstance(outcome, Done):
        error = run_error("no-adapter", f"no adapter: while listing them, {outcome.message}", outcome.detail)
        return Discovery([], [], [] if pool.interrupted else [error])
    listed: list[Adapter] = outcome.value
    known = [*listed, simulator.ADAPTER]
    chosen = choose(known, use)
    real = [selector for selector in use if not matching(selector, [simulator.ADAPTER])]
    problems = (
        {}
        if chosen and (not real or choose(listed, real))
        else {"no-adapter": f"no adapter matches '{', '.join(use)}'" if use and listed else "no adapter was found"}
    )
    for selector in require if chosen else ():
        if not any(adapter in chosen for adapter in matching(selector, known)):
            why = "is not among those chosen to run" if matching(selector, known) else "was not found"
            problems[f"required-adapter[{selector}]"] = f"the required adapter '{selector}' {why}"
    if not problems:
        return Discovery(listed, chosen, [])
    causes = pool.call(Task("gpureport.engines.webgpu.vulkan.diagnosis:likely_causes"))
    notes = [f"likely cause: {cause}" for cause in causes.value[:3]] if isinstance(causes, Done) else []
    if listed:
        names = ", ".join(f"{adapter.label} ({adapter.backend}, {adapter.device_type})" for adapter in listed)
        notes.append(
            f"this machine has {names}" + "; OpenGL runs only with --adapter opengl" * (not chosen and not use)
        )
    return Discovery(listed, chosen, [run_error(name, "; ".join([text, *notes])) for name, text in problems.items()])
