"""Joins the reports of shards and of machines into one, which is red where a machine's shards do not make a whole."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpureport.errors import ConfigError
from gpureport.results import comparison, coverage, proofs
from gpureport.results.adapters import SIMULATOR
from gpureport.results.cases import RUN_ADAPTER, Case, run_error
from gpureport.results.report import Report, parse_shard
from gpureport.results.reuse_notes import with_reuse_summed
from gpureport.results.verdict import conclude, strictly

_NAME_YOUR_MACHINES = "if these are different machines, give each a --machine NAME"

# What every shard of a machine must share, or the shards were not dealt from the same cases.
_SHARED_SETTINGS = {
    "config_hash": "config",
    "seed": "seed",
    "budget": "--budget factor",
    "quick": "--quick setting",
    "strict": "--strict setting",
    "filter": "-k filter",
    "gpureport": "version of gpureport",
}


@dataclass(frozen=True)
class MergeInput:
    name: str  # the file, for messages
    report: Report

    @property
    def shard(self) -> tuple[int, int]:
        """Its index and the number of shards. A whole run is 1 of 1."""
        if not (parsed := parse_shard(self.report.shard or "1/1")):
            raise ConfigError(f"{self.name}: 'shard' is {self.report.shard!r}, not I/N with I from 1 to N")
        return parsed

    @property
    def labels(self) -> tuple[str, ...]:
        labels = sorted(adapter.label for adapter in self.report.adapters)
        # The simulator joins only those shards in which another adapter had to skip a case.
        return tuple([label for label in labels if label != SIMULATOR] or labels)

    @property
    def cases(self) -> list[Case]:
        return [case for case in self.report.cases if not case.is_run_error]


_Machine = list[MergeInput]  # its shards in order, or its whole runs


def merge(sources: Sequence[MergeInput], strict: bool = False) -> Report:
    """One report for all. It does not depend on the order of the sources."""
    machines = _machines(sources)
    names = _machine_names(machines)
    label_uses = Counter(label for machine in machines for label in _labels(machine))
    parts = []
    for machine, name in zip(machines, names, strict=True):
        part = _join_shards(machine, machines)
        if strict:
            part = replace(part, strict=True, cases=tuple(map(strictly, part.cases)))
        if len(machines) > 1:
            if part.shard is not None and part.complete:
                # As if it had run whole: what passed on other machines says nothing of this one.
                part = conclude(replace(part, shard=None))
            renamed = {label for label in _labels(machine) if part.machine_named or label_uses[label] > 1}
            part = _set_apart(part, name, renamed)
        parts.append(part)
    whole = _join_machines(parts)
    # The rules for a whole run would mislead on part of one, which is red already.
    return conclude(whole) if whole.complete else whole


def is_another_machine(report: Report, merged: Report) -> bool:
    """Whether it cannot be a rerun of a part of `merged`. Host names prove nothing, since every job has its own."""
    if report.machine_named:
        return f", {report.machine}, " not in f", {merged.machine}, "
    ours, theirs = ({adapter.label.partition("@")[0] for adapter in each.adapters} for each in (report, merged))
    is_same_platform = report.os in merged.os.split(", ") and report.arch in merged.arch.split(", ")
    return not is_same_platform or ours.isdisjoint(theirs)


def vanished_case(earlier: Report, report: Report) -> Case | None:
    """A case that a green `report` would hide: one that was red, or else one that it lacks."""
    present = {case.id for case in report.cases}
    cases = (case for case in earlier.cases if not case.is_run_error)
    return next((case for case in cases if case.is_red or case.id not in present), None)


def _machines(sources: Sequence[MergeInput]) -> list[_Machine]:
    machines: dict[Hashable, _Machine] = defaultdict(list)
    for source in sorted(sources, key=lambda source: (source.shard, source.name)):
        machines[_identity(source)].append(source)
    return [machines[identity] for identity in sorted(machines, key=repr)]


def _identity(source: MergeInput) -> Hashable:
    report = source.report
    if report.machine_named:
        return "named", report.machine
    if report.shard is not None:
        # Each shard runs on a fresh runner with a host name of its own.
        return "shards", report.os, report.arch, source.labels
    drivers = sorted((adapter.label, adapter.driver) for adapter in report.adapters)
    return "whole", report.os, report.arch, report.machine, tuple(drivers)


def _labels(machine: _Machine) -> set[str]:
    return {label for source in machine for label in (*source.labels, *(case.adapter for case in source.cases))}


def _machine_names(machines: list[_Machine]) -> list[str]:
    """Host names change from job to job and would change the ids, so the platform comes first where it will do."""
    reports = [machine[0].report for machine in machines]
    platforms = Counter((report.os, report.arch) for report in reports)
    names: list[str] = []
    for report in reports:
        by_platform = not report.machine_named and platforms[report.os, report.arch] == 1
        base = f"{report.os}-{report.arch}" if by_platform else report.machine
        numbered = (f"{base}-{number}" for number in itertools.count(2))
        names.append(next(name for name in itertools.chain([base], numbered) if name not in names))
    return names


def _join_shards(machine: _Machine, machines: list[_Machine]) -> Report:
    gaps = [*_missing(machine, machines), *_unfinished(machine), *_mismatched(machine)]
    cases: dict[str, Case] = {}
    for source in machine:
        for case in source.report.cases:
            # `_unfinished` says it again, with the file's name. Of a repeated case, a red outcome is kept.
            if case.id != f"{RUN_ADAPTER}/incomplete" and (case.id not in cases or case.is_red):
                cases[case.id] = case
    reports = [source.report for source in machine]
    return replace(
        _summed(reports, reports[0]),
        machine=", ".join(dict.fromkeys(report.machine for report in reports)),
        complete=not gaps,
        proofs=proofs.joined((report.proofs for report in reports), are_shards=True),
        adapters=tuple({adapter.label: adapter for report in reports for adapter in report.adapters}.values()),
        cases=(*cases.values(), *gaps, *_repeated(machine)),
        notes=tuple(note for report in reports for note in report.notes),
    )


def _summed(parts: list[Report], into: Report) -> Report:
    """With the fields that shards and machines add up alike."""
    is_alike = all(part.digests == parts[0].digests for part in parts)
    return replace(
        into,
        notice=" ".join(dict.fromkeys(part.notice for part in parts if part.notice)),
        planned=sum(part.planned for part in parts),
        seconds=sum(part.seconds for part in parts),
        benchmarks=tuple(benchmark for part in parts for benchmark in part.benchmarks),
        host_bandwidth=next((part.host_bandwidth for part in parts if part.host_bandwidth), ()),
        coverage=coverage.joined(file for part in parts for file in part.coverage),
        acceptances=tuple(dict.fromkeys(each for part in parts for each in part.acceptances)),
        stale=(),
        against=comparison.joined(part.against for part in parts),
        marks={name: each for part in parts for name, each in part.marks.items()},
        digests=parts[0].digests if is_alike else {},
    )


def _set_apart(part: Report, name: str, renamed: set[str]) -> Report:
    """Give one machine's adapters and run errors names that no other machine has."""

    def column(label: str) -> str:
        return f"{label}@{name}" if label in renamed else label

    def moved(case: Case) -> Case:
        if not case.is_run_error:
            label = column(case.adapter)
            return replace(case, adapter=label, id=label + case.id.removeprefix(case.adapter))
        return replace(case, id=f"{case.id}@{name}", check=f"{case.check}@{name}")

    return replace(
        part,
        adapters=tuple(replace(adapter, label=column(adapter.label)) for adapter in part.adapters),
        cases=tuple(map(moved, part.cases)),
        benchmarks=tuple(replace(benchmark, adapter=column(benchmark.adapter)) for benchmark in part.benchmarks),
    )


