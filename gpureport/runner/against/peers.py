"""Sets the base's kernel to work on a case's data, as the check that `same_as` would name.

A param may be data, such as a time, or belong to the kernel, such as a count of vectors. So may a workgroup count.
Where the two sides differ in one, each reading gets a peer, and the result has changed only if it differs from all.
"""

import math
import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from gpureport.config.expressions.syntax import Expression, parse_expression
from gpureport.config.model import Check, LocatedParam, Param, Pass, TensorSpec, WindowSpec, Word, buffer_of
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import regions_of
from gpureport.plan.cases import Planned
from gpureport.plan.digests import content_of
from gpureport.plan.sweeps import allows
from gpureport.records import replace
from gpureport.results.identity import uncounted
from gpureport.runner.against.pairing import Subject, blueprint_at, files_of, layout_of, text_at
from gpureport.wgsl.semantics.tree import Variable

_LIKELY_SIZE = re.compile(r"(?<![\w.])[0-9]{2,}(?=[ui]?(?![\w.]))")
_WORKGROUP_SIZE = re.compile(r"workgroup_size \([^)]*\)")


class Peers(Struct, frozen=True):
    checks: list[Check]  # none where there is nothing to compare
    obstacle: str = ""  # why there are none, although the kernel has changed
    doubt: str = ""  # why another result need not come from the edit


def peers_of(case: Planned, ours: Subject, theirs: Subject) -> Peers:
    if ours.is_captured and theirs.is_captured:
        return _of_dispatch(case, ours, theirs)
    check = case.check
    base = next((each for each in theirs.checks if each.name == check.name), theirs.checks[0])
    beside = next((each for each in theirs.cases if each.check is base and each.shape == case.shape), None)
    is_same_text = text_at(case) == text_at(beside) if beside else ours.text == theirs.text
    is_same = ours.text and is_same_text and _launch_of(check) == _launch_of(base)
    if is_same or not (check.outputs or check.expect or check.same_as) or not allows(base, case.shape):
        return Peers([])
    params = {name: _merged_param(each, check.params.get(name)) for name, each in base.params.items()}
    computed = {name: each for name, each in check.inputs.items() if name in base.inputs and each.value}
    overrides = {name: check.overrides.get(name, each) for name, each in base.overrides.items()}
    return Peers(_distinct([base, replace(base, params=params, inputs=base.inputs | computed, overrides=overrides)]))


def _launch_of(check: Check) -> str:
    return content_of([check.passes, check.defaults])


def _distinct(checks: list[Check]) -> list[Check]:
    return list({content_of([x.params, x.inputs, x.overrides, x.passes]): x for x in checks}.values())


def _merged_param(theirs: LocatedParam, ours: LocatedParam | None) -> LocatedParam:
    return replace(theirs, value=_merged(theirs.value, ours.value)) if ours else theirs


def _merged(theirs: Param, ours: Param) -> Param:
    """The base's fields, with our values where we have such a field."""
    if isinstance(theirs, dict) and isinstance(ours, dict):
        if len(theirs) == len(ours) and not theirs.keys() & ours.keys():
            ours = dict(zip(theirs, ours.values(), strict=True))
        return {name: _merged(each, ours.get(name, each)) for name, each in theirs.items()}
    if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        return list(map(_merged, theirs, ours))
    return ours if isinstance(theirs, Expression) and isinstance(ours, Expression) else theirs


def _of_dispatch(case: Planned, ours: Subject, theirs: Subject) -> Peers:
    own, others = blueprint_at(case), list(filter(None, map(blueprint_at, theirs.cases)))
    if not (own and others):
        return Peers([], "its shader cannot be read")
    twin = max((_Twin(own, each, ours, theirs) for each in others), key=lambda each: each.closeness)
    if ours.text == theirs.text:
        is_replaced = all(_launch_of(twin.base) != _launch_of(each) for each in ours.checks)
        return Peers(
            [twin.as_launched_there] if twin.has_same_data and is_replaced and not twin.has_same_counts else []
        )
    if not twin.has_same_data and (name := next(twin.inputs_not_shared(), None)):
        return Peers([], f"the base's kernel takes '{name}' in a form that this capture does not have")
    if twin.has_same_data or (twin.has_same_sizes and twin.has_same_params and twin.has_same_counts):
        return Peers([twin.as_launched_there])
    if twin.has_same_sizes:
        with_our_params = replace(twin.as_launched_here, passes=twin.as_launched_there.passes)
        return Peers(_distinct([twin.as_launched_here, with_our_params, twin.as_launched_there]))
    is_made_for_size = _likely_sizes(theirs.text) - _likely_sizes(ours.text) or ours.bindings[1] != theirs.bindings[1]
    doubt = "the base has no dispatch of this size, and its shader may be made for another"
    return Peers([twin.as_launched_here], doubt=doubt if is_made_for_size else "")


def _likely_sizes(text: str) -> set[str]:
    return set(_LIKELY_SIZE.findall(_WORKGROUP_SIZE.sub("", text)))


