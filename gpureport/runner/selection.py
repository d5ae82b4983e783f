"""Which of a config's work is this run's: on the chosen adapters, within the shard, and picked by `-k`."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from msgspec import Struct

from gpureport.config.model import Check, Config
from gpureport.engines import simulator
from gpureport.errors import UserError
from gpureport.plan.cases import Planned, suggested_case, take_shard
from gpureport.plan.sweeps import allows, combinations, shape_label
from gpureport.results.adapters import Adapter
from gpureport.results.cases import KnownEntry
from gpureport.runner.adapters import Discovery
from gpureport.runner.known import entries_for
from gpureport.runner.left_out import is_picked
from gpureport.runner.options import Options
from gpureport.runner.picking import Picker

_ID = re.compile(r"(?:[^/]+/)?(?P<check>.+)(?P<label>\[.*\])")


class Entry(Struct, frozen=True, eq=False):
    """A case that is still to run."""

    planned: Planned
    adapter: Adapter
    known: tuple[KnownEntry, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.adapter.label}/{self.planned.name}"


class Selection:
    def __init__(self, config: Config, planned: Sequence[Planned], found: Discovery, options: Options) -> None:
        self.adapters, self.labels = found.chosen, [adapter.label for adapter in found.chosen]
        self.listed = [*found.listed, simulator.ADAPTER]
        self.case_counts = Counter(case.check.name for case in planned if not case.is_brief)
        if options.shard:
            mine = take_shard(planned, *options.shard)
        else:
            named = named_case(config.checks, options.filter or "")
            mine = planned = [*planned, *(case for case in named if all(case.name != each.name for each in planned))]
        everyones = [Entry(case, adapter) for case in planned for adapter in self.adapters]
        programs = {f"{label}/{each.name}": (each, label) for each in config.programs for label in self.labels}
        picker = Picker(options.filter or "", chain(programs, (entry.id for entry in everyones)))
        self.is_one_case = picker.is_whole_id
        own = (Entry(case, adapter) for case in mine for adapter in self.adapters)
        self.entries = [self.entry(each.planned, each.adapter) for each in own if picker.picks(each.id)]
        self.of_all_shards = {entry.planned.name: entry.planned for entry in everyones if picker.picks(entry.id)}
        is_first_shard = not options.shard or options.shard[0] == 1
        self.programs = [each for id_, each in programs.items() if is_first_shard and picker.picks(id_)]
        self.left_out = [each for each in config.left_out if is_picked(each, picker, self.labels)]
        # A check's `auto` sizes are proved by the shard that has its first case.
        firsts = {case.check.name: case.name for case in reversed(planned)}
        self.swept = {case.check.name for case in mine if firsts[case.check.name] == case.name}

    def entry(self, case: Planned, adapter: Adapter) -> Entry:
        return Entry(case, adapter, entries_for(case.check, case.shape, adapter.label, self.listed))


def named_case(checks: Iterable[Check], id_: str) -> Iterator[Planned]:
    """One at any `auto` size that its check allows, so that a suggested case can be run again by its id."""
    if not (match := _ID.fullmatch(id_)):
        return
    numbers = {name: int(size) for name, size in re.findall(r"[\[,](\w+)=([0-9]{1,12})(?=[,\]])", match["label"])}
    for check in (each for each in checks if each.name in (match["check"], id_.removesuffix(match["label"]))):
        for combination in (each for sweep in check.sweeps for each in combinations(check, sweep)):
            if combination.axes and combination.axes.keys() <= numbers.keys():
                with contextlib.suppress(UserError):
                    shape = combination.shape({name: numbers[name] for name in combination.axes})
                    if shape_label(shape) == match["label"] and allows(check, shape):
                        yield from suggested_case(check, shape)
                        return