def _join_machines(parts: list[Report]) -> Report:
    def joined(field: str) -> str:
        return ", ".join(dict.fromkeys(getattr(part, field) for part in parts))

    processors = {part.processor for part in parts} - {""}
    whole = replace(
        _summed(parts, Report()),
        os=joined("os"),
        arch=joined("arch"),
        machine=joined("machine"),
        machine_named=len(parts) == 1 and parts[0].machine_named,
        seed=parts[0].seed,
        config=joined("config"),
        config_hash=joined("config_hash"),
        complete=all(part.complete for part in parts),
        budget=min(part.budget for part in parts),
        quick=any(part.quick for part in parts),
        strict=all(part.strict for part in parts),
        filter=next((part.filter for part in parts if part.filter is not None), None),
        adapters=tuple(adapter for part in parts for adapter in part.adapters),
        processor=min(processors) if len(processors) == 1 else "",
        merged=True,
        proofs=proofs.joined((part.proofs for part in parts), are_shards=False),
        notes=tuple(dict.fromkeys([*(note for part in parts for note in part.notes), *_differences(parts)])),
    )
    cases = [case for part in parts for case in part.cases]
    whole = replace(whole, notes=with_reuse_summed(whole.notes, cases))
    if whole.is_whole:
        # An entry that passes on one machine may still be needed on another: `conclude` judges it afresh.
        cases = [case for case in cases if not case.id.startswith(f"{RUN_ADAPTER}/stale-known[")]
    # Each check's shapes come back together, whichever shards they were dealt to.
    order = {check: index for index, check in enumerate(dict.fromkeys(case.check for case in cases))}
    return replace(whole, cases=tuple(sorted(cases, key=lambda case: (case.is_run_error, order[case.check]))))


