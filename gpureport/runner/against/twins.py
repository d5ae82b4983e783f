"""One of the base's captured dispatches beside one of ours, and the peers that it makes."""

import math
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from gpureport.config.expressions.syntax import Expression, parse_expression
from gpureport.config.model import Check, LocatedParam, Pass, TensorSpec, WindowSpec, Word, buffer_of
from gpureport.plan.blueprint import Blueprint
from gpureport.plan.buffers import pack, regions_of
from gpureport.plan.cases import Planned
from gpureport.plan.digests import content_of
from gpureport.records import replace
from gpureport.runner.against.matching import by_binding, by_name, has_moved_fields, merged_param, numbers_in, slot_of
from gpureport.runner.against.outputs import OF_BASE
from gpureport.runner.against.pairing import Subject, blueprint_at, files_of, layout_of
from gpureport.wgsl.semantics.tree import Variable


class Twin:
    """A peer has our buffers, under our names.

    Where a shader's bindings or fields have moved, its program has either followed, so that they go by name, or it has
    not, so that they go `by_place`.
    """

    def __init__(self, own: Blueprint, other: Blueprint, ours: Subject, theirs: Subject, by_place: bool) -> None:
        self._own, self._other, self._check, self.base = own, other, own.check, other.check
        self._our_pass, self._their_pass, self._by_place = own.passes[0], other.passes[0], by_place
        our_files, their_files = files_of(self._check), files_of(self.base)
        sides = (self._our_pass, our_files, ours), (self._their_pass, their_files, theirs)
        self._data: dict[Variable, tuple[Hashable, ...]] = {
            each: tuple(subject.digests.of_file(files[key]) for key in _under(pass_.buffer(each), files))
            for pass_, files, subject in sides
            for each in pass_.kernel.resources
        }
        kernels = self._their_pass.kernel, self._our_pass.kernel
        self._matches = by_binding(*kernels) if by_place else by_name(*kernels, self._data.get)
        self._inputs: dict[str, TensorSpec] = {}
        self._borrowed: set[str] = set()  # the buffers for which the base's own files stand in
        self._bind: dict[str, WindowSpec] = {}
        self._outputs: dict[str, TensorSpec] = {}
        self._their_params: dict[str, LocatedParam] = {}
        self._our_params: dict[str, LocatedParam] = {}
        self.has_same_sizes = has_same_inputs = self.has_same_integers = True
        self.agreement = 0  # how many buffers and numbers are the same on both sides
        for variable in self._their_pass.kernel.resources:
            match = self._matches.get(variable)
            self._add(variable, match)
            their_name, our_name = self._their_pass.buffer(variable), match and self._our_pass.buffer(match)
            pairs = zip(_under(our_name or "", our_files), _under(their_name, their_files), strict=False)
            for our_key, their_key in pairs:
                one, another = our_files[our_key], their_files[their_key]
                is_same = ours.digests.of_file(one) == theirs.digests.of_file(another)
                self.agreement += is_same
                self.has_same_sizes &= one.stat().st_size == another.stat().st_size
                if not is_same and self._is_read(variable):
                    has_same_inputs = False
                    self.has_same_integers &= all(each.dtype.kind == "f" for each in regions_of(variable.type))
        for name, param in self._their_params.items():
            for mine, other_number in zip(
                numbers_in(self._our_params[name].value), numbers_in(param.value), strict=True
            ):
                self.agreement += mine == other_number
                self.has_same_integers &= mine == other_number or not mine.lstrip("-").isdigit()
        self._overrides = {name: self._check.overrides.get(name, each) for name, each in self.base.overrides.items()}
        ours_and_theirs = [self._our_params, self._overrides], [self._their_params, self.base.overrides]
        self.has_same_params = len(set(map(content_of, ours_and_theirs))) == 1
        self.has_same_counts = content_of(self._our_pass.spec.dispatch) == content_of(self._their_pass.spec.dispatch)
        self.has_same_data = self.has_same_sizes and self.has_same_params and has_same_inputs

    @property
    def closeness(self) -> tuple[int, ...]:
        frames = abs((self._check.frame or 0) - (self.base.frame or 0))
        return self.has_same_data, self.has_same_sizes, self.has_same_params, self.has_same_counts, -frames

    @property
    def has_same_interface(self) -> bool:
        """Whether the base's program could have bound all of this as it is."""
        their_slots, our_slots = ({*map(slot_of, x.kernel.resources)} for x in (self._their_pass, self._our_pass))
        return their_slots == our_slots and all(
            _holds_alike(theirs, ours) or self._has_same_bytes(theirs, ours) for theirs, ours in self._matches.items()
        )

    def _has_same_bytes(self, theirs: Variable, ours: Variable) -> bool:
        """As far as both read a param."""
        one = self.base.params.get(self._their_pass.buffer(theirs))
        other = self._check.params.get(self._our_pass.buffer(ours))
        if not (one and other):
            return bool(self._data.get(ours)) and self._data.get(theirs) == self._data.get(ours)
        first = pack(theirs.type, self._other.scope.param(one.value)).tobytes()
        second = pack(ours.type, self._own.scope.param(other.value)).tobytes()
        return first.startswith(second) or second.startswith(first)

    def _is_read(self, variable: Variable) -> bool:
        return any(each.action != "write" for each in self._their_pass.kernel.accesses(variable))

    def reordered(self) -> Iterator[str]:
        """The buffers whose fields have moved, unless their bytes show that the program has not followed."""
        files = files_of(self._check)
        for theirs, ours in self._matches.items():
            name = self._our_pass.buffer(ours)
            if name in files and layout_of(theirs) == layout_of(ours) and has_moved_fields(theirs, ours):
                is_as_before = self._is_read(theirs) and self._has_same_bytes(theirs, ours)
                if not (is_as_before and np.load(files[name], mmap_mode="r").any()):
                    yield name

    def _add(self, variable: Variable, match: Variable | None) -> None:
        check, base, their_name = self._check, self.base, self._their_pass.buffer(variable)
        window = self._our_pass.window(match) if match else WindowSpec(Word(their_name + OF_BASE, base.location))
        name, fits = window.buffer.text, match and _holds_alike(variable, match)
        self._bind[variable.name] = window
        if their_name in base.params and not (fits and name in check.inputs):
            self._their_params[name] = base.params[their_name]
            ours = check.params.get(name) if fits or not self._by_place else None
            self._our_params[name] = merged_param(base.params[their_name], ours, self._by_place)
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
                yield buffer_of(name).removesuffix(OF_BASE)

    @property
    def as_launched_there(self) -> Check:
        return self._peer(self._their_pass.spec, self._their_params, self.base.overrides)

    @property
    def as_launched_here(self) -> Check:
        """With as many invocations as ours has."""
        spec, dispatch = self._their_pass.spec, self._our_pass.spec.dispatch
        if counts := self._counts_here:
            dispatch = parse_expression(str(counts), spec.location)
        return self._peer(replace(spec, dispatch=dispatch), self._our_params, self._overrides)

    @property
    def _counts_here(self) -> list[int]:
        sizes = self._our_pass.kernel.workgroup_size, self._their_pass.kernel.workgroup_size
        return [-(-count * ours // theirs) for count, ours, theirs in zip(_counts(self._own), *sizes, strict=False)]

    @property
    def counts_there(self) -> list[int]:
        return _counts(self._other)

    @property
    def has_same_extent(self) -> bool:
        return self._counts_here == self.counts_there

    @property
    def is_narrower(self) -> bool:
        """Whether ours has fewer invocations along some axis."""
        return any(here < there for here, there in zip(self._counts_here, self.counts_there, strict=False))

    def _peer(self, spec: Pass, params: dict[str, LocatedParam], overrides: dict[str, Expression]) -> Check:
        matches = {each.name: self._matches.get(each) for each in self._their_pass.kernel.handles}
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


def _counts(blueprint: Blueprint) -> list[int]:
    dispatch = blueprint.passes[0].spec.dispatch
    return [*blueprint.scope.integers(dispatch), 1, 1][:3] if isinstance(dispatch, Expression) else []


def _under(buffer: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if buffer_of(name) == buffer]


def _holds_alike(one: Variable, other: Variable) -> bool:
    """The same bytes mean the same numbers, if perhaps in vectors of another width."""
    regions = [regions_of(each.type) for each in (one, other)]
    is_plain = all(len(each) == 1 and each[0].is_dense and each[0].grows for each in regions)
    if one.space == "handle" or layout_of(one) == layout_of(other):
        return True
    return is_plain and len({(each[0].dtype, each[0].path) for each in regions}) == 1
