"""The sanitizer as a probe. It also does the work of `reorder`, `subgroups` and most of `guard`, and diagnoses."""

import contextlib
from collections.abc import Collection, Sequence

from gpureport.engines.interface import Buffers
from gpureport.engines.simulator.halts import OverBudgetError
from gpureport.errors import UserError
from gpureport.plan.request import Found, Sanitized
from gpureport.records import replace
from gpureport.results.adapters import SIMULATOR
from gpureport.results.cases import Case, CaseWarning, Finding
from gpureport.worker.judging.faults import Fault
from gpureport.worker.likeness.choosing import Standards
from gpureport.worker.probing import Examination, Probe, Run, Subject
from gpureport.worker.sanitizer import wording
from gpureport.worker.sanitizer.choosing import chosen_trials, too_large_output
from gpureport.worker.sanitizer.experiment import Laboratory
from gpureport.worker.sanitizer.sweep import sanitize
from gpureport.worker.sanitizer.tracing import traced
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Trial

_PARTS = ("sanitize", "reorder", "subgroups", "guard")


class Sanitize(Probe):
    name = "sanitize"
    serves_every_case = True

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        uses_subgroups = any(kernel.subgroup_uses for kernel in self.kernels)
        self._parts = [name for name in _PARTS if name in subject.probes and (uses_subgroups or name != "subgroups")]
        self._parts = [] if subject.request.is_brief else self._parts
        self.name = self._parts[0] if self._parts else self.name
        self._trials: list[Trial] = []  # held, so that the adapter's runs need not make them again
        self._merged: dict[Finding, Finding] = {}  # its own findings, each with the adapter's evidence
        self._later: list[Found] = []  # from trials that were sanitized only once they had failed
        self._differs: str | None = None

    def screen(self, maker: TrialMaker, families: tuple[str, ...]) -> Finding | None:
        """First of all, since a driver may never come back from a deadlock."""
        self._scope, self._reference = maker.blueprint.scope, maker.reference
        if not self._parts:
            return None
        outcome = self.subject.sanitized = self.subject.request.sanitized or self._first_look(maker, families)
        if deadlock := next((x.finding for x in outcome.findings if "deadlock" in x.finding.symptoms), None):
            self._merged[deadlock] = deadlock
        return deadlock

    def _first_look(self, maker: TrialMaker, families: tuple[str, ...]) -> Sanitized:
        self._trials = chosen_trials(maker, families)
        outcome = self._sanitized(self._trials, self._parts)
        ran = {recipe.values.family for recipe in maker.recipes(families) if recipe.turn in outcome.turns}
        if ran and {recipe.values.family for recipe in maker.recipes(families)} - ran:
            outcome.left_out.append("the larger shapes were simulated on only some families of values")
        return outcome

    def _laboratory(self) -> Laboratory:
        return Laboratory.for_case(self.subject, self._scope)

    def _sanitized(self, trials: Sequence[Trial], parts: Collection[str]) -> Sanitized:
        if name := too_large_output(trials[0]):
            return Sanitized(
                left_out=[f"it makes too many accesses to '{name}' to compare them all"], is_complete=False
            )
        try:
            sizes = self.subject.check.subgroup_sizes
            return sanitize(self._laboratory(), self._reference, list(map(Run, trials)), parts, sizes)
        except OverBudgetError as error:
            if len(trials) > 1:
                return self._sanitized(trials[:1], parts)
            return Sanitized(left_out=[error.cause], is_complete=False)
        except UserError as error:
            return _failed(f"the simulator cannot run it: {error}")
        except Exception as error:  # a fault of the simulator must never turn a kernel red
            return _failed(f"the simulator failed on it, which is a bug in gpureport: {error!r}")

    def diagnose(self, run: Run, finding: Finding, fault: Fault) -> Finding:
        if self.subject.request.is_brief or (run.rewriter and run.is_less_accurate):
            return finding
        outcome = self.subject.sanitized or Sanitized()
        is_seen = "sanitize" in self._parts and run.trial.turn in outcome.turns
        # A widened run's bound is not one that the kernel as written has to meet.
        if not (self._cause_of(fault) or is_seen or run.is_widened):
            outcome = self._sanitized([run.trial], _PARTS)
            seen = {(each.finding.kind, each.finding.places) for each in self._found}
            self._later += [each for each in outcome.findings if (each.finding.kind, each.finding.places) not in seen]
        if cause := self._cause_of(fault):
            return self._merged.setdefault(cause.finding, wording.led_by(finding, cause.finding))
        if run.trial.turn in outcome.turns and not run.rewriter:
            with contextlib.suppress(UserError):
                conditions = self.subject.conditions_of_adapter()
                return traced(self._laboratory(), run, conditions, finding, fault.stray_offset)
        return finding

    @property
    def _found(self) -> list[Found]:
        return [*(self.subject.sanitized.findings if self.subject.sanitized else ()), *self._later]

    def _cause_of(self, fault: Fault) -> Found | None:
        return next((each for each in self._found if each.spoils & fault.buffers), None)

    def compare_first_result(self, trial: Trial, result: Buffers, standards: Standards) -> None:
        """With no formula, only the adapter can show that the simulator computes what the kernel does."""
        outcome, self._trials = self.subject.sanitized, self._trials[1:]
        if not (outcome and outcome.runs and trial.arrangement.unreferenced) or outcome.findings or outcome.warnings:
            return
        if self.subject.request.adapter != SIMULATOR:
            with contextlib.suppress(UserError):
                self._differs = standards.disagreement(trial, result)

    def examine(self, has_run: bool, spoiled: frozenset[str]) -> list[Examination]:
        if (outcome := self.subject.sanitized) and has_run and not spoiled and (message := self._disagreement(outcome)):
            self.subject.sanitized = _failed(f"the simulator disagrees with the adapter: {message}")
        examinations = []
        for found in (each for each in reversed(self._found) if each.finding not in self._merged):
            finding = found.finding if found.finding.probe in self._parts else replace(found.finding, probe=self.name)
            examinations.append(Examination(finding, not self._merged, found.saved, found.spoils))
        return examinations

    def _disagreement(self, outcome: Sanitized) -> str | None:
        if outcome.findings:
            size = self.engine.subgroup_size(self.subject.check.subgroup_sizes) if outcome.sizes else None
            is_only_there = all(each.finding.probe == "subgroups" for each in outcome.findings)
            return outcome.plainly_wrong.get(size or 0) if is_only_there else None
        return next(iter(outcome.plainly_wrong.values()), self._differs)

    def credited(self, case: Case) -> Case:
        if outcome := self.subject.sanitized:
            self.applied |= dict.fromkeys(self._parts if outcome.runs or outcome.findings else ())
            self.left_out |= dict.fromkeys(outcome.left_out)
            self.warnings |= dict.fromkeys(outcome.warnings.values())
            sizes = tuple(sorted({*case.subgroup_sizes, *outcome.sizes}))
            case = replace(
                case,
                runs=case.runs + outcome.runs,
                subgroup_sizes=sizes,
                notes=tuple(dict.fromkeys([*case.notes, *outcome.remarks])),
            )
        return super().credited(case)


def _failed(reason: str) -> Sanitized:
    warning = CaseWarning("unjudged", f"it was not sanitized, since {reason}")
    return Sanitized(warnings={reason: warning}, left_out=[reason], is_complete=False)