def _differences(parts: list[Report]) -> Iterator[str]:
    """Machines may well run different settings, such as a larger config on a GPU, but the reader should know."""
    for field, what in _SHARED_SETTINGS.items():
        if len({getattr(part, field) for part in parts}) > 1:
            yield f"The machines did not all run the same {what}."
    if len({part.hook_shaders_hash for part in parts} - {""}) > 1:
        yield "The machines did not all get the same shaders from hooks."
    measured = [part.machine for part in parts if part.host_bandwidth]
    if measured and len(parts) > 1:
        yield f"The host bandwidth is that of {measured[0]}."


def _missing(machine: _Machine, machines: list[_Machine]) -> Iterator[Case]:
    count = max(source.shard[1] for source in machine)
    present = {source.shard[0] for source in machine if source.shard[1] == count}
    if len(present) == count:
        return
    absent = [f"{index}/{count}" for index in range(1, min(count, len(present) + 10) + 1) if index not in present]
    more = count - len(present) - len(absent)
    message = f"missing shard {', '.join(absent)}{f' and {more:,} more' if more else ''} of {_describe(machine[0])}"
    strays = [
        source
        for other in machines
        for source in other
        if other is not machine and source.report.shard in absent and not source.report.machine_named
    ]
    if strays:
        message += f"; {strays[0].name} is such a shard, but of {_describe(strays[0])}"
    yield run_error("missing-shard", message)


def _describe(source: MergeInput) -> str:
    report = source.report
    where = report.machine if report.machine_named else f"{report.os} {report.arch}"
    return f"{where} with {', '.join(source.labels) or 'no adapter'}"


def _unfinished(machine: _Machine) -> Iterator[Case]:
    short = [
        f"{source.name}{f' (shard {source.report.shard})' if source.report.shard else ''}"
        f" has {len(source.cases):,} of its {source.report.planned:,} cases"
        for source in machine
        if not source.report.complete or len(source.cases) < source.report.planned
    ]
    if short:
        yield run_error("incomplete", f"incomplete report: {'; '.join(short)}")


def _mismatched(machine: _Machine) -> Iterator[Case]:
    if all(source.report.shard is None for source in machine):
        return
    first = _settings(machine[0])
    differences = [
        f"{what} is {value!r} in {source.name} but {first[what]!r} in {machine[0].name}"
        for source in machine[1:]
        for what, value in _settings(source).items()
        if value != first[what]
    ]
    hashed = [source for source in machine if source.report.hook_shaders_hash]
    differences += [
        f"a shader that a hook supplies is not the same in {source.name} as in {hashed[0].name}"
        for source in hashed
        if source.report.hook_shaders_hash != hashed[0].report.hook_shaders_hash
    ]
    if differences:
        yield run_error("mismatched-shard", f"mismatched shards: {differences[0]}", "\n".join(differences[1:]))


def _settings(source: MergeInput) -> dict[str, object]:
    shared = {f"the {what}": getattr(source.report, field) for field, what in _SHARED_SETTINGS.items()}
    shared["the use of --against"] = source.report.against is not None
    return {"the number of shards": source.shard[1], **shared, "the set of adapters": ", ".join(source.labels)}


def _repeated(machine: _Machine) -> Iterator[Case]:
    """Whole runs of one machine may be joined as long as they share no case."""
    seen: dict[str, MergeInput] = {}
    for source in machine:
        shard = [f"shard {source.report.shard}"] if source.report.shard else []
        holds = shard + [f"case {case.id}" for case in source.cases]
        if again := next((what for what in holds if what in seen), None):
            message = f"repeated {again}: it is in both {seen[again].name} and {source.name}; {_NAME_YOUR_MACHINES}"
            yield run_error("repeated-shard", message)
            return
        seen.update(dict.fromkeys(holds, source))
