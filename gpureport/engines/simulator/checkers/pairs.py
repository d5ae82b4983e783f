"""Two accesses that nothing orders, in words."""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec import Struct

from gpureport.engines.simulator.checkers.access_log import BARRIER_FOR, EVENT, INVOCATION, LANE, POSITION, Event, Pairs
from gpureport.engines.simulator.checkers.hazards import Alternative, Hazard
from gpureport.engines.simulator.checkers.naming import call_path, element_name, places_of
from gpureport.records import replace
from gpureport.results.races import Access, Race
from gpureport.wgsl.semantics.tree import Operation, Term
from gpureport.wgsl.values import Lanes

_WHY_WITHIN = "Between barriers, WGSL lets the invocations of a workgroup run in any order, and none in lockstep."
_WHY_BETWEEN = "WGSL lets workgroups run in any order or all at once, and no barrier holds between them."
_MEMORY = {"handle": "texture"}
_VERBS = {"read": "reads", "written": "writes", "updated": "updates"}


class Side(Struct, frozen=True):
    event: Event
    lane: int
    invocation: int

    @property
    def workgroup(self) -> int:
        return self.invocation // self.event.part.grid.invocations

    @property
    def action(self) -> str:
        is_update = isinstance(self.event.site, Operation) and self.event.site.name not in ("atomicStore", "atomicLoad")
        return "read" if self.event.new is None else "updated" if is_update else "written"

    def passed(self, barrier: str) -> int:
        return int(self.event.barriers[barrier][self.event.part.grid.workgroup[self.lane]])

    def access(self, element: str) -> Access:
        place = self.event.part.dispatch.kernel.module.source.place(self.event.site.start)
        return Access(self.event.part.grid.describe(self.lane), _VERBS[self.action], element, place.location)

    def __str__(self) -> str:
        return f"{self.event.part.grid.describe(self.lane)} {_VERBS[self.action]}"


def by_sites(pairs: Pairs, flags: Lanes) -> Iterator[tuple[frozenset[tuple[Term, bool]], Lanes]]:
    """The rows that `flags` picks, for each two places in the shader."""
    sites = [(event.site, event.new is None) for event in pairs.events]
    numbers = {site: number for number, site in enumerate(dict.fromkeys(sites))}
    listed, of_event, rows = list(numbers), np.array([numbers[site] for site in sites]), np.flatnonzero(flags)
    codes = of_event[pairs.rows[EVENT, rows]] * len(listed) + of_event[pairs.writes[EVENT, rows]]
    for code in np.unique(codes):
        yield frozenset(listed[number] for number in divmod(code, len(listed))), rows[codes == code]


def sides(pairs: Pairs, row: int) -> tuple[Side, Side]:
    """The earlier first."""
    tables = sorted((pairs.writes[:, row], pairs.rows[:, row]), key=lambda each: (each[EVENT], each[LANE]))
    first, second = (Side(pairs.events[each[EVENT]], int(each[LANE]), int(each[INVOCATION])) for each in tables)
    return first, second


def unordered(pairs: Pairs, row: int, remark: str = "") -> Hazard:
    first, second = sides(pairs, row)
    variable, source = pairs.variable, first.event.part.dispatch.kernel.module.source
    element, alias = (
        element_name(s.event.part, s.event.variable, int(pairs.rows[POSITION, row])) for s in (first, second)
    )
    it = "it" if alias == element else f"it as '{alias}'"
    barrier = BARRIER_FOR[variable.space]
    race = Race(first.access(element), second.access(alias), first.workgroup != second.workgroup)
    if race.crosses_workgroups:
        why, gap = _WHY_BETWEEN, "in no order, since no barrier parts workgroups"
        fix = "Give each workgroup its own element, update it with one atomic operation, or use another pass."
    elif (
        first.event.site is second.event.site
        and first.event.ordinal == second.event.ordinal
        and first.action == second.action
    ):
        why, gap = _WHY_WITHIN, "at the same time"
        fix = "Give each invocation its own element, or use an atomic. No barrier can part one statement from itself."
    else:
        why, gap, fix = _WHY_WITHIN, f"with no {barrier}() between them", f"Put a {barrier}() between the two."
        if other := wrong_barrier(first, second, variable.space):
            fix += f" The {other}() there does not order {_MEMORY.get(variable.space, variable.space)} memory."
        race = replace(race, missing_barrier=barrier, wrong_barrier=other or "")
    return Hazard(
        kind="race",
        race=race,
        sites=(first.event.site, second.event.site),
        variable=variable,
        message=f"{first} '{element}' and {second} {it}, {gap}{remark}",
        places=places_of(source, *((s.event.site, f"{s.action} here", s.event.calls) for s in (first, second))),
        moment=second.event.moment,
        why=why,
        fix=fix,
        detail="".join(
            call_path(source, f"{nth} access", s.event.calls) for nth, s in (("first", first), ("second", second))
        ),
    )


def other_orders(examples: Iterable[tuple[Side, Side]]) -> Iterator[Alternative]:
    """Schedules in which each side of a pair runs before the other."""
    cuts: dict[tuple[str, int], None] = {}
    for pair in examples:
        grids = [(side.event.part.grid, side.lane) for side in pair]
        if pair[0].workgroup != pair[1].workgroup:
            cuts["workgroup", 1 + min(int(grid.workgroup_index[lane]) for grid, lane in grids)] = None
        else:
            cuts["invocation", 1 + min(int(grid.local_index[lane]) for grid, lane in grids)] = None
    for noun, cut in cuts:
        for is_reversed in (False, True):
            description = f"the {noun}s from {cut:,} on running {'before' if is_reversed else 'after'} the others"
            yield Alternative(
                description, conditions={f"{noun}_cut": cut, "is_reversed": is_reversed}, keeps_order=False
            )


def wrong_barrier(first: Side, second: Side, space: str) -> str | None:
    """One for another memory, that their workgroup passed between the two."""
    for name in BARRIER_FOR.values() if first.workgroup == second.workgroup else ():
        if first.passed(name) != second.passed(name) and name != BARRIER_FOR[space]:
            return name
    return None
