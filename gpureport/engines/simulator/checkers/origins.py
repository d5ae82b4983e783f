"""The operations that make a NaN or an infinity out of numbers that were neither."""

from collections.abc import Hashable, Sequence

import numpy as np

from gpureport.engines.simulator.checkers.naming import at_lane, by_lane, first_lane, operation_in_words, place_in
from gpureport.engines.simulator.checkers.subnormals import MOVES
from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.subgroups import is_subgroup_operation
from gpureport.places import Place
from gpureport.wgsl.semantics.tree import Term
from gpureport.wgsl.values import Lanes, Value


class Origins(Watcher):
    """At the sites `mended`, it puts 1 in place of such a result, to show whether the site is the one that matters."""

    watches_operations = True

    def __init__(self, mended: frozenset[Hashable] = frozenset()) -> None:
        self._mended = mended
        self.found: dict[Term, tuple[str, tuple[Place, ...]]] = {}  # in the order in which they first did

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        is_move = name in MOVES or is_subgroup_operation(name)  # whose operands lie in other lanes
        if isinstance(value, tuple) or value.dtype.kind != "f" or is_move or np.isfinite(value).all():
            return value
        had_nan, had_infinity = (_in_any(test, operands, value) for test in (np.isnan, np.isinf))
        is_new = ~had_nan & (np.isnan(value) | (np.isinf(value) & ~had_infinity))
        if term not in self.found and (lane := first_lane(thread, by_lane(is_new))) is not None:
            call = operation_in_words(str(term.type) if name == "convert" else name, operands, lane)
            result = "NaN" if np.isnan(at_lane(value, lane)[at_lane(is_new, lane)]).any() else "an infinity"
            message = f"{call} gives {result} in {thread.part.grid.describe(lane)}"
            self.found[term] = message, place_in(thread, term, f"{result.removeprefix('an ')} made here")
        return np.where(is_new, value.dtype.type(1), value) if term in self._mended else value


class FiniteArithmetic(Watcher):
    """Puts 1 wherever arithmetic on numbers gives none. Any NaN that is left then came in with the data."""

    watches_operations = True

    def computed(self, thread: Thread, term: Term, name: str, operands: Sequence[Value], value: Value) -> Value:
        is_move = name in (*MOVES, "bitcast", "unpack2x16float") or is_subgroup_operation(name)
        if isinstance(value, tuple) or value.dtype.kind != "f" or is_move or np.isfinite(value).all():
            return value
        is_inherited = _in_any(np.isnan, operands, value) | _in_any(np.isinf, operands, value)
        return np.where(np.isfinite(value) | is_inherited, value, value.dtype.type(1))


def _in_any(test: np.ufunc, operands: Sequence[Lanes], value: Lanes) -> Lanes:
    """By component where the operation works on each alone, and else by lane."""
    found = np.zeros(value.shape, bool)
    for flags in map(test, operands):
        found |= flags if flags.shape[:-1] == value.shape[:-1] else by_lane(flags)
    return found
