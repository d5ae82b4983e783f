"""Proves one check: over every size that its `auto` sweeps allow, and at each listed shape. It runs in a worker."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from gpureport.config import model
from gpureport.config.model import Check, Shape
from gpureport.errors import UserError
from gpureport.places import Place
from gpureport.plan.blueprint import Blueprint, blueprint_of, static_blueprint
from gpureport.plan.request import Extents, ProofOutcome, ProofRequest
from gpureport.plan.scope import Scope
from gpureport.plan.sweeps import combinations, shape_label
from gpureport.prove import formulas as f
from gpureport.prove.formulas import Copy, NotModelledError, Truth
from gpureport.prove.planning import NOT_FOLLOWED, Plan
from gpureport.prove.questions import Question, Questions
from gpureport.prove.sizes import Sizes
from gpureport.prove.solver import Model, OutOfWorkError, Solver
from gpureport.prove.suggestions import FreeLaunch, suggested
from gpureport.prove.sweeps import FreeSizes
from gpureport.results.proofs import KINDS, RACE, STRAY, Gap, ProofKind, proof_with

_WORK_FOR_A_CHECK, _WORK_FOR_SWEEPS, _WORK_FOR_A_SHAPE = 6_000_000, 6_000_000, 150_000
_MOST_SHADERS = 6  # that one sweep's sizes choose among
_MOST_GAPS = 4  # of one kind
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
    prover = _Prover(blueprint.check, ProofRequest(budget=budget))
    with contextlib.closing(prover), prover.attempt():
        prover.at_shape(blueprint, extents)
    return not prover.gaps


class _Prover:
    def __init__(self, check: Check, request: ProofRequest) -> None:
        f.start_afresh()
        self._check, self._request, self._budget = check, request, max(request.budget, 1)
        self._solver = Solver((_WORK_FOR_A_CHECK + _WORK_FOR_A_SHAPE * len(request.ran)) * self._budget)
        self.gaps: dict[Gap, None] = dict.fromkeys(request.seen)
        self._free_launches: list[FreeLaunch] = []
        self._covered: set[str] = set()  # the labels of the shapes that a sweep's proof holds for

    def close(self) -> None:
        self._solver.close()
        f.start_afresh()

    def outcome(self) -> ProofOutcome:
        check, request = self._check, self._request
        own = check.sweeps if request.has_sweeps else ()
        sweeps = [FreeSizes(each) for sweep in own for each in combinations(check, sweep) if each.axes]
        self._solver.work += _WORK_FOR_SWEEPS * self._budget * min(len(sweeps), 2)
        for free in sweeps:
            with self.attempt():
                self._over(free)
        listed = [(shape, extents) for shape, extents in request.ran if shape_label(shape) not in self._covered]
        for shape, extents in listed:
            with self.attempt():
                self._at_listed(shape, extents)
        self._solver.work = _WORK_FOR_SWEEPS * self._budget
        runnable, large = dict[str, Shape](), dict[str, Shape]()
        with contextlib.suppress(*NOT_FOLLOWED, RuntimeError):
            for shape, is_runnable in suggested(self._free_launches if request.suggests else (), request.missed):
                (runnable if is_runnable else large)[shape_label(shape)] = shape
        proof = proof_with(self.gaps, map(FreeSizes.in_words, sweeps), len(listed), untried=large)
        return ProofOutcome(proof, tuple(runnable.values()))

    @property
    def _unrefuted(self) -> list[ProofKind]:
        return [kind for kind in KINDS if all(gap.kind != kind for gap in self.gaps)]

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Whatever stops a proof leaves both questions open, and never makes a kernel red."""
        try:
            yield
        except Exception as error:
            is_known = isinstance(error, NotModelledError | UserError)
            why = str(error) if is_known else f"the prover cannot follow it ({type(error).__name__})"
            self.gaps |= dict.fromkeys(Gap(kind, why) for kind in self._unrefuted)

    def _at_listed(self, shape: Shape, extents: Extents | None) -> None:
        if not extents:
            raise NotModelledError(_WHY["not run"])
        if self._unrefuted:
            steps = extents.passes or self._check.passes
            assert not isinstance(steps, model.Hook)
            self.at_shape(blueprint_of(Scope(self._check, shape), steps), extents)

    def at_shape(self, blueprint: Blueprint, extents: Extents) -> None:
        plan = Plan(blueprint, Sizes(blueprint.scope, {}, {}), extents)
        for launch in plan.launches:
            self._ask(Questions(launch, plan.limits, self._solver), self._unrefuted)

    def _over(self, free: FreeSizes) -> None:
        """One shader after another, until no allowed size is left that chooses a further one."""
        sample, elsewhere = free.sample(), list[Truth]()
        for _ in range(_MOST_SHADERS):
            allowed, here = self._around(sample, free)
            elsewhere.append(f.negated(here))
            example = partial(self._sizes_where, free, allowed, *elsewhere)
            if (other := example()) is False:
                return
            if other is True:
                break
            sample = free.combination.shape(free.least(example, other))
        raise NotModelledError(_WHY["shaders"])

    def _sizes_where(self, free: FreeSizes, *truths: Truth) -> Model | bool:
        return self._solver.example(truths, lambda each: each.facts, free.unknowns)

    def _around(self, sample: Shape, free: FreeSizes) -> tuple[Truth, Truth]:
        """Returns which sizes `where` allows, and which are planned as the sample is. Those are the ones it proves."""
        if not (blueprint := static_blueprint(Scope(self._check, sample))):
            raise NotModelledError(_WHY["hook"])
        combination = free.combination
        defaults = {name: x for name, x in self._check.defaults.items() if name not in combination.sweep}
        sizes = Sizes(blueprint.scope, free.sizes, defaults | combination.fixed)
        conditions = []
        for each in combination.conditions:
            with contextlib.suppress(*NOT_FOLLOWED):  # it is then taken to allow everything
                conditions.append(sizes.holds(each))
        allowed, sizes.conditions = f.implies(f.all_of(*sizes.conditions), f.all_of(*conditions)), []
        plan = Plan(blueprint, sizes, None)
        here = f.all_of(*sizes.conditions)
        ran = ((free.at(shape), shape, extents) for shape, extents in self._request.ran)
        own = [(at, shape, extents) for at, shape, extents in ran if at and at(f.all_of(here, allowed)) is True]
        if wrong := [name for at, _, extents in own if extents for name in _wrongly_sized(plan, at, extents)]:
            plan = Plan(blueprint, sizes, None, wrong)
        self._covered |= {shape_label(shape) for at, shape, _ in own if False not in at(tuple(plan.limits))}
        unsized = [name for name in plan.unsized if name not in blueprint.buffer_types.windows]
        for launch in plan.launches:
            questions = Questions(launch, [allowed, here, *plan.limits], self._solver)
            doubts = self._ask(questions, KINDS, unsized)
            self._free_launches.append(FreeLaunch(free, questions, doubts, (shape for shape, _ in self._request.ran)))
        return allowed, here

    def _ask(self, questions: Questions, kinds: Iterable[ProofKind], unsized: Sequence[str] = ()) -> list[Question]:
        """Returns those to which the answer may be yes."""
        doubts: list[Question] = []
        for kind in kinds:
            if kind == RACE and (barrier := questions.divergent_barrier()):
                self.gaps[Gap(RACE, _WHY["barrier"], questions.kernel.places([barrier]))] = None
                continue
            try:
                doubts += self._doubts(questions, kind, unsized if kind == STRAY else ())
            except OutOfWorkError as error:
                self.gaps |= {Gap(kind, str(error)): None} if kind in self._unrefuted else {}
        return doubts

    def _doubts(self, questions: Questions, kind: ProofKind, unsized: Sequence[str]) -> Iterator[Question]:
        asked: set[Truth] = {False}
        for question in questions.races() if kind == RACE else questions.stray_indexes():
            if question.happens in asked:
                continue
            asked.add(question.happens)
            places, gaps = questions.kernel.places(question.spans), [gap for gap in self.gaps if gap.kind == kind]
            if len(gaps) >= _MOST_GAPS or _lines(places) <= _lines(place for gap in gaps for place in gap.places):
                yield question  # it is open already, but this may break it at another size
            elif (example := questions.example(question.happens)) is not False:
                why = _WHY["data" if questions.depends_on_data(question) else "hard" if example is True else "example"]
                why = f"the size of '{unsized[0]}' is not known at every size; give it a `shape`" if unsized else why
                self.gaps[Gap(kind, why, places)] = None
                yield question


def _lines(places: Iterable[Place]) -> set[tuple[str, int]]:
    return {(place.file, place.line) for place in places}


def _wrongly_sized(plan: Plan, at: Copy, extents: Extents) -> list[str]:
    """The formulas have to give what each case really had."""
    real = extents.sizes | {name: texture.size for name, texture in extents.textures.items()}
    return [name for name, size in plan.sizes.items() if name not in plan.unsized and at(size) != real.get(name)]
