"""Proves one check: over every size that its `auto` sweeps allow, and at each listed shape. It runs in a worker."""

import ast
import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from gpureport.config import model
from gpureport.config.model import Check, Shape
from gpureport.errors import UserError
from gpureport.places import Place
from gpureport.plan.blueprint import Blueprint, blueprint_of, static_blueprint
from gpureport.plan.request import Extents, ProofOutcome, ProofRequest
from gpureport.plan.scope import Scope
from gpureport.plan.sweeps import Combination, combinations, shape_label
from gpureport.prove import formulas as f
from gpureport.prove.formulas import Copy, Formula, NotModelledError, Number, Truth, Unknown
from gpureport.prove.planning import Plan
from gpureport.prove.questions import Question, Questions
from gpureport.prove.sizes import Sizes
from gpureport.prove.solver import Model, OutOfWorkError, Solver
from gpureport.results.proofs import KINDS, RACE, STRAY, Gap, ProofKind, proof_with

_WORK_FOR_A_CHECK, _WORK_FOR_SWEEPS, _WORK_FOR_A_SHAPE = 6_000_000, 6_000_000, 150_000
_MOST_SIZE, _MOST_SUGGESTED_SIZE, _MOST_SUGGESTED_VOLUME = 2**32 - 1, 2**26, 2**28
_MOST_SHADERS = 6  # that one sweep's sizes choose among
_MOST_GAPS, _MOST_SUGGESTIONS = 4, 4  # of one kind
_WHY = {
    "data": "it depends on data, which may be anything within its `range`",
    "example": "the solver could not rule it out",
    "hard": "the question is past the limit on the solver's work",
    "barrier": "not every invocation of a workgroup is sure to reach this barrier",
    "hook": "a hook makes its shader or its passes, so only listed sizes can be proved",
    "shaders": "its shader or its sizes change in too many ways with the `auto` sizes",
    "not run": "one of its shapes did not run here, or the sizes of its buffers vary with its data",
}


def prove(check: Check, request: ProofRequest) -> ProofOutcome:
    with contextlib.closing(_Prover(check, request)) as prover:
        return prover.outcome()


def is_proved(blueprint: Blueprint, extents: Extents, budget: float) -> bool:
    """Of both kinds, at this one shape."""
    prover = _Prover(blueprint.check, ProofRequest(budget=max(budget, 1)))
    with contextlib.closing(prover), prover.attempt():
        prover.at_shape(blueprint, extents)
    return not prover.gaps


