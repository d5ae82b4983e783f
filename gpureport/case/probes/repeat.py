"""Runs a kernel again unchanged, for results that vary from run to run."""

from collections.abc import Iterator

from gpureport.case.runs import Repetition, Run, is_large
from gpureport.case.trial.model import Trial


class Repeat:
    name = Repetition.probe

    def wants(self, trial: Trial) -> bool:
        return trial.is_first

    def runs(self, trial: Trial) -> Iterator[Run]:
        for _ in range(1 if is_large(trial) else 2):
            yield Run(trial, Repetition())
