"""The reports that a merge is given, and what is wrong with one machine's set of them."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpureport.errors import ConfigError
from gpureport.results.adapters import SIMULATOR
from gpureport.results.cases import Case, run_error
from gpureport.results.names import parse_shard
from gpureport.results.report import Report

_NAME_YOUR_MACHINES = "if these are different machines, give each a --machine NAME"

# What every shard of a machine must share, or the shards were not dealt from the same cases.
SHARED_SETTINGS = {
    "config_hash": "config",
    "seed": "seed",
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


Machine = list[MergeInput]  # its shards in order, or its whole runs


def missing(machine: Machine, machines: list[Machine]) -> Iterator[Case]:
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


def unfinished(machine: Machine) -> Iterator[Case]:
    short = [
        f"{source.name}{f' (shard {source.report.shard})' if source.report.shard else ''}"
        f" has {len(source.cases):,} of its {source.report.planned:,} cases"
        for source in machine
        if not source.report.complete or len(source.cases) < source.report.planned
    ]
    if short:
        yield run_error("incomplete", f"incomplete report: {'; '.join(short)}")


def mismatched(machine: Machine) -> Iterator[Case]:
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
    shared = {f"the {what}": getattr(source.report, field) for field, what in SHARED_SETTINGS.items()}
    return {"the number of shards": source.shard[1], **shared, "the set of adapters": ", ".join(source.labels)}


def repeated(machine: Machine) -> Iterator[Case]:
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