class _Twin:
    """One of the base's dispatches beside one of ours. A peer has our buffers, under our names."""

    def __init__(self, own: Blueprint, other: Blueprint, ours: Subject, theirs: Subject) -> None:
        self._own, self._check, self.base = own, own.check, other.check
        self._our_pass, self._their_pass = own.passes[0], other.passes[0]
        self._inputs: dict[str, TensorSpec] = {}
        self._borrowed: set[str] = set()  # the buffers for which the base's own files stand in
        self._bind: dict[str, WindowSpec] = {}
        self._outputs: dict[str, TensorSpec] = {}
        self._their_params: dict[str, LocatedParam] = {}
        self._our_params: dict[str, LocatedParam] = {}
        self.has_same_sizes = has_same_inputs = True
        our_files, their_files = files_of(self._check), files_of(self.base)
        for variable in self._their_pass.kernel.resources:
            match = self._match(variable)
            self._add(variable, match)
            their_name, our_name = self._their_pass.buffer(variable), match and self._our_pass.buffer(match)
            pairs = zip(_under(our_name or "", our_files), _under(their_name, their_files), strict=False)
            is_read = any(each.action != "write" for each in self._their_pass.kernel.accesses(variable))
            for our_key, their_key in pairs:
                one, another = our_files[our_key], their_files[their_key]
                self.has_same_sizes &= one.stat().st_size == another.stat().st_size
                has_same_inputs &= not is_read or ours.digests.of_file(one) == theirs.digests.of_file(another)
        self._overrides = {name: self._check.overrides.get(name, each) for name, each in self.base.overrides.items()}
        ours_and_theirs = [self._our_params, self._overrides], [self._their_params, self.base.overrides]
        self.has_same_params = len(set(map(content_of, ours_and_theirs))) == 1
        self.has_same_counts = content_of(self._our_pass.spec.dispatch) == content_of(self._their_pass.spec.dispatch)
        self.has_same_data = self.has_same_sizes and self.has_same_params and has_same_inputs

    @property
    def closeness(self) -> tuple[int, ...]:
        frames = abs((self._check.frame or 0) - (self.base.frame or 0))
        return self.has_same_data, self.has_same_sizes, self.has_same_params, self.has_same_counts, -frames

    def _match(self, variable: Variable) -> Variable | None:
        """By its name. One that was renamed, or that a generator has numbered, goes by its binding."""
        kernels = self._our_pass.kernel, self._their_pass.kernel
        ours, theirs = ({x.name: x for x in (*each.buffers, *each.handles)} for each in kernels)
        if variable.name in ours and uncounted(variable.name) == variable.name:
            return ours[variable.name]
        free = (each for name, each in ours.items() if name not in theirs or uncounted(name) != name)
        slot = variable.group, variable.binding, variable.space
        return next((each for each in free if (each.group, each.binding, each.space) == slot), None)

    def _add(self, variable: Variable, match: Variable | None) -> None:
        check, base, their_name = self._check, self.base, self._their_pass.buffer(variable)
        window = self._our_pass.window(match) if match else WindowSpec(Word(f"{their_name}_of_base", base.location))
        name, fits = window.buffer.text, match and _holds_alike(variable, match)
        self._bind[variable.name] = window
        if their_name in base.params and not (fits and name in check.inputs):
            self._their_params[name] = base.params[their_name]
            self._our_params[name] = _merged_param(base.params[their_name], check.params.get(name))
        elif fits and name in check.params:
            self._their_params[name] = self._our_params[name] = check.params[name]
        elif fits:
            self._inputs |= {key: check.inputs[key] for key in _under(name, check.inputs)}
        else:
            self._borrowed.add(name)
            for key in _under(their_name, base.inputs):
                own = name + key.removeprefix(their_name)
                self._inputs[own] = replace(base.inputs[key], name=own)
        if their_name in base.outputs:
            self._outputs[name] = replace(check.outputs.get(name, base.outputs[their_name]), name=name)

    def inputs_not_shared(self) -> Iterator[str]:
        """The peer would take those from the base's files, which go with other data."""
        peer = blueprint_at(Planned(self.as_launched_there, {}, 0)) if self._borrowed else None
        for name, spec in peer.inputs.items() if peer else ():
            ours = self._own.inputs.get(name)
            shapes = peer and peer.scope.shape_of(spec), ours and self._own.scope.shape_of(ours)
            if buffer_of(name) in self._borrowed and not (ours and len({math.prod(x or ()) for x in shapes}) == 1):
                yield buffer_of(name).removesuffix("_of_base")

    @property
    def as_launched_there(self) -> Check:
        return self._peer(self._their_pass.spec, self._their_params, self.base.overrides)

    @property
    def as_launched_here(self) -> Check:
        """With as many invocations as ours has."""
        spec = self._our_pass.spec
        if isinstance(spec.dispatch, Expression):
            counts = self._own.scope.integers(spec.dispatch)
            axes = zip(
                counts, self._our_pass.kernel.workgroup_size, self._their_pass.kernel.workgroup_size, strict=False
            )
            counts = [-(-count * ours // theirs) for count, ours, theirs in axes]
            spec = replace(spec, dispatch=parse_expression(str(counts), spec.location))
        return self._peer(replace(self._their_pass.spec, dispatch=spec.dispatch), self._our_params, self._overrides)

    def _peer(self, spec: Pass, params: dict[str, LocatedParam], overrides: dict[str, Expression]) -> Check:
        matches = {each.name: self._match(each) for each in self._their_pass.kernel.handles}
        ours = {name: self._check.samplers.get(match.name) for name, match in matches.items() if match}
        return replace(
            self.base,
            inputs=self._inputs,
            outputs=self._outputs,
            params=params,
            overrides=overrides,
            samplers={name: ours.get(name) or each for name, each in self.base.samplers.items()},
            passes=(replace(spec, bind=self._bind),),
            expect={},
            golden={},
        )


def _under(buffer: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if buffer_of(name) == buffer]


def _holds_alike(one: Variable, other: Variable) -> bool:
    """The same bytes mean the same numbers, if perhaps in vectors of another width."""
    regions = [regions_of(each.type) for each in (one, other)]
    is_plain = all(len(each) == 1 and each[0].is_dense and each[0].grows for each in regions)
    if one.space == "handle" or layout_of(one) == layout_of(other):
        return True
    return is_plain and len({(each[0].dtype, each[0].path) for each in regions}) == 1
