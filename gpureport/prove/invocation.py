"""Any one invocation of a dispatch: its built-in values, and which others are sure to share a value with it."""

import math
from collections.abc import Iterable
from functools import cached_property, reduce
from typing import Any

from gpureport.prove import formulas as f
from gpureport.prove.formulas import Formula, Number, Truth, Unknown
from gpureport.prove.launch import Launch

MOST_ROUNDS = 2**64


class Invocation:
    def __init__(self, launch: Launch) -> None:
        self._launch, self._size = launch, launch.kernel.workgroup_size
        required = launch.kernel.required_subgroup_size
        self._subgroup_sizes = (required,) if required else launch.subgroup_sizes
        self.subgroup_size = _below(max(self._subgroup_sizes) + 1, min(self._subgroup_sizes))
        if isinstance(self.subgroup_size, Unknown):
            self.subgroup_size.facts.append(f.any_of(*(f.equal(self.subgroup_size, n) for n in self._subgroup_sizes)))
        self.start = f.now()  # another invocation has its own of each unknown since then
        self.group = tuple(_below(f.bounds(count)[1]) for count in launch.groups)
        self.lane = tuple(map(_below, self._size))
        self.exists = f.all_of(*map(f.less, self.group, launch.groups))
        self.own = Unknown()  # among the inputs of whatever may differ from one invocation to the next
        self._own = {self.own, *self.lane}
        self._extents: dict[Formula, int] = {}

    @cached_property
    def _subgroups(self) -> Number:
        counts = [(size, -(-math.prod(self._size) // size)) for size in self._subgroup_sizes]
        first: Number = counts[0][1]
        return reduce(lambda rest, each: f.choice(f.equal(self.subgroup_size, each[0]), each[1], rest), counts, first)

    @cached_property
    def place_in_subgroups(self) -> tuple[Number, Number]:
        """Its subgroup and its lane there. WGSL does not tie those to its place in the workgroup."""
        place = []
        for count in (self._subgroups, self.subgroup_size):
            place.append(number := _below(f.bounds(count)[1]))
            if isinstance(number, Unknown):
                number.birth = self.start
                number.facts.append(f.less(number, count))
                self._own.add(number)
        return place[0], place[1]

    def builtin(self, name: str) -> Any:
        size, groups = self._size, self._launch.groups
        overall = tuple(group * count + lane for group, count, lane in zip(self.group, size, self.lane, strict=True))
        match name:
            case "subgroup_id" | "subgroup_invocation_id":
                return self.place_in_subgroups[name != "subgroup_id"]
            case "num_subgroups":
                return self._subgroups
            case "workgroup_index":
                return _flat(self.group, groups)
            case "global_invocation_index":
                return _flat(overall, [count * own for count, own in zip(groups, size, strict=True)])
        return {
            "local_invocation_id": self.lane,
            "local_invocation_index": _flat(self.lane, size),
            "workgroup_id": self.group,
            "global_invocation_id": overall,
            "num_workgroups": groups,
            "subgroup_size": self.subgroup_size,
        }[name]

    def is_uniform(self, x: Any) -> bool:
        """Within a workgroup, in the same round of each loop."""
        return self._extent(x) < 2

    def _extent(self, x: Any) -> int:
        """0 for what the whole dispatch shares, 1 for what a workgroup does, and 2 for an invocation's own."""

        def onward(each: Formula) -> Iterable[Any]:
            return () if each in self._extents else each.inputs if isinstance(each, Unknown) else each.parts

        extent = 0
        for each in f.reached_from([x], onward):
            extent = max(extent, self._extents.get(each, 2 if each in self._own else each in self.group))
            if extent == 2:
                break
        if isinstance(x, Formula):
            self._extents[x] = extent
        return extent

    def facts_of(self, unknown: Unknown, has_history: bool = True) -> list[Truth]:
        """Only once the whole kernel has been followed, since a loop's unknowns get their inputs at its end."""
        if unknown.origin:
            copy, original = unknown.origin
            return list(map(copy, self.facts_of(original, has_history and original not in copy.forgets)))
        facts = [*unknown.facts, *(unknown.history if has_history else ())]
        if unknown.rounds is not None and (extent := self._extent(unknown)) < 2:
            arguments = (0, *(self.group if extent else ()), *unknown.rounds)
            facts.append(f.equal(unknown, f.applied(f"u{unknown.number}", arguments, unknown.low, unknown.high)))
        return facts


def _below(end: int, start: int = 0) -> Number:
    return Unknown(start, end - 1) if end - start > 1 else start


def _flat(place: Any, size: Any) -> Any:
    return place[0] + size[0] * (place[1] + size[1] * place[2])
