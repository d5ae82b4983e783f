"""Chooses, from all that was recorded, the few dispatches of each kernel that become checks."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from gpureport.capture.calls import program_name
from gpureport.capture.limits import MIB, Limits
from gpureport.capture.recording import Call, Recorded
from gpureport.capture.work import Gap, LeftOutError, Work, entry_of, work_of
from gpureport.plan.buffers import regions_of
from gpureport.wgsl.semantics.tree import Handle
from gpureport.wgsl.types import runtime_array

T = TypeVar("T")
_MAX_NAME = 48


@dataclass
class Captured:
    """One entry point of one shader."""

    name: str
    code: str
    kept: list[Work] = field(default_factory=list)
    # The calls of each size, or under None those of a repeat whose size has a check.
    left_out: dict[Gap, dict[Hashable, tuple[Call, ...]]] = field(default_factory=lambda: defaultdict(dict))

    def leave_out(self, works: Iterable[Work], reason: str) -> None:
        for work in works:
            self.left_out[Gap(reason)].setdefault((id(work.kernel), work.size), work.dispatch.calls)


def fold(dispatches: list[Recorded], limits: Limits) -> list[Captured]:
    kernels, taken = [], set[str]()
    by_kernel = _grouped(dispatches, lambda each: (each.code or each.dispatch.labels, entry_of(each)))
    entries = Counter(entry_of(same[0]) for same in by_kernel)
    for same in by_kernel:
        kernels.append(Captured(_name(same[0], entries[entry_of(same[0])] > 1, taken), same[0].code or ""))
        _choose(kernels[-1], same, limits)
    _share_out(kernels, limits)
    return kernels


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _name(recorded: Recorded, is_entry_common: bool, taken: set[str]) -> str:
    """Fit for a file, on a system that ignores letter case too."""
    label, entry = next(filter(None, map(_as_word, recorded.dispatch.labels)), ""), entry_of(recorded)
    is_enough = label and (entry in ("", "main", "_start") or entry.casefold() in label.casefold())
    label = label or _as_word(program_name(recorded.dispatch.calls)) * is_entry_common
    stem = (label if is_enough else "_".join(filter(None, (label, entry))))[:_MAX_NAME] or "kernel"
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    name = next(name for name in names if name.casefold() not in taken)
    taken.add(name.casefold())
    return name


def _as_word(label: str) -> str:
    return re.sub(r"\W+", "_", label.removesuffix(".wgsl")).strip("_")


def _choose(kernel: Captured, dispatches: list[Recorded], limits: Limits) -> None:
    works: list[Work] = []
    for same in _grouped(dispatches, _recorded_size):
        found, gaps = [], []
        for recorded in same:
            try:
                found.append(work_of(recorded, limits))
            except LeftOutError as error:
                gaps.append((error.gap, recorded))
        works += found
        for gap, recorded in gaps:
            if not (found and gap.is_routine):
                size = None if found else _recorded_size(recorded)
                kernel.left_out[gap].setdefault(size, recorded.dispatch.calls)
    variants = _grouped(works, lambda work: tuple(work.kernel.overrides.items()))
    chosen = _spread(sorted(variants, key=lambda variant: variant[0].weight), limits.variants)
    for variant in variants:
        if variant in chosen:
            kernel.kept += _few_sizes(kernel, variant, limits)
        else:
            kernel.leave_out(variant, limits.explained("variants"))


def _recorded_size(recorded: Recorded) -> Hashable:
    dispatch = recorded.dispatch
    return (
        *dispatch.constants.items(),
        dispatch.groups,
        frozenset(Counter(each.shape for each in dispatch.bindings).items()),
    )


def _spread(items: list[T], count: int) -> list[T]:
    """Evenly, from the first to the last."""
    if len(items) <= count:
        return items
    return [items[round(i * (len(items) - 1) / max(count - 1, 1))] for i in range(count)]


def _few_sizes(kernel: Captured, works: list[Work], limits: Limits) -> list[Work]:
    """The smallest and the largest, and between them those that do not fill their workgroups, as faults are there."""
    sizes = _grouped(works, lambda work: work.size)
    firsts = sorted((same[0] for same in sizes), key=lambda work: work.weight)
    kept = _spread(firsts, min(2, limits.sizes))
    for wants_ragged in (True, False):
        candidates = [work for work in firsts if work not in kept and _is_ragged(work) == wants_ragged]
        kept += _spread(candidates, limits.sizes - len(kept))
    kernel.leave_out((work for work in firsts if work not in kept), limits.explained("sizes"))
    repeats = [work for same in sizes if same[0] in kept for work in _telling_repeats(same)]
    kept += _spread(repeats, limits.sizes - len(kept))
    return sorted(kept, key=lambda work: work.weight)


def _is_ragged(work: Work) -> bool:
    tails = (
        (work.bindings[each.name], runtime_array(each.type)) for each in work.kernel.buffers if each.space == "storage"
    )
    lengths = ((binding.size - tail.offset) // tail.type.size for binding, tail in tails if tail)
    views = (binding.view for binding in work.bindings.values() if binding.view)
    sides = (pair for view in views for pair in zip(view.size, work.kernel.workgroup_size, strict=True))
    return any(length % work.kernel.invocations for length in lengths) or any(side % step for side, step in sides)


def _telling_repeats(same: list[Work]) -> list[Work]:
    """A repeat may take other paths if its integer params differ, or if it reads data where the first read zeros."""
    return [works[0] for works in _grouped(same, _character)[1:]] if len(same) > 1 else []


def _character(work: Work) -> Hashable:
    integers, has_data = [], False
    for role in (role for role in work.roles if role.is_read):
        data = work.bytes_of(role.variable)
        if isinstance(role.variable, Handle) or not role.is_param:
            has_data = has_data or bool(data.strip(b"\0"))
        elif len(data) >= role.variable.type.size:
            fields = (region for region in regions_of(role.variable.type) if region.dtype.kind in "iu")
            integers += [region.of(data, 1).tobytes() for region in fields]  # type: ignore[arg-type]
    return has_data, *integers


def _share_out(kernels: list[Captured], limits: Limits) -> None:
    """Every kernel gets its first check before any gets a second."""
    checks = size_bytes = 0
    offered = [(turn, kernel, work) for kernel in kernels for turn, work in enumerate(kernel.kept)]
    for _, kernel, work in sorted(offered, key=lambda offer: offer[0]):
        if checks < limits.checks and size_bytes + work.size_bytes <= limits.total_mib * MIB:
            checks, size_bytes = checks + 1, size_bytes + work.size_bytes
        else:
            kernel.kept.remove(work)
            kernel.leave_out([work], limits.explained("total_mib" if checks < limits.checks else "checks"))
