"""Which statements ran, and where they stored."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.engines.simulator.memory import Address
from gpureport.results.coverage import FileCoverage, joined
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Function, Statement, Term, statements_in
from gpureport.wgsl.values import Lanes, Value


class Coverage(Watcher):
    def __init__(self) -> None:
        self._reached: set[Statement] = set()

    def reached(self, thread: Thread, statements: Sequence[Statement]) -> None:
        self._reached.update(statements)

    def of(self, kernels: Iterable[Kernel]) -> tuple[FileCoverage, ...]:
        """By the line on which each statement starts, in every function of the kernels' modules."""
        lines: dict[str, tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
        for kernel in dict.fromkeys(kernels):
            for function in (each for each in kernel.program.declarations if isinstance(each, Function)):
                for statement in statements_in(function.body):
                    place = kernel.module.source.place(statement.start)
                    lines[place.file][statement not in self._reached].add(place.line)
        return joined(FileCoverage(file, tuple(reached), tuple(missed)) for file, (reached, missed) in lines.items())


class Stores(Watcher):
    """The places in buffers and textures at which a plain store starts."""

    def __init__(self) -> None:
        self._starts: dict[str, Lanes] = {}

    def storing(self, thread: Thread, reference: Term, address: Address, value: Value) -> Value:
        memory = address.memory
        if address.variable.space in ("storage", "handle") and (active := address.within_range(thread.active)):
            if memory.name not in self._starts:
                self._starts[memory.name] = np.zeros(memory.rows.size // 2, bool)
            self._starts[memory.name][active.pick(address.start) // 2] = True
        return value

    def are_those_of(self, other: "Stores") -> bool:
        names = self._starts.keys()
        return names == other._starts.keys() and all(np.array_equal(self._starts[x], other._starts[x]) for x in names)
