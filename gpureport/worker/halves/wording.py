"""What f16 did to a result, as a finding."""

from gpureport.places import Place
from gpureport.records import replace
from gpureport.results.cases import Finding

_WHY_OVERFLOW = "f16 ends at 65,504, and the result would have fitted its output."
_FIX_OVERFLOW = (
    "Do this step in f32. If the inputs are never this large, set their `range`; `precision: f16` accepts the overflow."
)
_WHY_UNDERFLOW = "Below 6e-8 an f16 is zero, so a small epsilon guards nothing."
_WHY_ROUNDING = "With every f16 widened to f32, the same run passes."


def overflowed(symptom: Finding, operation: str, place: Place) -> Finding:
    return replace(
        symptom,
        message=f"an f16 value overflows: {operation}; and so {symptom.message}",
        detail="",
        why=_WHY_OVERFLOW,
        fix=_FIX_OVERFLOW,
        places=(place.with_role("overflows here"),),
    )


def overflowed_somewhere(symptom: Finding) -> Finding:
    message = (
        f"f16 gives an infinity or NaN for {symptom.wrong:,} of {symptom.total:,} elements of '{symptom.buffer}', where"
        f" f32 gives a number; with {symptom.exposed_by}"
    )
    return replace(symptom, message=message, why=_WHY_OVERFLOW, fix=_FIX_OVERFLOW)


def underflowed(symptom: Finding, place: Place | None) -> Finding:
    lost = lost_precision(symptom, place, "`precision: f16`")
    message = (
        f"the logic is right, but f16 gives an infinity or NaN for {symptom.wrong:,} of {symptom.total:,} elements of"
        f" '{symptom.buffer}', where the result is a number; with {symptom.exposed_by}"
    )
    return replace(lost, message=message, why=f"{_WHY_ROUNDING} {_WHY_UNDERFLOW}")


def lost_precision(symptom: Finding, place: Place | None, setting: str) -> Finding:
    return replace(
        symptom,
        message=f"the logic is right, but f16 loses too much precision: {symptom.message}",
        detail="" if place else symptom.detail,
        why=_WHY_ROUNDING,
        fix=f"Keep {'this value' if place else 'more of the values'} in f32. If the loss is intended, set {setting}.",
        places=(place.with_role("precision lost here"),) if place else symptom.places,
    )
