"""What the reports say of proofs."""

from gpureport.report.findings import grouped
from gpureport.report.text import counted, listed
from gpureport.results.proofs import RACE, STRAY, Gap, Proof, ProofKind
from gpureport.results.report import Report

_NAMES: dict[ProofKind, str] = {RACE: "races", STRAY: "stray indexes"}
_CONDITIONS = (
    "A proof holds within WebGPU's limits, for all data within its `range`, every invocation and every subgroup size."
    " One about races leaves out any access that is out of range."
)


def headline(report: Report) -> str:
    proofs = report.proofs.values()
    races, strays = (sum(kind in _proved(each) for each in proofs) for kind in _NAMES)
    return f"Proved free of races: {races:,} of {counted(len(proofs), 'check')}. Of stray indexes: {strays:,}."


def lines(report: Report) -> list[str]:
    """What stays open first, so that a list cut short keeps it."""
    # A later reason for the same lines is a suggested case's, which settles them.
    reasons = {f"{check}: {_open(gap)}": gap.why for check, proof in report.proofs.items() for gap in proof["gaps"]}
    said = [f"{question}, since {why}." for question, why in reasons.items()]
    said += [
        f"{check}: the suggested {listed(proof['tried'])} showed no fault."
        for check, proof in report.proofs.items()
        if proof["tried"]
    ]
    said += [
        f"{check}: the suggested {listed(proof['untried'])} was too large to check; `-k` runs a case by its id."
        for check, proof in report.proofs.items()
        if proof["untried"]
    ]
    said += [
        f"{check}: the suggested {shape} was not judged: {why}."
        for check, proof in report.proofs.items()
        for shape, why in proof.get("unjudged", {}).items()
    ]
    claims = grouped(report.proofs, lambda check: _claim(report.proofs[check]))
    proved = [f"{listed(checks, limit=12)}: {claim}." for claim, checks in claims.items() if claim]
    conditions = [_CONDITIONS] if proved else []
    return [headline(report), *said, *proved, *conditions] if report.proofs else []


def _open(gap: Gap) -> str:
    where = ", ".join(dict.fromkeys(f"{each.file}:{each.line}" for each in gap.places))
    return f"open for {_NAMES[gap.kind]}" + (f" at {where}" if where else "")


def _proved(proof: Proof) -> list[ProofKind]:
    return [kind for kind in _NAMES if proof[kind] == "proved"]


def _claim(proof: Proof) -> str:
    sizes = [*proof["sweeps"], *([counted(proof["listed"], "listed shape")] if proof["listed"] else [])]
    kinds = " and ".join(_NAMES[kind] for kind in _proved(proof))
    return kinds and f"proved free of {kinds} at {'; and at '.join(sizes)}"
