"""A run beside its base, under `--against`: which kernels differ, and which faults are new or fixed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from gpureport.results.cases import Case, CaseWarning, Told, kernel_of
from gpureport.results.identity import Identity, identity_of
from gpureport.results.kinds import FAILURE_KINDS

State = Literal["new", "removed", "edited", "unknown", "other data", "unchanged"]


@dataclass(frozen=True, slots=True)
class KernelChange:
    kernel: str  # empty for one that was removed
    counterpart: str  # its name in the base
    state: State


@dataclass(frozen=True, slots=True)
class BaseFault:
    kernel: str  # by its name in this run
    told: CaseWarning
    level: Literal["finding", "warning", "untold"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    config: str  # the base's
    kernels: tuple[KernelChange, ...] = ()
    faults: tuple[BaseFault, ...] = ()  # of the kernels that are not unchanged

    @cached_property
    def _unchanged(self) -> set[str]:
        return {each.kernel for each in self.kernels if each.state == "unchanged"}

    @cached_property
    def _old(self) -> set[tuple[str, Identity]]:
        return {(each.kernel, identity_of(each.told)) for each in self.faults}

    def is_new(self, told: Told, case: Case) -> bool:
        return kernel_of(case) not in self._unchanged and (kernel_of(case), identity_of(told)) not in self._old

    def fixed(self, cases: Iterable[Case]) -> list[BaseFault]:
        """A fault that is still there, on a line that has been edited or under another name, is not."""
        by_kernel: dict[str, list[Case]] = defaultdict(list)
        for case in cases:
            by_kernel[kernel_of(case)].append(case)
        faults = (each for each in self.faults if each.level != "untold")
        return [each for each in faults if self._is_gone(each, by_kernel[each.kernel])]

    def _is_gone(self, fault: BaseFault, cases: Sequence[Case]) -> bool:
        judged = [case for case in cases if case.status != "skipped"]
        if not judged or any(case.kind not in (None, *FAILURE_KINDS) for case in judged):
            return False
        was = identity_of(fault.told)
        others = {each.variable for kernel, each in self._old if kernel == fault.kernel and each.kind == was.kind}
        present = ((each, case) for case in cases for each in (*case.told, *case.related, *case.muted))
        for told, case in present:
            now = identity_of(told)
            is_there = now.variable == was.variable or now.variable not in others
            if now == was or (now.kind == was.kind and is_there and self.is_new(told, case)):
                return False
        return True


def joined(comparisons: Iterable[Comparison | None]) -> Comparison | None:
    if not (given := [each for each in comparisons if each]):
        return None
    return Comparison(
        config=given[0].config,
        kernels=tuple(dict.fromkeys(kernel for each in given for kernel in each.kernels)),
        faults=tuple({(x.kernel, identity_of(x.told)): x for each in given for x in each.faults}.values()),
    )
