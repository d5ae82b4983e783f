"""Tells which of our variables and fields stands for each of the base's, although some were renamed or moved."""

from collections.abc import Callable, Hashable, Iterator

from gpureport.config.expressions.syntax import Expression
from gpureport.config.model import LocatedParam, Param
from gpureport.plan.buffers import regions_of
from gpureport.records import replace
from gpureport.results.identity import uncounted
from gpureport.runner.against.pairing import layout_of
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Variable

Matches = dict[Variable, Variable]  # ours, by the base's


def slot_of(variable: Variable) -> Hashable:
    return variable.group, variable.binding, variable.space


def written_by(kernel: Kernel) -> list[Variable]:
    return [x for x in kernel.resources if any(each.action in ("write", "update") for each in kernel.accesses(x))]


def by_binding(theirs: Kernel, ours: Kernel) -> Matches:
    return _alike(_bound(theirs), _bound(ours), slot_of)


def by_name(theirs: Kernel, ours: Kernel, data_of: Callable[[Variable], Hashable] | None = None) -> Matches:
    """Those that were renamed, or that a generator has numbered, go by their data, their binding or their use."""
    matches, written = Matches(), {*written_by(theirs), *written_by(ours)}

    def match(key: Callable[[Variable], Hashable], must_match_all: bool = False) -> None:
        left = [each for each in _bound(theirs) if each not in matches]
        found = _alike(left, [each for each in _bound(ours) if each not in matches.values()], key)
        matches.update(found if len(found) == len(left) or not must_match_all else {})

    match(lambda each: each.name if uncounted(each.name) == each.name else each)
    if data_of:
        match(lambda each: (each in written, each.space, data_of(each)), must_match_all=True)
    match(lambda each: (each in written, slot_of(each)))
    match(lambda each: (each in written, each.space, layout_of(each)))
    match(slot_of)
    return matches


def _bound(kernel: Kernel) -> list[Variable]:
    return [*kernel.buffers, *kernel.handles]


def _alike(theirs: list[Variable], ours: list[Variable], key: Callable[[Variable], Hashable]) -> Matches:
    """Where just one on each side has the key."""
    their_keys, our_keys = list(map(key, theirs)), list(map(key, ours))
    unique = (each for each in their_keys if their_keys.count(each) == our_keys.count(each) == 1)
    return {theirs[their_keys.index(each)]: ours[our_keys.index(each)] for each in unique}


def fields_of(variable: Variable) -> list[str]:
    return [each.path for each in regions_of(variable.type)]


def has_moved_fields(one: Variable, other: Variable) -> bool:
    offsets = {each.path: each.offset for each in regions_of(one.type)}
    return any(offsets.get(each.path, each.offset) != each.offset for each in regions_of(other.type))


def merged_param(theirs: LocatedParam, ours: LocatedParam | None, by_place: bool = False) -> LocatedParam:
    """The base's fields, with our values where we have such a field."""
    return replace(theirs, value=_merged(theirs.value, ours.value, by_place)) if ours else theirs


def _merged(theirs: Param, ours: Param, by_place: bool) -> Param:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        gone = [name for name in theirs if by_place or name not in ours]
        new = [name for name in ours if by_place or name not in theirs]
        in_place = ((old, name) for old, name in zip(theirs, ours, strict=False) if old in gone and name in new)
        names = dict(zip(gone, new, strict=True) if len(gone) == len(new) else in_place)
        return {name: _merged(each, ours.get(names.get(name, name), each), by_place) for name, each in theirs.items()}
    if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        return [_merged(one, other, by_place) for one, other in zip(theirs, ours, strict=True)]
    return ours if isinstance(theirs, Expression) and isinstance(ours, Expression) else theirs


def numbers_in(param: Param) -> Iterator[str]:
    if isinstance(param, Expression):
        yield param.text
    else:
        for each in param.values() if isinstance(param, dict) else param:
            yield from numbers_in(each)
