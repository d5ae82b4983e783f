"""Sets the base's kernel to work on a case's data, as the check that `same_as` would name.

A param may be data, such as a time, or belong to the kernel, such as a count of vectors. Where the two sides differ in
one, each reading gets a peer, and the result has changed only if it differs from all. Where it is the verdict itself
that depends on a reading, the other one is a rival, and the case is unjudged if they disagree.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from gpureport.config.model import Check, Pass, Word, buffer_of
from gpureport.plan.cases import Planned
from gpureport.plan.digests import content_of
from gpureport.plan.request import Compared
from gpureport.plan.sweeps import allows
from gpureport.records import replace
from gpureport.runner.against.matching import by_name, fields_of, has_moved_fields, merged_param
from gpureport.runner.against.pairing import Subject, blueprint_at, layout_of, text_at
from gpureport.runner.against.twins import Twin

_LIKELY_SIZE = re.compile(r"(?<![\w.])[0-9]{2,}(?=[ui]?(?![\w.]))")
_WORKGROUP_SIZE = re.compile(r"workgroup_size \([^)]*\)")
_COUNTS_UNKNOWN = "the result differs only by the count of workgroups, which may follow from this capture's other data"
_LAYOUT_UNKNOWN = "its bindings or fields have moved, and the data does not show whether the program has followed"


class Peers(Struct, frozen=True):
    checks: list[Check]  # none where there is nothing to compare
    obstacle: str = ""  # why there are none, although the kernel has changed
    doubt: str = ""  # why another result need not come from the edit
    rivals: list[Check] = []
    rivalry: str = ""  # what cannot be told
    launch: str = ""  # how the two launches differ, where that is no matter of data

    def verdict(self, outcomes: Sequence[Compared]) -> Compared:
        """From that of `checks`, and that of any rivals."""
        own, rival = outcomes[0], outcomes[-1]
        if own.obstacle or rival.obstacle or bool(own.finding) == bool(rival.finding):
            return own
        is_settled = self.rivalry == _COUNTS_UNKNOWN and not own.finding
        return own if is_settled else replace(own, finding=None, obstacle=self.rivalry)


def peers_of(case: Planned, ours: Subject, theirs: Subject) -> Peers:
    return (_of_dispatch if ours.is_captured and theirs.is_captured else _of_check)(case, ours, theirs)


def _of_check(case: Planned, ours: Subject, theirs: Subject) -> Peers:
    check = case.check
    base = next((each for each in theirs.checks if each.name == check.name), theirs.checks[0])
    beside = next((each for each in theirs.cases if each.check is base and each.shape == case.shape), None)
    is_same_text = text_at(case) == text_at(beside) if beside else ours.text == theirs.text
    is_same = ours.text and is_same_text and _launch_of(check) == _launch_of(base)
    if is_same or not (check.outputs or check.expect or check.same_as):
        return Peers([])
    launch = content_of([[_launch_of(each), each.params, each.overrides] for each in (check, base)])
    if not allows(base, case.shape):
        has_common_shape = any(allows(base, each.shape) for each in ours.cases)
        return Peers([], "" if has_common_shape else "the base's check allows none of its shapes", launch=launch)
    base = _under_our_names(base, case)
    params = {name: merged_param(each, check.params.get(name)) for name, each in base.params.items()}
    computed = {name: each for name, each in check.inputs.items() if name in base.inputs and each.value}
    overrides = {name: check.overrides.get(name, each) for name, each in base.overrides.items()}
    with_our_params = replace(base, params=params, inputs=base.inputs | computed, overrides=overrides)
    return Peers(_distinct([base, with_our_params]), launch=launch)


def _under_our_names(base: Check, case: Planned) -> Check:
    """Where buffers or their fields were renamed, the base's passes are bound to the tensors of our check."""
    own, other, check = blueprint_at(case), blueprint_at(replace(case, check=base)), case.check
    if not (own and other):
        return base
    names, has_renamed_fields = dict[str, str](), False
    for our_pass, their_pass in zip(own.passes, other.passes, strict=False):
        for theirs, ours in by_name(their_pass.kernel, our_pass.kernel).items():
            old, new = their_pass.buffer(theirs), our_pass.buffer(ours)
            if layout_of(theirs) == layout_of(ours) and old in other.types and old not in base.params:
                names |= {old: new} if old not in own.types and new not in other.types else {}
                has_renamed_fields |= fields_of(theirs) != fields_of(ours) and not has_moved_fields(theirs, ours)
    if not (names or has_renamed_fields) or other.transfers:
        return base
    passes: list[Pass] = []
    for pass_ in other.passes:
        windows = {each.name: pass_.window(each) for each in pass_.kernel.resources if pass_.buffer(each) in names}
        bind = {name: replace(x, buffer=Word(names[x.buffer.text], base.location)) for name, x in windows.items()}
        passes.append(replace(pass_.spec, bind=pass_.spec.bind | bind))
    bound = {names.get(name, name) for name in other.types}
    only_there = {
        key: each for key, each in base.inputs.items() if names.get(buffer_of(key), buffer_of(key)) not in own.types
    }
    return replace(
        base,
        passes=tuple(passes),
        inputs=check.inputs | only_there,
        outputs={key: each for key, each in check.outputs.items() if buffer_of(key) in bound},
        scratch={names.get(key, key): replace(each, name=names.get(key, key)) for key, each in base.scratch.items()},
        expect=check.expect,
        golden=check.golden,
    )


