"""What a run is asked to do beyond its config, and the command that asks the same for one case."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpureport.config.loader import DEFAULT_NAMES
from gpureport.config.model import Config
from gpureport.errors import display_path
from gpureport.results.adapters import SIMULATOR
from gpureport.results.cases import Case
from gpureport.results.causes import Inquiry
from gpureport.results.report import Report


@dataclass(frozen=True, kw_only=True)
class Options:
    """Where one is not set, the config decides."""

    filter: str | None = None
    use: Sequence[str] = ()
    require: Sequence[str] = ()
    shard: tuple[int, int] | None = None
    seed: int | None = None
    timeout_s: float | None = None
    budget: float = 1.0
    quick: bool = False
    strict: bool = False
    tries_fixes: bool = True
    machine: str | None = None
    accepted: Sequence[Path] = ()  # the files that were named, for rerun commands
    against: Config | None = None
    earlier: Mapping[str, Report] = field(default_factory=dict)  # whose results may be reused, by their files
    reuse: Path | None = None  # where those were to be found, if that was named
    out: Path | None = None  # where the arrays of failing cases are saved
    finds_causes: bool = True

    def seed_for(self, config: Config) -> int:
        return config.seed if self.seed is None else self.seed

    def timeout_for(self, config: Config) -> float:
        return self.timeout_s or config.timeout_s


def rerun_of(case: Case, config: Config, options: Options) -> str:
    adapter = case.adapter if options.use or case.adapter == SIMULATOR else None
    base_path = options.against.path if options.against and any(each.change for each in case.told) else None
    base, accepted = display_path(base_path) if base_path else None, list(map(display_path, options.accepted))
    if config.is_mapping:  # no command can name it
        given = {"filter": case.id, "adapter": adapter, "seed": options.seed, "timeout": options.timeout_s}
        given |= {"budget": None if options.budget == 1 else options.budget, "quick": options.quick or None}
        given |= {"against": base, "accepted": accepted[0] if accepted else None}
        arguments = [f"{name}={value!r}" for name, value in given.items() if value is not None]
        return f"gpureport.run({', '.join(['config', *arguments])})"
    words, seed = ["gpureport", *_naming(case, config)], options.seed_for(config)
    words += ["--against", base] if base else []
    words += [word for path in accepted for word in ("--accepted", path)]
    words += ["--adapter", adapter] if adapter else []
    words += ["--seed", str(seed)] if seed or config.seed else []
    words += ["--timeout", f"{options.timeout_s:g}"] if options.timeout_s else []
    words += ["--budget", str(options.budget).removesuffix(".0")] if options.budget != 1 else []
    return shlex.join([*words, "--quick"] if options.quick else words)


def trace_of(case: Case, inquiry: Inquiry, config: Config, options: Options) -> str:
    if config.is_mapping or not (case.finding and inquiry.element):
        return ""
    words, seed = ["gpureport", "trace", *_naming(case, config)], options.seed_for(config)
    words += ["--element", inquiry.element]
    words += ["--subgroup-size", str(inquiry.subgroup_size)] if inquiry.subgroup_size else []
    words += ["--values", case.finding.values] if case.finding.values else []
    return shlex.join([*words, "--seed", str(seed)] if seed or config.seed else words)


def _naming(case: Case, config: Config) -> list[str]:
    path = display_path(config.path) if config.path else DEFAULT_NAMES[0]
    return [*(["-c", path] if path != DEFAULT_NAMES[0] else []), "-k", case.id]
