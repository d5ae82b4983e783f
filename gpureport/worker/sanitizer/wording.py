"""A cause as a finding."""

from collections.abc import Collection

from gpureport.engines.simulator.checkers.hazards import Hazard
from gpureport.engines.simulator.halts import StuckError
from gpureport.records import replace
from gpureport.results.cases import CaseWarning, Finding
from gpureport.results.kinds import Kind
from gpureport.worker.judging.explaining import explain
from gpureport.worker.judging.faults import Fault
from gpureport.worker.probing import Run
from gpureport.worker.sanitizer.confirming import Cause

_VENDORS = {
    4: "older Arm Mali and software renderers",
    8: "Intel and Arm Mali",
    16: "Intel and Arm Mali",
    32: "NVIDIA, Apple, AMD RDNA and Intel",
    64: "AMD and Qualcomm Adreno",
    128: "Qualcomm Adreno and Imagination",
}
_WHY_SIZES = "WGSL allows any subgroup size from 4 to 128 that is a power of two, wider than the workgroup too."
_FIX_SIZES = (
    "Take the size from @builtin(subgroup_size), and size workgroup arrays for the smallest. If your program picks this"
    " kernel only at certain sizes, list them under `subgroup_sizes`."
)
_WHY_LANES = "WGSL ties no subgroup lane to a local id, and in a workgroup of several axes GPUs differ."
_FIX_LANES = "Number the invocations by subgroup_id and subgroup_invocation_id, or use a workgroup of one axis."
_DEADLOCK_SYMPTOMS: tuple[Kind, ...] = ("deadlock", "timeout", "race")  # how one shows on a driver
_WHY_WAITING = "WGSL does not promise that a workgroup starts before another has ended."
_FIX_WAITING = "Take each workgroup's place from an atomic ticket, or do the other's work after a bounded wait."


def finding_of(cause: Cause, first_run: Run) -> Finding:
    hazard, consequence = cause.hazard, cause.consequence
    run = consequence.run if consequence else first_run
    finding = Finding(kind="mismatch", message="", values=run.trial.values.family, exposed_by=run.description)
    if consequence and isinstance(consequence.outcome, Fault):
        finding = explain(run, consequence.outcome)
    finding = replace(finding, probe="sanitize", symptoms=_DEADLOCK_SYMPTOMS if cause.runs_away else finding.symptoms)
    if consequence and isinstance(stuck := consequence.outcome, StuckError):
        finding = replace(
            finding,
            kind="deadlock",
            message=f"{stuck.cause}; with {run.description}",
            places=stuck.places,
            symptoms=_DEADLOCK_SYMPTOMS,
        )
        if not hazard:
            return finding
        if consequence.has_late_workgroups:
            message = (
                f"{stuck.invocation} waits here for a workgroup that need not have started; with {run.description}"
            )
            return replace(finding, message=message, why=_WHY_WAITING, fix=_FIX_WAITING)
    if not hazard:
        return finding
    return led_by(
        finding,
        replace(
            finding,
            kind=hazard.kind,
            message=hazard.message,
            why=hazard.why,
            fix=hazard.fix,
            places=hazard.places,
            race=hazard.race,
            detail=hazard.detail,
        ),
    )


def led_by(symptom: Finding, cause: Finding) -> Finding:
    """One finding, with the cause's words and lines and the symptom's evidence."""
    result = f"The result: {symptom.message}\n" if symptom.message else ""
    if cause.kind == "uninitialised":  # stale data that was copied to the output only looks as if nothing was
        result = result.replace(" never written", " wrong")
    own_detail = "".join(line for line in cause.detail.splitlines(keepends=True) if not line.startswith("The result: "))
    return replace(
        symptom,
        kind=cause.kind,
        message=cause.message,
        detail=(result + own_detail + symptom.detail * (symptom.detail not in cause.detail)).rstrip(),
        probe=cause.probe,
        why=cause.why,
        fix=cause.fix,
        places=cause.places,
        race=cause.race,
        symptoms=tuple(dict.fromkeys([*symptom.symptoms, *cause.symptoms])),
    )


def only_at_sizes(finding: Finding, failing: Collection[int], passing: Collection[int], is_relative: bool) -> Finding:
    sizes = ", ".join(f"{size} ({_VENDORS[size]})" for size in sorted(failing))
    these, those = f"subgroup size{'s' * (len(failing) > 1)} {sizes}", ", ".join(map(str, sorted(passing)))
    where = f"another result at {these} than at {those}" if is_relative else f"wrong at {these}, and right at {those}"
    if finding.kind == "race" and any(place.role == "read here" for place in finding.places):
        # A barrier is missing at any size, although one wide subgroup may hide that.
        return replace(finding, message=f"{finding.message}; {where}", symptoms=(*finding.symptoms, "portability"))
    message = f"{where}: {finding.message}"
    return _portability(finding, message, _WHY_SIZES, _FIX_SIZES)


def only_in_order(finding: Finding, order: str) -> Finding:
    return _portability(finding, f"wrong where subgroups are filled {order}: {finding.message}", _WHY_LANES, _FIX_LANES)


def _portability(finding: Finding, message: str, why: str, fix: str) -> Finding:
    # `advisory` tolerates a mismatch, and must not tolerate one that only other GPUs would show.
    symptoms = finding.symptoms if finding.kind == "mismatch" else (*finding.symptoms, finding.kind)
    return replace(finding, kind="portability", message=message, probe="subgroups", why=why, fix=fix, symptoms=symptoms)


def harmless_warning(hazard: Hazard) -> CaseWarning:
    return CaseWarning(
        hazard.kind, f"{hazard.message}; no run was found in which that changes the result", hazard.places, hazard.race
    )


def unsettled_warning(hazard: Hazard, reason: str) -> CaseWarning:
    message = f"{hazard.message}; whether that changes the result was not found out, since {reason}"
    return CaseWarning(hazard.kind, message, hazard.places, hazard.race)
