"""What `gpureport lint` found in one shader."""

from dataclasses import dataclass

from gpureport.results.cases import CaseWarning, Finding


@dataclass(frozen=True)
class Linted:
    findings: tuple[Finding, ...] = ()
    gaps: tuple[str, ...] = ()  # what could not be checked, in words
    warnings: tuple[CaseWarning, ...] = ()
