"""Which statements ran."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gpureport.engines.simulator.events import Watcher
from gpureport.engines.simulator.machine import Thread
from gpureport.results.coverage import FileCoverage, joined
from gpureport.wgsl.kernel import Kernel
from gpureport.wgsl.semantics.tree import Function, Statement, statements_in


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