def _launch_of(check: Check) -> str:
    return content_of([check.passes, check.defaults])


def _distinct(checks: list[Check]) -> list[Check]:
    return list({_setup_of(each): each for each in checks}.values())


def _setup_of(check: Check) -> str:
    return content_of([check.params, check.inputs, check.overrides, check.passes])


def _of_dispatch(case: Planned, ours: Subject, theirs: Subject) -> Peers:
    own, others = blueprint_at(case), list(filter(None, map(blueprint_at, theirs.cases)))
    if not (own and others):
        return Peers([], "its shader cannot be read")
    by_name = [Twin(own, each, ours, theirs, by_place=False) for each in others]
    by_place = [Twin(own, each, ours, theirs, by_place=True) for each in others if ours.text != theirs.text]
    named = _closest(by_name)
    peers = _of_twin(named, by_name, ours, theirs)
    if not (by_place := [each for each in by_place if each.has_same_interface]):
        return peers
    placed = _closest(by_place)
    rival = _of_twin(placed, by_place, ours, theirs)
    evidence, rivals_evidence = ((each.has_same_sizes, each.agreement) for each in (named, placed))
    if evidence != rivals_evidence:
        return peers if evidence > rivals_evidence else rival
    if not (peers.checks and rival.checks) or [*map(_setup_of, peers.checks)] == [*map(_setup_of, rival.checks)]:
        return peers
    if peers.rivals or rival.rivals:
        return Peers([], _LAYOUT_UNKNOWN)
    return replace(peers, rivals=rival.checks, rivalry=_LAYOUT_UNKNOWN)


def _closest(twins: list[Twin]) -> Twin:
    return max(twins, key=lambda each: each.closeness)


def _of_twin(twin: Twin, twins: list[Twin], ours: Subject, theirs: Subject) -> Peers:
    here, there = twin.as_launched_here, twin.as_launched_there
    launch = "" if twin.has_same_extent or not twin.has_same_sizes else content_of([here.passes, there.passes])
    # Where the base's program gives buffers of one size several counts, or ours has the base's too, they are data.
    do_counts_vary = len({tuple(each.counts_there) for each in twins if each.has_same_sizes}) > 1
    if ours.text == theirs.text:
        is_replaced = all(_launch_of(twin.base) != _launch_of(each) for each in ours.checks)
        may_be_short = twin.is_narrower and not do_counts_vary
        if not (launch and is_replaced and (twin.has_same_data or may_be_short)):
            return Peers([])
    if not twin.has_same_data and (name := next(twin.inputs_not_shared(), None)):
        return Peers([], f"the base's kernel takes '{name}' in a form that this capture does not have")
    if name := next(twin.reordered(), None):
        return Peers([], f"the fields of '{name}' are in another order than the base's")
    if twin.has_same_data or (twin.has_same_sizes and twin.has_same_params and twin.has_same_extent):
        return Peers([there], launch=launch)
    if twin.has_same_sizes:
        with_its_counts = _distinct([replace(here, passes=there.passes), there])
        if twin.has_same_extent or (twin.is_narrower and twin.has_same_integers and not do_counts_vary):
            return Peers(with_its_counts, launch=launch)
        if do_counts_vary or not (twin.is_narrower or twin.has_same_integers):
            return Peers([here, *with_its_counts])
        return Peers(with_its_counts, rivals=[here], rivalry=_COUNTS_UNKNOWN)
    is_made_for_size = _likely_sizes(theirs.text) - _likely_sizes(ours.text) or ours.bindings[1] != theirs.bindings[1]
    doubt = "the base has no dispatch of this size, and its shader may be made for another"
    return Peers([here], doubt=doubt if is_made_for_size else "")


def _likely_sizes(text: str) -> set[str]:
    return set(_LIKELY_SIZE.findall(_WORKGROUP_SIZE.sub("", text)))
