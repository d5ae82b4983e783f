"""Has each check proved once its cases have run, and says which of the cases that a proof suggests showed a fault."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from gpureport.config.model import Auto, Check, Shape
from gpureport.errors import UserError
from gpureport.plan.cases import Planned, plan_case
from gpureport.plan.request import Extents, ProofOutcome, ProofRequest
from gpureport.plan.sweeps import allows, combinations, shape_label
from gpureport.records import replace
from gpureport.results.cases import Case, Finding
from gpureport.results.coverage import FileCoverage
from gpureport.results.identity import own_places
from gpureport.results.kinds import FAILURE_KINDS
from gpureport.results.proofs import KINDS, Gap, Proof, proof_with, together
from gpureport.runner.messages import Done, Lost, Task

_FUNCTION = "gpureport.prove.proving:prove"
_SAFETY_NET_S = 600.0  # the solver's work has a limit that ends it long before
_MOST_ELEMENTS_IN_FULL = 1 << 20
_SEEN = "a case shows it"
_ID = re.compile(r"(?:[^/]+/)?(?P<check>.+)(?P<label>\[.*\])")

RunTasks = Callable[[Sequence[Task]], Iterator[tuple[int, Done | Lost]]]


class Proofs:
    def __init__(self, checks: Iterable[Check], swept: Collection[str], budget: float) -> None:
        """`swept` names the checks whose `auto` sizes are this run's to prove, and not another shard's."""
        self._checks = {check.name: check for check in checks if "prove" in check.probes}
        self._swept, self._budget = swept, budget
        self._extents: dict[str, Extents] = {}  # by the case's name
        self.found: dict[str, Proof] = {}

    def may_suggest(self, check: Check) -> bool:
        return check.name in self._checks and bool(_auto_sizes(check))

    def note(self, planned: Planned, extents: Extents | None) -> None:
        if extents:
            self._extents[planned.name] = extents

    def prove(
        self,
        finished: Iterable[tuple[Planned, Case]],
        coverage: Mapping[str, Sequence[FileCoverage]],
        earlier: Callable[[str], Proof | None],
        run: RunTasks,
    ) -> list[Planned]:
        """Returns the cases that are worth a run."""
        by_check: dict[str, list[tuple[Planned, Case]]] = defaultdict(list)
        for planned, case in (each for each in finished if each[0].check.name in self._checks):
            by_check[planned.check.name].append((planned, case))
        self.found = {name: proof for name in by_check if (proof := earlier(name))}
        tasks = [
            Task(_FUNCTION, (self._request(name, own, coverage),), _SAFETY_NET_S, group=name, shared=self._checks[name])
            for name, own in by_check.items()
            if name not in self.found
        ]
        suggested = []
        for at, result in sorted(run(tasks), key=lambda each: each[0]):
            check = tasks[at].shared
            lost = (Gap(kind, f"the prover did not finish: {getattr(result, 'message', '')}") for kind in KINDS)
            outcome: ProofOutcome = result.value if isinstance(result, Done) else ProofOutcome(proof_with(lost))
            self.found[check.name] = outcome.proof
            suggested += [case for shape in outcome.suggestions for case in _planned(check, shape)]
        self.found = {name: self.found[name] for name in by_check if name in self.found}
        return suggested

    def _request(
        self, name: str, own: Sequence[tuple[Planned, Case]], coverage: Mapping[str, Sequence[FileCoverage]]
    ) -> ProofRequest:
        planned, cases = {each.name: each for each, _ in own}, [case for _, case in own]
        files = [file for each in planned for file in coverage.get(each, ())]
        reached = {(file.file, line) for file in files for line in file.reached}
        return ProofRequest(
            tuple((each.shape, self._extents.get(each.name)) for each in planned.values()),
            has_sweeps=name in self._swept,
            suggests=any(case.is_passed_or_accepted for case in cases) and not any(case.is_red for case in cases),
            seen=tuple(dict.fromkeys(gap for case in cases for gap in _shown_by(case))),
            missed=frozenset((file.file, line) for file in files for line in file.missed) - reached,
            budget=self._budget,
        )

    def confirmed(self, planned: Planned, case: Case, others: Iterable[Case]) -> Case | None:
        """None unless it shows a fault that is new. A size that nobody chose may well be too much for this machine."""
        name, proof, label = planned.check.name, self.found[planned.check.name], [shape_label(planned.shape)]
        known = {gap for each in others if each.check == name for gap in _shown_by(each)}
        gaps = [gap for gap in _shown_by(case) if gap not in known]
        if not (gaps or (case.kind in FAILURE_KINDS and case.kind != "limit")):
            outcome = proof_with([], tried=label) if case.status == "passed" else proof_with([], untried=label)
            self.found[name] = together(proof, outcome)
            return None
        self.found[name] = together(proof, proof_with(gaps, faulty=label))
        return case.with_each_finding(lambda finding: _with_advice(finding, planned))


def _auto_sizes(check: Check) -> set[str]:
    return {name for sweep in check.sweeps for name, values in sweep.items() if isinstance(values, Auto)}


def _shown_by(case: Case) -> Iterator[Gap]:
    for each in (*case.told, *case.related, *case.muted):
        places = tuple(dict.fromkeys(place.location for place in own_places(each)))
        yield from (Gap(kind, _SEEN, places) for kind in KINDS if kind == each.kind)


def _planned(check: Check, shape: Shape) -> Iterator[Planned]:
    with contextlib.suppress(UserError):  # the config has no meaning there
        case = plan_case(check, shape)
        if not case.texture_limit:
            yield replace(case, is_past_fold=case.elements > _MOST_ELEMENTS_IN_FULL)


def _with_advice(finding: Finding, planned: Planned) -> Finding:
    """The size to set a `max` on is the largest `auto` one."""
    shape, free = planned.shape, _auto_sizes(planned.check)
    name = max((name for name in shape if name in free), key=lambda name: int(shape[name]))
    most = f"`{name}: {{max: {int(shape[name]) - 1}}}`"
    advice = f"The prover suggested this size. If the host never goes there, write {most} under `shapes`."
    return replace(finding, fix=f"{finding.fix} {advice}".strip())


def named_case(checks: Iterable[Check], id_: str) -> Iterator[Planned]:
    """One at any `auto` size that its check allows, so that a suggested case can be run again by its id."""
    if not (match := _ID.fullmatch(id_)):
        return
    numbers = {name: int(size) for name, size in re.findall(r"[\[,](\w+)=([0-9]{1,12})(?=[,\]])", match["label"])}
    for check in (each for each in checks if each.name in (match["check"], id_.removesuffix(match["label"]))):
        for combination in (each for sweep in check.sweeps for each in combinations(check, sweep)):
            if combination.axes and combination.axes.keys() <= numbers.keys():
                with contextlib.suppress(UserError):
                    shape = combination.shape({name: numbers[name] for name in combination.axes})
                    if shape_label(shape) == match["label"] and allows(check, shape):
                        yield from _planned(check, shape)
                        return
