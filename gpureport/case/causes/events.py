"""Things that happen on the way to the wrong elements, and hardly ever on the way to the right ones."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache, partial

import numpy as np
from msgspec import Struct

from gpureport.case.causes.editor import editor_of
from gpureport.case.causes.edits import Given, Sort, When
from gpureport.case.causes.following import Followed
from gpureport.case.causes.trying import results_of
from gpureport.engines.simulator.tracers.tape import Node
from gpureport.engines.simulator.watching import at_lane, by_lane
from gpureport.places import Place
from gpureport.records import replace
from gpureport.wgsl.operations import pure_function
from gpureport.wgsl.semantics import tree
from gpureport.wgsl.source import Source
from gpureport.wgsl.types import BOOL
from gpureport.wgsl.values import Lanes

_LEAST_SHARE = 0.85  # of the wrong elements that have it, and of the right ones that lack it
_STEPS_PER_NODE = 10


class Happening(Enum):
    """The most telling first."""

    NEGATIVE_TO_UNSIGNED = auto()
    CANCELLATION = auto()
    WRAP = auto()
    NEGATIVE_REMAINDER = auto()
    BY_ZERO = auto()
    LONG_SHIFT = auto()
    ROUNDED_INTEGER = auto()
    TOWARDS_ZERO = auto()
    CLAMP = auto()
    MASK = auto()
    TAKEN = auto()
    NOT_TAKEN = auto()


# Right kernels are full of these, so chance must not explain them: it would once in so many ways.
_LEAST_ODDS = {Happening.CLAMP: 4, Happening.MASK: 4, Happening.TAKEN: 20, Happening.NOT_TAKEN: 20}


class Event(Struct):
    happening: Happening
    node: Node
    lane: int
    wrong: int = 0  # elements that were followed
    wrong_with: int = 0
    right: int = 0  # that pass through the same term
    right_with: int = 0

    @property
    def place(self) -> Place:
        return _place_of(self.node)

    @property
    def is_branch(self) -> bool:
        return self.happening in (Happening.TAKEN, Happening.NOT_TAKEN)


Events = dict[tuple[Place, Happening], Event]


def _place_of(node: Node) -> Place:
    assert node.term
    return _place_at(node.part.dispatch.kernel.module.source, node.term.start)


_place_at = lru_cache(4096)(Source.place)


def _happenings(node: Node) -> Iterator[tuple[Happening, Lanes]]:
    if node.step:
        if node.step.test and node.step.test.type == BOOL and isinstance(node.step.statement, tree.If):
            yield from ((Happening.TAKEN, node.step.value), (Happening.NOT_TAKEN, ~node.step.value))
        return
    name, operands, value = node.operation, node.operands, node.value
    if not (operands and isinstance(value, np.ndarray) and isinstance(first := operands[0], np.ndarray)):
        return
    if name == "convert":
        yield from _of_conversion(first, value)
    elif name in ("clamp", "saturate"):
        yield Happening.CLAMP, value != first
    elif name in ("min", "max") and node.term:
        for bound, other in zip(node.term.operands, reversed(operands), strict=False):
            if isinstance(bound, tree.Constant):
                yield Happening.CLAMP, value != other
    elif name == "&" and value.dtype.kind != "b" and node.term and isinstance(node.term.operands[-1], tree.Constant):
        yield Happening.MASK, value != first
    elif name == "select":
        yield from ((Happening.TAKEN, operands[2]), (Happening.NOT_TAKEN, ~operands[2]))
    elif value.dtype.kind in "iu":
        yield from _of_integers(name, operands, value)
    elif value.dtype.kind == "f" and name in ("+", "-"):
        lost = 2.0 ** -(np.finfo(value.dtype).nmant // 2)
        yield Happening.CANCELLATION, np.abs(value) < lost * np.maximum(*map(np.abs, operands))
    elif value.dtype.kind == "f" and name == "%":
        yield Happening.NEGATIVE_REMAINDER, value < 0


def _of_conversion(source: Lanes, value: Lanes) -> Iterator[tuple[Happening, Lanes]]:
    match source.dtype.kind, value.dtype.kind:
        case "f" | "i", "u":
            yield Happening.NEGATIVE_TO_UNSIGNED, source <= -1
        case "u", "i":
            yield Happening.WRAP, value < 0
        case "f", "i":
            yield Happening.TOWARDS_ZERO, (source < 0) & (source != value)
        case "i" | "u", "f":
            yield Happening.ROUNDED_INTEGER, source != value.astype(np.float64)


def _of_integers(name: str, operands: Sequence[Lanes], value: Lanes) -> Iterator[tuple[Happening, Lanes]]:
    if name in ("+", "-", "*") and (function := pure_function(name, BOOL)):
        exact, limits = function(*(each.astype(np.float64) for each in operands)), np.iinfo(value.dtype)
        yield Happening.WRAP, (exact < limits.min) | (exact > limits.max)
    elif name in ("/", "%"):
        yield Happening.BY_ZERO, operands[1] == 0
        is_cut = (operands[0] < 0) & (value < 0 if name == "%" else value * operands[1] != operands[0])
        yield Happening.NEGATIVE_REMAINDER if name == "%" else Happening.TOWARDS_ZERO, is_cut
    elif name in ("<<", ">>"):
        yield Happening.LONG_SHIFT, operands[1] >= 8 * value.itemsize


def events_before(followed: Followed) -> Events:
    """The worst element."""
    events = {}
    for node, lanes in followed.to_element():
        followed.subject.effort.left -= _STEPS_PER_NODE
        for happening, flags in _happenings(node):
            if len(own := lanes[np.broadcast_to(by_lane(flags), node.part.grid.lane_count)[lanes]]):
                events[_place_of(node), happening] = Event(happening, node, int(own[0]))
    return events


def still_open(events: Events, own: Followed) -> Events:
    """Those that other runs may yet show to be telling. Most of them are in the right elements of their own."""
    _count(events, [own])
    return {key: x for key, x in events.items() if x.happening is Happening.CANCELLATION or _sets_apart(x, 0.5)}


def telling(events: Events, own: Followed, others: Sequence[Followed]) -> list[Event]:
    """Of those that were still open, the ones that set the wrong elements apart."""
    _count(events, others)
    found = (
        each
        for each in events.values()
        if (_explains_error(each, own) if each.happening is Happening.CANCELLATION else _is_no_chance(each))
    )
    return sorted(found, key=lambda each: each.happening.value)


def _count(events: Events, runs: Sequence[Followed]) -> None:
    terms = {(place, event.node.operation) for (place, _), event in events.items()}
    for run in runs:
        having: defaultdict[tuple[Place, Happening], int] = defaultdict(int)
        passing: defaultdict[tuple[Place, str], int] = defaultdict(int)
        for node, marks in run.slices.nodes.items():
            if node.term and (node.operation or node.step) and ((place := _place_of(node)), node.operation) in terms:
                passing[place, node.operation] |= int(np.bitwise_or.reduce(marks))
                for happening, flags in _happenings(node):
                    having[place, happening] |= int(np.bitwise_or.reduce(marks * by_lane(flags)))
        for key, event in events.items():
            event.wrong += run.wrong.bit_count()
            event.wrong_with += (having[key] & run.wrong).bit_count()
            event.right += (passing[key[0], event.node.operation] & run.right).bit_count()
            event.right_with += (having[key] & run.right).bit_count()


def _sets_apart(event: Event, share: float) -> bool:
    return event.wrong_with >= share * event.wrong and event.right_with <= (1 - share) * event.right


def _is_no_chance(event: Event) -> bool:
    having, followed = event.wrong_with + event.right_with, event.wrong + event.right
    ways = math.comb(event.wrong, event.wrong_with) * math.comb(event.right, event.right_with)
    is_unlikely = math.comb(followed, having) >= ways * _LEAST_ODDS.get(event.happening, 2)
    return is_unlikely and _sets_apart(event, _LEAST_SHARE)


def _explains_error(event: Event, followed: Followed) -> bool:
    """Whether a few units in the last place of its operands move the element by about as much as it is off."""
    subject, node = followed.subject, event.node
    if not (subject.expectation and (term := node.term)):
        return False

    def nudged(sign: int, given: Given) -> Lanes:
        operands = [given.operand(term, at) for at in range(2)]
        ((_, flags),) = _happenings(replace(node, operands=operands, value=given.value))
        return np.asarray(given.value + flags * sign * 2 * np.spacing(np.maximum(*map(np.abs, operands))))

    editor = editor_of(node.part.dispatch.kernel)
    edits = [editor.edit(term, Sort.FITTED, "", partial(nudged, sign), When.COMPUTED) for sign in (1, -1)]
    got, wanted = (float(x[subject.index]) for x in (subject.read(subject.result), subject.expectation.wanted))
    moved = [float(subject.read(result)[subject.index]) for _, result in results_of(subject, edits) if result]
    return any(abs(each - got) >= abs(got - wanted) / 2 or np.isnan(each) != np.isnan(got) for each in moved)


def operands_of(event: Event) -> list[Lanes]:
    return [at_lane(each, event.lane) for each in event.node.operands]
