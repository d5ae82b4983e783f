"""Runs checks from Python, for example in pytest."""

import math
import numbers
import operator
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gpureport.config.loader import load_base, load_config, mapping_config
from gpureport.config.model import Config
from gpureport.errors import ConfigError, did_you_mean
from gpureport.plan.accepted import with_accepted
from gpureport.records import replace
from gpureport.report import causes
from gpureport.report.evidence import place_line
from gpureport.report.files import clear_reports, earlier_reports, prepare_folder, write_reports
from gpureport.report.findings import Group, group_findings
from gpureport.report.text import one_line
from gpureport.results.adapters import Adapter
from gpureport.results.cases import MAX_PLACES, Case, Finding
from gpureport.results.identity import label_of
from gpureport.results.report import Report
from gpureport.runner.options import Options
from gpureport.runner.pool import Pool, default_jobs
from gpureport.runner.suite import Suite

__all__ = ["Adapter", "Case", "ConfigError", "Finding", "Report", "assert_passed", "run"]


def run(
    config: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    *,
    check: str | None = None,
    filter: str | None = None,
    adapter: str | Sequence[str] = (),
    require: str | Sequence[str] = (),
    seed: int | None = None,
    timeout: float | None = None,
    budget: float = 1.0,
    jobs: int | None = None,
    quick: bool = False,
    strict: bool = False,
    accepted: str | os.PathLike[str] | None = None,
    against: str | os.PathLike[str] | None = None,
    reuse: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Report:
    """Runs a config, or only the `check` of it with that name. Reports are written only if `out` is given.

    `config` is a file, or a mapping with a file's keys. With none, it is gpureport.yml in the working folder, or else
    the built-in checks. The other arguments are the flags of `gpureport run`. A bad config raises `ConfigError`.
    """
    if out == "":
        raise ConfigError("`out` is empty; name a folder, or leave it out to write no reports")
    folder, base, reusable = (None if path is None else Path(path) for path in (out, against, reuse))
    earlier = earlier_reports(reusable, base, folder)
    if folder:
        clear_reports(folder)
    for name, number, least in (("seed", seed, 0), ("timeout", timeout, 0.001), ("jobs", jobs, 1)):
        if number is not None and not least <= number < math.inf:
            raise ConfigError(f"`{name}` must be at least {least:g}")
    if not (isinstance(budget, numbers.Real) and 0 < budget < math.inf):
        raise ConfigError(f"`budget` must be a finite number above 0, not {budget!r}")
    if folder:
        prepare_folder(folder)
    options = Options(
        filter=filter or None,
        use=_listed(adapter),
        require=_listed(require),
        seed=None if seed is None else operator.index(seed),  # it may be one of NumPy's integers
        timeout_s=timeout,
        budget=float(budget),
        quick=quick,
        strict=strict,
        accepted=[] if accepted is None else [Path(accepted)],
        against=base and load_base(base),
        earlier=earlier,
        reuse=reusable,
        out=folder,
    )
    with Pool(jobs or default_jobs()) as pool:
        if isinstance(config, Mapping):
            loaded = mapping_config(config)
        else:
            loaded = load_config(None if config is None else Path(config))
        loaded = with_accepted(loaded, options.accepted)
        report = Suite(loaded if check is None else _only(loaded, check), options, pool).run()
    if folder:
        write_reports(report, folder)
    return report


def assert_passed(report: Report) -> None:
    """Raises AssertionError with each finding, its lines and its rerun command, unless the run is green."""
    __tracebackhide__ = True
    if not report.passed:
        raise AssertionError("\n".join(map(_described, group_findings(report.cases))))


def _described(group: Group) -> str:
    case, places = group.lead, map(place_line, group.finding.places[:MAX_PLACES])
    clues = (one_line(f"{label}: {text}") for label, text in causes.facts(group.finding.inquiry, case.id))
    return "\n  ".join(filter(None, [f"{case.id}: {case.kind}: {case.message}", *places, *clues, case.rerun]))


def _only(config: Config, name: str) -> Config:
    """A captured check goes by its name without the digest too."""
    chosen = tuple(check for check in config.checks if name in (check.name, label_of(check.name)))
    left_out = tuple(each for each in config.left_out if name in (each.kernel, label_of(each.kernel)))
    programs = tuple(each for each in config.programs if each.name == name)
    if not (chosen or left_out or programs):
        raise ConfigError(f"there is no check '{name}'{did_you_mean(name, [check.name for check in config.checks])}")
    kernels = [name, *(check.kernel or check.name for check in chosen), *(each.kernel for each in left_out)]
    acceptances = tuple(each for each in config.acceptances if programs or any(map(each.applies_to, kernels)))
    return replace(config, checks=chosen, left_out=left_out, programs=programs, acceptances=acceptances)


def _listed(selectors: str | Sequence[str]) -> Sequence[str]:
    return [selectors] if isinstance(selectors, str) else selectors