class _Prover:
    def __init__(self, check: Check, request: ProofRequest) -> None:
        f.start_afresh()
        self._check, self._request = check, request
        self._solver = Solver((_WORK_FOR_A_CHECK + _WORK_FOR_A_SHAPE * len(request.ran)) * request.budget)
        self.gaps: dict[Gap, None] = dict.fromkeys(request.seen)
        self._leads: list[_Lead] = []
        self._covered: set[str] = set()  # the labels of the shapes that a sweep's proof holds for
        self._sweeps: dict[str, None] = {}  # in words

    def close(self) -> None:
        self._solver.close()
        f.start_afresh()

    def outcome(self) -> ProofOutcome:
        listed = 0
        for sweep in self._check.sweeps if self._request.has_sweeps else ():
            for combination in combinations(self._check, sweep):
                if combination.axes:
                    self._solver.work += _WORK_FOR_SWEEPS * self._request.budget / (1 + len(self._leads)) ** 2
                    with self.attempt():
                        self._over(combination)
        for shape, extents in self._request.ran:
            if shape_label(shape) not in self._covered and (listed := listed + 1) and self._open != set(KINDS):
                with self.attempt():
                    if not extents:
                        raise NotModelledError(_WHY["not run"])
                    self.at_shape(blueprint_of(Scope(self._check, shape), extents.passes or self._steps), extents)
        self._solver.work = _WORK_FOR_SWEEPS * self._request.budget
        suggestions: dict[str, Shape] = {}
        with contextlib.suppress(NotModelledError, UserError, RuntimeError):
            for shape in self._suggestions():
                suggestions[shape_label(shape)] = shape
        large = [label for label, shape in suggestions.items() if self._volume(shape) > _MOST_SUGGESTED_VOLUME]
        runnable = tuple(shape for label, shape in suggestions.items() if label not in large)
        return ProofOutcome(proof_with(self.gaps, self._sweeps, listed, untried=large), runnable)

    def _volume(self, shape: Shape) -> int:
        """A kernel's work may be the product of its sizes, however small its buffers are."""
        free = {name for sweep in self._check.sweeps for name, each in sweep.items() if isinstance(each, model.Auto)}
        return math.prod(int(size) for name, size in shape.items() if name in free)

    @property
    def _steps(self) -> tuple[model.Step, ...]:
        assert not isinstance(self._check.passes, model.Hook)
        return self._check.passes

    @property
    def _open(self) -> set[ProofKind]:
        return {gap.kind for gap in self.gaps}

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Whatever stops a proof leaves both questions open, and never makes a kernel red."""
        try:
            yield
        except Exception as error:
            is_known = isinstance(error, NotModelledError | UserError)
            why = str(error) if is_known else f"the prover cannot follow it ({type(error).__name__})"
            self.gaps |= dict.fromkeys(Gap(kind, why) for kind in KINDS if kind not in self._open)

    def at_shape(self, blueprint: Blueprint, extents: Extents) -> None:
        plan = Plan(blueprint, Sizes(blueprint.scope, {}, {}), extents)
        for launch in plan.launches:
            self._ask(Questions(launch, plan.limits, self._solver), [each for each in KINDS if each not in self._open])

    def _ask(self, questions: Questions, kinds: Iterable[ProofKind], unsized: Sequence[str] = ()) -> list[Question]:
        """Returns those to which the answer may be yes."""
        doubts = []
        for kind in kinds:
            if kind == RACE and (barrier := questions.divergent_barrier()):
                self.gaps[Gap(RACE, _WHY["barrier"], questions.kernel.places([barrier]))] = None
                continue
            seen = {place.location for gap in self.gaps if gap.kind == kind for place in gap.places}
            asked: set[Truth] = set()
            try:
                for question in questions.races() if kind == RACE else questions.stray_indexes():
                    if question.happens is False or question.happens in asked:
                        continue
                    places = questions.kernel.places(question.spans)
                    if _lines(places) <= _lines(seen) or sum(gap.kind == kind for gap in self.gaps) >= _MOST_GAPS:
                        doubts.append(question)  # it is open already, but this may break it at another size
                        continue
                    asked.add(question.happens)
                    if (example := questions.example(question.happens)) is not False:
                        why = _WHY[
                            "data" if questions.depends_on_data(question) else "hard" if example is True else "example"
                        ]
                        if kind == STRAY and unsized:
                            why = f"the size of '{unsized[0]}' is not known at every size; give it a `shape`"
                        self.gaps[Gap(kind, why, places)] = None
                        seen.update(places)
                        doubts.append(question)
            except OutOfWorkError as error:
                self.gaps |= {} if kind in self._open else {Gap(kind, str(error)): None}
        return doubts

    def _over(self, combination: Combination) -> None:
        free = _free_sizes(combination)
        unknowns = [x for x in f.reached_from(free.values(), lambda each: each.parts) if isinstance(x, Unknown)]
        usual = list(combination.shapes())
        derived = {name: x for name, x in self._check.defaults.items() if name not in combination.sweep}
        self._sweeps[_in_words(combination)] = None
        least = {name: axis.snap(axis.least, 1) for name, axis in combination.axes.items()}
        sample, elsewhere = usual[0] if usual else combination.shape(least), list[Truth]()
        for _ in range(_MOST_SHADERS):
            if not (blueprint := static_blueprint(Scope(self._check, sample))):
                raise NotModelledError(_WHY["hook"])
            sizes = Sizes(blueprint.scope, free, derived | combination.fixed)
            allowed = [_allows(sizes, each) for each in combination.conditions]
            allowed_where, sizes.conditions = f.all_of(*sizes.conditions), []
            allowed = [f.implies(allowed_where, f.all_of(*allowed))]
            plan = Plan(blueprint, sizes, None)
            here = f.all_of(*sizes.conditions)
            ran = ((_at(combination, free, shape), shape, extents) for shape, extents in self._request.ran)
            own = [(at, shape, extents) for at, shape, extents in ran if at and at(f.all_of(here, *allowed)) is True]
            if wrong := [name for at, _, extents in own for name in _wrongly_sized(plan, at, extents)]:
                plan = Plan(blueprint, sizes, None, wrong)
            self._covered |= {shape_label(shape) for at, shape, _ in own if False not in at(tuple(plan.limits))}
            for launch in plan.launches:
                questions = Questions(launch, [*allowed, here, *plan.limits], self._solver)
                doubts = self._ask(
                    questions, KINDS, [x for x in plan.unsized if x not in blueprint.buffer_types.windows]
                )
                self._leads.append(
                    _Lead(combination, free, questions, doubts, [*usual, *(x for x, _ in self._request.ran)])
                )
            elsewhere.append(f.negated(here))

            example = partial(self._sizes_where, [*allowed, *elsewhere], unknowns)

            if (other := example()) is False:
                return
            if other is True:
                break
            sample = combination.shape(_least(example, free, other))
        raise NotModelledError(_WHY["shaders"])

    def _sizes_where(self, given: Sequence[Truth], unknowns: Sequence[Unknown], *truths: Truth) -> Model | bool:
        return self._solver.example([*given, *truths], lambda each: each.facts, unknowns)

    def _suggestions(self) -> Iterator[Shape]:
        """The least size for each doubt, wrap, branch that no case reached, and cap on a dispatch."""
        missed = self._request.missed

        def unreached(lead: _Lead) -> Iterator[Question]:
            branches = lead.questions.branches()
            return (x for x in branches if _lines(lead.questions.kernel.places(x.spans)) <= missed)

        sorts: list[Callable[[_Lead], Iterable[Question]]] = [
            lambda x: x.doubts,
            lambda x: x.questions.wraps(),
            unreached,
            lambda x: x.questions.caps(),
        ]
        for sort in sorts if self._request.suggests else ():
            count = 0
            for lead in self._leads:
                for question in {each.happens: each for each in sort(lead)}.values():
                    if count < _MOST_SUGGESTIONS and (shape := lead.least_shape(question, sort is not sorts[0])):
                        count += 1
                        yield shape


class _Lead:
    """One dispatch with free sizes, in which to look for sizes that are worth a run."""

    def __init__(
        self,
        combination: Combination,
        free: dict[str, Number],
        questions: Questions,
        doubts: list[Question],
        tried: list[Shape],
    ) -> None:
        self._combination, self._free, self.questions, self.doubts = combination, free, questions, doubts
        fixed = {name: x for name, x in combination.fixed.items() if isinstance(x, int | float | str)}
        self._tried = [shape for shape in tried if fixed.items() <= shape.items() and free.keys() <= shape.keys()]

    def least_shape(self, question: Question, must_be_larger: bool) -> Shape | None:
        free = self._free
        small = [f.at_most(each, _MOST_SUGGESTED_SIZE) for each in free.values()]

        def example(*truths: Truth) -> Model | bool:
            return self.questions.example(question.happens, *small, *truths, shown=[x for _, x in _units(free)])

        if isinstance(found := example(), bool):
            return None
        if must_be_larger:
            within = (f.all_of(*(f.at_most(x, int(shape[name])) for name, x in free.items())) for shape in self._tried)
            if example(f.any_of(*within)) is not False:
                return None
        shape = self._combination.shape(sizes := _least(example, free, found))
        if shape in self._tried or not self._combination.meets(self._combination.conditions, sizes):
            return None
        self._tried.append(shape)
        return shape


def _lines(places: Iterable[Place]) -> set[tuple[str, int]]:
    return {(place.file, place.line) for place in places}


def _free_sizes(combination: Combination) -> dict[str, Number]:
    """Each as a count of its multiple, so that what divides it does so exactly."""
    free: dict[str, Number] = {}
    for name, axis in combination.axes.items():
        multiple = _multiple(combination, name)
        low, high = (
            -(-axis.least // multiple),
            min(_MOST_SIZE if axis.most is None else axis.most, _MOST_SIZE) // multiple,
        )
        free[name] = multiple * (Unknown(low, high) if low < high else low)
    return free


def _multiple(combination: Combination, name: str) -> int:
    for condition in combination.conditions:
        match condition.tree:
            case ast.Compare(
                left=ast.BinOp(left=ast.Name(id=size), op=ast.Mod(), right=ast.Constant(value=int(step))),
                ops=[ast.Eq()],
                comparators=[ast.Constant(value=0)],
            ) if size == name and step > 0 and step % combination.axes[name].multiple == 0:
                return step
    return combination.axes[name].multiple


def _units(free: dict[str, Number]) -> list[tuple[str, Formula]]:
    return [(name, unit) for name, size in free.items() for unit in f.addends(size)[1]]


def _at(combination: Combination, free: dict[str, Number], shape: Shape) -> Copy | None:
    """What puts this shape's numbers into formulas, if it is one of the combination's."""
    sizes = {name: size for name in free if isinstance(size := shape.get(name), int)}
    if len(sizes) < len(free):
        return None
    at = Copy(0, {unit: sizes[name] // f.common_factor(free[name]) for name, unit in _units(free)})
    fits = all(at(x) == sizes[name] and f.bounds(x)[0] <= sizes[name] <= f.bounds(x)[1] for name, x in free.items())
    return at if fits and combination.shape(sizes) == shape else None


def _allows(sizes: Sizes, condition: Any) -> Truth:
    """One that cannot be followed is taken to allow everything."""
    try:
        return sizes.holds(condition)
    except (NotModelledError, UserError, AttributeError, LookupError, TypeError):
        return True


def _wrongly_sized(plan: Plan, at: Copy, extents: Extents | None) -> list[str]:
    """The formulas have to give what each case really had."""
    if not extents:
        return []
    real = extents.sizes | {name: texture.size for name, texture in extents.textures.items()}
    return [name for name, size in plan.sizes.items() if name not in plan.unsized and at(size) != real.get(name)]


def _least(example: Callable[..., Model | bool], free: dict[str, Number], found: Model) -> dict[str, int]:
    """The sum of the sizes, as low as the solver can bring it."""

    def sizes_in(model: Model) -> dict[str, int]:
        return {name: Copy(0, dict(model))(size) for name, size in free.items()}

    sizes, total = sizes_in(found), f.total((size, 1) for size in free.values())
    low = f.bounds(total)[0]
    while low < (high := sum(sizes.values())):
        middle = min((low + high) // 2, 16 * low)
        if isinstance(better := example(f.at_most(total, middle)), bool):
            low = middle + 1
        else:
            sizes = sizes_in(better)
    return sizes


def _in_words(combination: Combination) -> str:
    parts = [
        f"{name} from {axis.least:,}"
        + ("" if axis.most is None else f" to {axis.most:,}")
        + (f" in multiples of {axis.multiple:,}" if axis.multiple > 1 else "")
        for name, axis in combination.axes.items()
    ]
    where = f", where {where.text}" if (where := combination.check.where) else ""
    others = f", with {', '.join(combination.fixed)} as listed" if combination.fixed else ""
    return f"every {' and '.join(parts)}{others}{where}"
