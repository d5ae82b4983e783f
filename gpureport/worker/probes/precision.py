"""For a kernel that rounds to f16 on its way. A bound for f16 is too loose to judge it, so this is always on."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpureport.engines.interface import Buffers, Outcome
from gpureport.engines.simulator.halts import HaltError
from gpureport.errors import ShaderError
from gpureport.records import replace
from gpureport.results.cases import CaseWarning, Finding
from gpureport.worker.judging.faults import Fault
from gpureport.worker.likeness.choosing import Standards
from gpureport.worker.probing import Examination, Probe, Run, Subject
from gpureport.worker.trial.making import TrialMaker
from gpureport.worker.trial.model import Trial

if TYPE_CHECKING:
    from gpureport.worker.halves.judging import HalfJudge
    from gpureport.worker.halves.pairing import WidePair

_WHY = "The kernel is wrong by more than f16 rounding explains: with f32 throughout, it still misses the reference."


class Precision(Probe):
    name = "precision"
    kind = "mismatch"
    fix = ""
    serves_every_case = True

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self._maker: TrialMaker | None = None  # only where there is something to do
        self._judge: HalfJudge | None = None
        self._pair_maker: TrialMaker | None = None
        self._pair: WidePair | None = None

    def screen(self, maker: TrialMaker, families: tuple[str, ...]) -> Finding | None:
        use = maker.reference.float_use
        self._pair_maker = maker if maker.peer else None
        if not (maker.reference.sources or self.subject.check.verify or self.subject.check.has_unchecked_outputs):
            return None  # there is no logic to judge apart, and an overflow shows against the reference
        if use.loses_to_half and not self.subject.check.builtin:
            self._maker = maker
        return None

    def _judge_for(self, trial: Trial) -> "HalfJudge | None":
        if self._maker and not self._judge:
            from gpureport.worker.halves.judging import HalfJudge  # slow to load, and most kernels have no f16

            try:
                self._judge = HalfJudge(self.subject, self._maker, trial)
            except ShaderError as error:
                self._maker = None
                self._give_up(error)
        return self._judge

    def compare_first_result(self, trial: Trial, result: Buffers, standards: Standards) -> None:
        if self._pair_maker and standards.is_widened_too(trial):
            from gpureport.worker.halves.pairing import WidePair

            try:
                self._pair = WidePair(self.subject, self._pair_maker, trial, standards)
            except ShaderError as error:
                self._give_up(error)

    def _give_up(self, error: ShaderError) -> None:
        reason = f"its logic was not judged apart from its f16 rounding: {error.cause[:120]}"
        self.left_out[reason] = None
        self.warnings[CaseWarning("unjudged", reason)] = None

    def wants(self, trial: Trial) -> bool:
        return bool(self._maker or self._pair)

    def runs(self, trial: Trial) -> Iterator[Run]:
        if (judge := self._judge_for(trial)) and (judged := judge.logic_run(trial)):
            yield self._widened(Run(judged[0]), judged[1])
        if self._pair and (paired := self._pair.logic_run(trial)):
            yield self._widened(*paired)

    def _widened(self, run: Run, outcome: Outcome) -> Run:
        change = "every f16 widened to f32"
        return replace(run, probe=self, change=change, why=_WHY, is_widened=True, perform=lambda *_: outcome)

    def diagnose(self, run: Run, finding: Finding, fault: Fault) -> Finding:
        if run.probe or finding.kind != "mismatch" or (run.standards and finding.buffer not in run.trial.expectations):
            return finding
        if not (run.trial.expectations or self.subject.check.verify):
            return finding
        return judge.diagnosis(run, finding) if (judge := self._judge_for(run.trial)) else finding

    def examine(self, has_run: bool, spoiled: frozenset[str]) -> list[Examination]:
        sanitized = self.subject.sanitized
        if not (self._judge and has_run):
            return []
        if self.subject.request.is_brief:
            self.left_out["no search for f16 overflow at the size past a fold"] = None
            return []
        try:
            examined = self._judge.examination(spoiled)
        except HaltError as halt:
            self.left_out[f"no search for f16 overflow and lost precision: {halt.cause}"] = None
            return []
        if not examined:
            return []
        finding = replace(examined.finding, probe=self.name)
        if examined.is_accepted:
            self.warnings[CaseWarning(finding.kind, f"within `range`, {finding.message}", finding.places)] = None
            return []
        if (
            sanitized and not sanitized.findings
        ):  # this accounts for any disagreement between the simulator and the adapter
            self.subject.sanitized = replace(sanitized, warnings={}, left_out=[])
        return [Examination(finding, saved=examined.saved)]
