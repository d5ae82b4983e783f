"""Looks for the least sizes at which a kernel may break. Only a run of such a size shows whether it does."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from gpureport.config.model import Shape
from gpureport.prove import formulas as f
from gpureport.prove.formulas import Truth
from gpureport.prove.questions import Question, Questions
from gpureport.prove.solver import Model
from gpureport.prove.sweeps import FreeSizes

_MOST_OF_A_SORT = 4  # each one runs as a case
_MOST_SIZE = 2**26
_MOST_VOLUME = 2**28  # a kernel's work may be the product of its sizes, however small its buffers are


class FreeLaunch:
    """One dispatch with free sizes. `doubts` are the races and stray indexes that were not ruled out."""

    def __init__(self, free: FreeSizes, questions: Questions, doubts: list[Question], ran: Iterable[Shape]) -> None:
        self.free, self.questions, self.doubts = free, questions, doubts
        listed = {name: x for name, x in free.combination.fixed.items() if isinstance(x, int | float | str)}
        shapes = (*free.combination.shapes(), *ran)
        self._tried = [each for each in shapes if listed.items() <= each.items() and free.sizes.keys() <= each.keys()]

    def least_shape(self, question: Question, must_be_larger: bool) -> Shape | None:
        """None if there is none that has not been tried."""
        sizes, combination = self.free.sizes, self.free.combination
        small = [f.at_most(each, _MOST_SIZE) for each in sizes.values()]

        def example(*truths: Truth) -> Model | bool:
            return self.questions.example(question.happens, *small, *truths, shown=self.free.unknowns)

        if isinstance(found := example(), bool):
            return None
        if must_be_larger:
            within = (f.all_of(*(f.at_most(x, int(shape[name])) for name, x in sizes.items())) for shape in self._tried)
            if example(f.any_of(*within)) is not False:
                return None
        shape = combination.shape(least := self.free.least(example, found))
        if shape in self._tried or not combination.meets(combination.conditions, least):
            return None
        self._tried.append(shape)
        return shape


def suggested(launches: Sequence[FreeLaunch], missed: Collection[tuple[str, int]]) -> Iterator[tuple[Shape, bool]]:
    """For each doubt, wrap, branch that no case reached, and cap on a dispatch. Each with whether it can run."""

    def unreached(launch: FreeLaunch) -> Iterator[Question]:
        for each in launch.questions.branches():
            if all((place.file, place.line) in missed for place in launch.questions.kernel.places(each.spans)):
                yield each

    sorts: list[Callable[[FreeLaunch], Iterable[Question]]] = [
        lambda launch: launch.doubts,
        lambda launch: launch.questions.wraps(),
        unreached,
        lambda launch: launch.questions.caps(),
    ]
    for sort in sorts:
        count = 0
        for launch in launches:
            for question in {each.happens: each for each in sort(launch)}.values():
                # The other sorts are no faults, so they need a run only if no size so far had them.
                if count < _MOST_OF_A_SORT and (shape := launch.least_shape(question, sort is not sorts[0])):
                    count += 1
                    yield shape, math.prod(int(shape[name]) for name in launch.free.sizes) <= _MOST_VOLUME
